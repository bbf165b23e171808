"""Events and runs, newest first."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import starmap
from typing import NamedTuple

from django.db.models import Case, Min, OuterRef, Q, QuerySet, Subquery, When
from msgspec.structs import asdict

from diagnostics.database import in_index_order
from diagnostics.pipeline.analyser import CallAnalyser
from diagnostics.pipeline.lines import lines_of
from diagnostics.pricing.book import PriceBook, stored_prices
from diagnostics.reports.figures import Figures, Tally
from diagnostics.storage.calls import COLUMNS, END_OF_TIME, Call, from_micros
from diagnostics.storage.models.events import EventRow
from diagnostics.storage.models.rollups import ReprocessRequest
from diagnostics.storage.selection import Selection, calls_in
from diagnostics.storage.store import EventStore
from holacache_client.rules.dimensions import Dimensions
from holacache_client.rules.events import Event, Outcome
from tenants.capabilities.services import tenant_catalog
from tenants.database import snapshot
from tenants.workspaces.models import Workspace

# SQLite takes 500 in one union.
_MOST_PARTS = 200


class Cursor(NamedTuple):
    """An event's place in a list."""

    time: int
    workspace_id: int
    seq: int

    @classmethod
    def of(cls, call: Call) -> "Cursor":
        return cls(call.time, call.workspace_id, call.seq)


class EventInfo(Event, kw_only=True, omit_defaults=False):
    """A call as it is stored, with the job's findings. While it is `pending`, those may be absent or change."""

    workspace: str
    outcome: Outcome
    pending: bool
    lost_tokens: int | None
    price: str | None
    input_cost_usd: str | None
    savings_usd: str | None


class RunSummary(Figures, kw_only=True):
    run: str
    workspace: str
    first_time: datetime
    last_time: datetime


def list_events(
    selection: Selection, exact: dict[str, str], before: Cursor | None, limit: int
) -> tuple[list[EventInfo], Cursor | None]:
    with snapshot():
        calls, cursor = _newest(selection, lambda own: _matching(own, exact), before, limit)
        workspaces = {workspace.id: workspace for workspace in selection.workspaces}
        labels: dict[int, Dimensions] = {}
        for workspace_id in {call.workspace_id for call in calls}:
            labels |= EventStore(workspaces[workspace_id]).dimensions(calls)
        prices = stored_prices()
    events = []
    for call in calls:
        figures = Tally(lines_of(call)).figures(prices)
        sent = asdict(call.as_sent(labels[call.series_id]).event)
        events.append(
            EventInfo(
                **sent | {"invalidation_reason": call.stated_reason or call.reason},
                workspace=workspaces[call.workspace_id].slug,
                outcome=call.outcome,
                pending=call.todo is not None,
                lost_tokens=call.lost,
                price=prices[call.price_id].uid if call.price_id else None,
                input_cost_usd=figures["input_cost_usd"],
                savings_usd=figures["savings_usd"],
            )
        )
    return events, cursor


def list_runs(
    tenant_id: int, selection: Selection, exact: dict[str, str], before: Cursor | None, limit: int
) -> tuple[list[RunSummary], Cursor | None]:
    """In the order of their last calls."""

    def last_of_each_run(own: Selection) -> QuerySet[EventRow]:
        # With LIMIT 1, both databases take one step back along the run's index, whatever the filters are.
        last = own.events_of_runs(OuterRef("run")).order_by("-time", "-seq").values("seq")[:1]
        # PostgreSQL would otherwise take that step for every event, and only then look at its labels.
        seq = Case(When(series__in=own.series(), then=Subquery(last))) if own.labels else Subquery(last)
        return _matching(own, exact).filter(seq=seq, run__isnull=False)

    with snapshot():
        calls, cursor = _newest(selection, last_of_each_run, before, limit)
        found = _run_summaries(tenant_id, replace(selection, findings={}), {call.run or "" for call in calls})
    return [found[call.workspace_id, call.run or ""] for call in calls], cursor


