"""Lists that the API serves a page at a time."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from django.db.models import Model, QuerySet
from msgspec import Struct
from rest_framework.utils.urls import replace_query_param

from tenants.api.fields import Input, WholeNumber
from tenants.api.views import ApiView

Item = TypeVar("Item")
Row = TypeVar("Row", bound=Model)

# Choices: how many results a page holds.
_DEFAULT_LIMIT = 100
_MAX_LIMIT = 1000


class Page(Struct, Generic[Item]):
    """`next` is the URL of the next page, or null on the last."""

    results: list[Item]
    next: str | None = None


class LimitQuery(Input):
    limit = WholeNumber(1, _MAX_LIMIT, default=_DEFAULT_LIMIT)


class PageQuery(LimitQuery):
    offset = WholeNumber(default=0)


def next_url(view: ApiView, parameter: str, value: Any) -> str:
    return replace_query_param(view.request.build_absolute_uri(), parameter, value)


def paginate(view: ApiView, rows: QuerySet[Row], present: Callable[[Row], Item], order: str = "id") -> Page[Item]:
    """The page that the query asks for. It is oldest first, so that a row which arrives meanwhile shifts no page."""
    offset = view.query["offset"]
    limit = view.query["limit"]
    # One row more than the limit shows whether there is a next page.
    found = list(rows.order_by(order)[offset : offset + limit + 1])
    results = [present(row) for row in found[:limit]]
    if len(found) > limit:
        return Page(results, next_url(view, "offset", offset + limit))
    return Page(results)
