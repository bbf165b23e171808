"""Daily totals, as the command sends them and the server stores them."""

from datetime import date
from decimal import Decimal
from typing import Annotated

from msgspec import Meta, Struct

_Tokens = Annotated[int, Meta(ge=0, lt=2**53)]
# Choices that bound a request.
_MOST_MODELS = 500
MOST_DAYS = 31


class ModelUsage(Struct, forbid_unknown_fields=True):
    """One model's day. A null model has the costs that belong to none, such as web searches."""

    model: str | None
    uncached: _Tokens = 0
    cache_read: _Tokens = 0
    # By TTL in seconds, with 0 for writes whose TTL is not stated.
    cache_write: dict[Annotated[int, Meta(ge=0, lt=2**31)], _Tokens] = {}
    output: _Tokens = 0
    # None until the provider's cost report has the day.
    billed_usd: Decimal | None = None


class DayUsage(Struct, forbid_unknown_fields=True):
    day: date
    is_closed: bool
    models: Annotated[list[ModelUsage], Meta(max_length=_MOST_MODELS)]


class ProviderUsage(Struct, forbid_unknown_fields=True):
    provider: str
    days: Annotated[list[DayUsage], Meta(max_length=MOST_DAYS)]