def summarise_run(workspace: Workspace, run: str, agent: str | None) -> RunSummary | None:
    selection = Selection([workspace], {"agent": agent} if agent else {})
    with snapshot():
        return _run_summaries(workspace.tenant_id, selection, {run}).get((workspace.id, run))


def _matching(selection: Selection, exact: dict[str, str]) -> QuerySet[EventRow]:
    return (selection.events_of_runs(exact["run"]) if "run" in exact else selection.events()).filter(**exact)


def _run_summaries(tenant_id: int, selection: Selection, runs: set[str]) -> dict[tuple[int, str], RunSummary]:
    """By workspace id and run. What the job has not reached yet is worked out here, so nothing is ever pending."""
    workspaces = {workspace.id: workspace for workspace in selection.workspaces}
    book = PriceBook(tenant_id, tenant_catalog())
    tallies: dict[tuple[int, str], Tally] = defaultdict(Tally)
    times: dict[tuple[int, str], tuple[int, int]] = {}
    for call in _examined(book, selection, runs):
        key = (call.workspace_id, call.run or "")
        tallies[key].add(lines_of(call))
        first, last = times.get(key, (call.time, call.time))
        times[key] = min(first, call.time), max(last, call.time)
    return {
        (workspace_id, run): RunSummary(
            **tallies[workspace_id, run].figures(book.by_id),
            run=run,
            workspace=workspaces[workspace_id].slug,
            first_time=from_micros(first),
            last_time=from_micros(last),
        )
        for (workspace_id, run), (first, last) in times.items()
    }


def _examined(book: PriceBook, selection: Selection, runs: set[str]) -> Iterator[Call]:
    """A run may never end, so only the calls that the job may still change are held in memory."""
    waiting = EventRow.objects.filter(workspace__in=selection.workspaces, todo__isnull=False)
    reprocess_requests = ReprocessRequest.objects.filter(workspace__in=selection.workspaces)
    behind: dict[int, int] = {}
    for workspace_id, time in (
        *waiting.values_list("workspace_id").annotate(Min("time")),
        *reprocess_requests.values_list("workspace_id", "since"),
    ):
        behind[workspace_id] = min(time, behind.get(workspace_id, time))
    unsettled: dict[int, list[Call]] = defaultdict(list)
    for call in starmap(Call, selection.events_of_runs(*runs).values_list(*COLUMNS).iterator()):
        if call.time < behind.get(call.workspace_id, END_OF_TIME):
            yield call
        else:
            unsettled[call.workspace_id].append(call)
    for workspace in selection.workspaces:
        if calls := unsettled.get(workspace.id):
            own = replace(selection, workspaces=[workspace]).events_of_runs(*runs)
            # A session may span runs, and its earlier calls may be waiting too.
            others = waiting.filter(workspace=workspace, chain__in=own.values("chain"))
            earlier = calls_in(others.exclude(seq__in=own.values("seq")))
            analyser = CallAnalyser(EventStore(workspace), [*calls, *earlier], book)
            analyser.price()
            analyser.explain()
            yield from calls


def _newest(
    selection: Selection, refine: Callable[[Selection], QuerySet[EventRow]], before: Cursor | None, limit: int
) -> tuple[list[Call], Cursor | None]:
    # A part for each workspace can walk its index backwards and stop; one for all would sort their whole history.
    parts = []
    for workspace in selection.workspaces:
        events = refine(replace(selection, workspaces=[workspace]))
        if before is not None:
            tie = Q(workspace__lt=before.workspace_id) | Q(workspace=before.workspace_id, seq__lt=before.seq)
            events = events.filter(Q(time__lt=before.time) | tie, time__lte=before.time)
        newest = events.order_by("-time", "-seq").values("seq")[: limit + 1]
        parts.append(EventRow.objects.filter(workspace=workspace, seq__in=newest))
    calls: list[Call] = []
    for start in range(0, len(parts), _MOST_PARTS):
        with in_index_order():
            calls += calls_in(parts[start].union(*parts[start + 1 : start + _MOST_PARTS], all=True))
    calls.sort(key=Cursor.of, reverse=True)
    return calls[:limit], Cursor.of(calls[limit - 1]) if len(calls) > limit else None
