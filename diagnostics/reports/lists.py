"""Events, newest first, a page at a time."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from django.db.models import Q, QuerySet
from msgspec.structs import asdict

from diagnostics.database import in_index_order
from diagnostics.pipeline.lines import lines_of
from diagnostics.pricing.book import StoredPrice, stored_prices
from diagnostics.reports.figures import MONEY_FIELDS, Tally
from diagnostics.storage.calls import Call
from diagnostics.storage.models.events import EventRow
from diagnostics.storage.selection import Selection, calls_in
from diagnostics.storage.store import EventStore
from holacache_client.rules.events import Event, Outcome
from tenants.database import snapshot
from tenants.workspaces.models import Workspace

# A choice, well below SQLite's limit of 500 queries in one union.
_MOST_QUERIES_IN_A_UNION = 200


class Cursor(NamedTuple):
    """An event's place in a list."""

    time: int
    workspace_id: int
    seq: int

    @classmethod
    def of(cls, call: Call) -> "Cursor":
        return cls(call.time, call.workspace_id, call.seq)

    @classmethod
    def parse(cls, text: str | None) -> "Cursor | None":
        """Read what `as_text` wrote. The caller has checked its form."""
        if not text:
            return None
        time, workspace_id, seq = text.split("-")
        return cls(int(time), int(workspace_id), int(seq))

    def as_text(self) -> str:
        return f"{self.time}-{self.workspace_id}-{self.seq}"


class EventInfo(Event, kw_only=True, omit_defaults=False):
    """A call as it is stored, with the job's findings. While it is `pending`, those may be absent or change."""

    workspace: str
    outcome: Outcome
    pending: bool
    lost_tokens: int | None
    price: str | None
    input_cost_usd: str | None
    savings_usd: str | None
    output_cost_usd: str | None
    estimated_cost_usd: str | None
    cost_usd: str | None


def list_events(
    selection: Selection, exact: dict[str, str], before: Cursor | None, limit: int
) -> tuple[list[EventInfo], Cursor | None]:
    """A page of events, and the cursor for the next. `exact` filters on an event's own columns, such as `run`."""
    with snapshot():
        newest = newest_calls(selection, lambda in_workspace: _matching(in_workspace, exact), before, limit)
        calls, next_cursor = page_of(newest, limit)
        workspaces = {workspace.id: workspace for workspace in selection.workspaces}
        sent: dict[tuple[int, int], Event] = {}
        for workspace_id in {call.workspace_id for call in calls}:
            store = EventStore(workspaces[workspace_id])
            own_calls = [call for call in calls if call.workspace_id == workspace_id]
            store.unpack(own_calls)
            for call, merged in zip(own_calls, store.as_sent(own_calls), strict=True):
                sent[workspace_id, call.seq] = merged.event
        prices = stored_prices()
    events = [
        _event_info(call, workspaces[call.workspace_id], sent[call.workspace_id, call.seq], prices) for call in calls
    ]
    return events, next_cursor


def _event_info(call: Call, workspace: Workspace, event: Event, prices: Mapping[int, StoredPrice]) -> EventInfo:
    figures = Tally(lines_of(call)).figures(prices)
    event_fields = asdict(event)
    event_fields["invalidation_reason"] = call.stated_reason or call.reason
    price_uid = None
    if call.price_id:
        price_uid = prices[call.price_id].uid
    return EventInfo(
        **event_fields,
        workspace=workspace.slug,
        outcome=call.outcome,
        pending=call.todo is not None,
        lost_tokens=call.lost,
        price=price_uid,
        **{name: figures[name] for name in MONEY_FIELDS},
    )


def _matching(selection: Selection, exact: dict[str, str]) -> QuerySet[EventRow]:
    events = selection.events_of_runs(exact["run"]) if "run" in exact else selection.events()
    if "outcome" in exact and "purpose" not in exact:
        # So that the list agrees with a summary's count of that outcome.
        events = events.filter(purpose=None)
    return events.filter(**exact)


def newest_calls(
    selection: Selection, events_of: Callable[[Selection], QuerySet[EventRow]], before: Cursor | None, limit: int
) -> list[Call]:
    """Enough calls for `page_of`. `events_of` is given the selection of one workspace at a time."""
    # A query for each workspace can walk its index backwards and stop; one for all would sort their whole history.
    queries = []
    for workspace in selection.workspaces:
        events = events_of(replace(selection, workspaces=[workspace]))
        if before is not None:
            events = _older_than(before, events)
        # One more than the limit shows whether there is a next page.
        newest = events.order_by("-time", "-seq").values("seq")[: limit + 1]
        queries.append(EventRow.objects.filter(workspace=workspace, seq__in=newest))

    calls: list[Call] = []
    for start in range(0, len(queries), _MOST_QUERIES_IN_A_UNION):
        first, *others = queries[start : start + _MOST_QUERIES_IN_A_UNION]
        with in_index_order():
            calls += calls_in(first.union(*others, all=True))
    return calls


def page_of(calls: list[Call], limit: int) -> tuple[list[Call], Cursor | None]:
    """The newest of the calls, and the cursor for the next page."""
    calls = sorted(calls, key=Cursor.of, reverse=True)
    if len(calls) <= limit:
        return calls, None
    page = calls[:limit]
    return page, Cursor.of(page[-1])


def _older_than(cursor: Cursor, events: QuerySet[EventRow]) -> QuerySet[EventRow]:
    """The events that sort before the cursor: by time, then workspace, then `seq`."""
    tie_break = Q(workspace__lt=cursor.workspace_id) | Q(workspace=cursor.workspace_id, seq__lt=cursor.seq)
    return events.filter(Q(time__lt=cursor.time) | tie_break, time__lte=cursor.time)
