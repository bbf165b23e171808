from collections.abc import Callable
from typing import Any, Generic, TypeVar

from django.db.models import Model, QuerySet
from msgspec import Struct
from rest_framework.utils.urls import replace_query_param

from tenants.api.fields import Input, WholeNumber
from tenants.api.views import ApiView

Item = TypeVar("Item")
Row = TypeVar("Row", bound=Model)


class Page(Struct, Generic[Item]):
    """`next` is the URL of the next page, or null on the last."""

    results: list[Item]
    next: str | None = None


class LimitQuery(Input):
    limit = WholeNumber(1, 1000, default=100)


class PageQuery(LimitQuery):
    offset = WholeNumber(default=0)


def next_url(view: ApiView, parameter: str, value: Any) -> str:
    return replace_query_param(view.request.build_absolute_uri(), parameter, value)


def paginate(view: ApiView, rows: QuerySet[Row], present: Callable[[Row], Item], order: str = "id") -> Page[Item]:
    """Oldest first, so that a row which arrives meanwhile shifts no page."""
    offset, limit = view.query["offset"], view.query["limit"]
    found = list(rows.order_by(order)[offset : offset + limit + 1])
    more = len(found) > limit
    return Page([present(row) for row in found[:limit]], next_url(view, "offset", offset + limit) if more else None)
