"""A piece of advice, as it is shown."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from functools import reduce
from operator import attrgetter
from typing import Any, Literal

import msgspec
from django.db.models import QuerySet
from msgspec import Struct

from diagnostics.advice.models import Advice
from holacache.catalog.prices import EXACT, plain_decimal
from holacache_client.rules.dimensions import PolicyTarget

Kind = Literal[
    "longer_ttl",
    "shorter_ttl",
    "turn_on",
    "turn_off",
    "share_instructions",
    "unstable_instructions",
    "unstable_tools",
    "below_minimum",
    "missing_consent",
]
_SEAT = ("workspace_id", *PolicyTarget._fields)


class Change(Struct, omit_defaults=True):
    """What to do, in words and as settings. `path` is where in the workspace's policy applying it writes them."""

    summary: str
    mode: str | None = None
    ttl_seconds: int | None = None
    share_instructions: bool | None = None
    path: str | None = None
    max_retention_seconds: int | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for name in ("mode", "ttl_seconds", "share_instructions") if (value := getattr(self, name))}


class Bar(Struct):
    label: str
    value: int
    is_the_cause: bool


class Evidence(Struct):
    """`basis` counts the calls by what they had. `picture` names what `bars` shows."""

    summary: str
    picture: str
    bars: list[Bar]
    calls: int
    basis: dict[str, int]
    unjudged_calls: int
    input_tokens: int
    input_cost_usd: str
    start: datetime = msgspec.field(name="from")
    end: datetime = msgspec.field(name="to")


class Realised(Struct):
    """For the calls since the change. `predicted_usd` is the item's saving, scaled to their input."""

    calls: int
    saving_usd: str
    predicted_usd: str


class Item(Struct):
    """An alternative is for the same seat and model as an item above it, so their savings do not add up."""

    id: str
    kind: Kind
    workspace: str
    agent: str | None
    seat: str | None
    provider: str
    model: str
    saving_usd: str
    actionable: bool
    is_alternative: bool
    change: Change
    evidence: Evidence
    state: Literal["open", "applied", "undone"]
    applied_at: datetime | None
    revision: int | None
    realised: Realised | None

    @classmethod
    def of(cls, row: Advice, is_alternative: bool = False) -> "Item":
        given = {"id": str(row.uid), "workspace": row.workspace.slug, "is_alternative": is_alternative}
        given["actionable"] = row.actionable and row.state == "open"
        return msgspec.convert({name: getattr(row, name, None) for name in cls.__struct_fields__} | given, cls)


def ranked(rows: QuerySet[Advice]) -> list[Item]:
    """The open ones first, by saving."""
    return [Item.of(row, is_alternative) for row, is_alternative in _in_order(rows.select_related("workspace"))]


def best_open(rows: QuerySet[Advice]) -> list[Any]:
    """The labels and the saving of the best open item for each seat and model, the largest first."""
    light = rows.filter(state="open").values_list("id", "state", "saving_usd", *_SEAT, named=True)
    return [row for row, is_alternative in _in_order(light) if not is_alternative]


def best_among(items: list[Item]) -> list[Item]:
    """The same, of items that are ranked already."""
    return [item for item in items if item.state == "open" and not item.is_alternative]


def total_saving(best: Iterable[Any]) -> str:
    return plain_decimal(reduce(EXACT.add, (Decimal(each.saving_usd) for each in best), Decimal()))


def _in_order(rows: Iterable[Any]) -> Iterator[tuple[Any, bool]]:
    """Each with whether it is an alternative."""
    seats = set()
    for row in sorted(rows, key=lambda row: (row.state != "open", -Decimal(row.saving_usd), row.id)):
        seat = attrgetter(*_SEAT)(row)
        yield row, row.state == "open" and seat in seats
        seats.add(seat)
