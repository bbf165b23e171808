"""A piece of advice, as it is shown."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from functools import cache
from operator import attrgetter
from typing import Any, Literal

import msgspec
from django.db.models import QuerySet
from msgspec import Struct

from diagnostics.advice.entries import place_of
from diagnostics.advice.models import Advice
from holacache.catalog.prices import EXACT, plain_decimal
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.documents import Document
from tenants.policy.edits import settings_at
from tenants.policy.services import current_policy

Kind = Literal[
    "longer_ttl",
    "shorter_ttl",
    "keep_alive",
    "turn_on",
    "turn_off",
    "share_instructions",
    "unstable_instructions",
    "unstable_tools",
    "below_minimum",
    "missing_consent",
]
# Items that agree in these are alternatives to each other.
_SEAT_COLUMNS = ("workspace_id", *PolicyTarget._fields)


class Change(Struct, omit_defaults=True):
    """What to do, in words and as settings. Applying it writes them at `path` in the workspace's policy."""

    summary: str
    mode: str | None = None
    ttl_seconds: int | None = None
    share_instructions: bool | None = None
    path: str | None = None
    max_retention_seconds: int | None = None
    keep_alive_seconds: int | None = None
    # Whether its saving waits for the agent to opt in to keep-alives: no recent call shows that it can be renewed.
    needs_opt_in: bool = False

    @property
    def settings(self) -> dict[str, Any]:
        """The policy settings that it changes."""
        names = ("mode", "ttl_seconds", "share_instructions", "keep_alive_seconds")
        return {name: value for name in names if (value := getattr(self, name)) is not None}


class Bar(Struct):
    label: str
    value: int
    is_the_cause: bool


class Evidence(Struct):
    """`basis` counts the calls by their kind of evidence. `picture` is the caption of `bars`."""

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

    @property
    def target(self) -> PolicyTarget:
        return PolicyTarget(self.agent, self.seat, self.provider, self.model)

    @property
    def needs_consent(self) -> bool:
        return self.kind == "missing_consent" or self.change.max_retention_seconds is not None

    @classmethod
    def of(cls, row: Advice, is_alternative: bool = False) -> "Item":
        stored = {name: getattr(row, name, None) for name in cls.__struct_fields__}
        derived = {
            "id": str(row.uid),
            "workspace": row.workspace.slug,
            "actionable": row.actionable and row.state == "open",
            "is_alternative": is_alternative,
        }
        return msgspec.convert(stored | derived, cls)


def ranked(rows: QuerySet[Advice]) -> list[Item]:
    """The rows as items: the open ones first, and then by saving, the largest first."""
    current = with_real_states(rows.select_related("workspace"))
    return [Item.of(row, is_alternative) for row, is_alternative in _rank(current)]


def best_of_each_seat(rows: QuerySet[Advice], most: int | None) -> list[Item]:
    """The first of `best_among(ranked(rows))`. Only these are read whole, since there may be thousands."""
    outlines = rows.filter(state="open").values_list("id", "state", "saving_usd", *_SEAT_COLUMNS, named=True)
    best_ids = [row.id for row, is_alternative in _rank(outlines) if not is_alternative][:most]
    best = rows.select_related("workspace").in_bulk(best_ids)
    # A refresh may have deleted one in between.
    return [Item.of(best[row_id]) for row_id in best_ids if row_id in best]


def with_real_states(rows: Iterable[Advice]) -> list[Advice]:
    """The rows, in which applied advice reads as undone once a rollback or an edit has taken its change away."""
    policy_of = cache(current_policy)
    rows = list(rows)
    for row in rows:
        if row.state == "applied" and not is_in_force(row, policy_of(row.workspace).document):
            row.state = "undone"
    return rows


def is_in_force(row: Advice, document: Document) -> bool:
    """Whether the workspace's document holds the advice's change."""
    written = settings_at(document, place_of(row.target))
    return settings_of(row).items() <= written.items()


def settings_of(row: Advice) -> dict[str, Any]:
    """The policy settings that the advice changes."""
    return msgspec.convert(row.change, Change).settings


def best_among(items: list[Item]) -> list[Item]:
    """The best open item for each seat and model, of items that are ranked already."""
    return [item for item in items if item.state == "open" and not item.is_alternative]


def total_saving(best: Iterable[Item]) -> str:
    """The sum of the savings that `best_among` gave."""
    total = Decimal()
    for item in best:
        total = EXACT.add(total, Decimal(item.saving_usd))
    return plain_decimal(total)


def _rank(rows: Iterable[Any]) -> Iterator[tuple[Any, bool]]:
    """The rows in the order of `ranked`, each with whether it is an alternative to an earlier one."""
    seat_of = attrgetter(*_SEAT_COLUMNS)
    seen_seats = set()
    for row in sorted(rows, key=lambda row: (row.state != "open", -Decimal(row.saving_usd), row.id)):
        seat = seat_of(row)
        is_alternative = row.state == "open" and seat in seen_seats
        seen_seats.add(seat)
        yield row, is_alternative
