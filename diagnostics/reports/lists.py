"""Events and runs, newest first."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from itertools import starmap
from typing import NamedTuple

from django.db.models import Case, Min, OuterRef, Q, QuerySet, Subquery, When
from msgspec.structs import asdict

from diagnostics.database import in_index_order
from diagnostics.pipeline.analyser import CallAnalyser
from diagnostics.pipeline.lines import lines_of
from diagnostics.pricing.book import PriceBook, StoredPrice, stored_prices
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


class RunSummary(Figures, kw_only=True):
    run: str
    workspace: str
    first_time: datetime
    last_time: datetime


def list_events(
    selection: Selection, exact: dict[str, str], before: Cursor | None, limit: int
) -> tuple[list[EventInfo], Cursor | None]:
    """A page of events, and the cursor for the next. `exact` filters on an event's own columns, such as `run`."""
    with snapshot():
        calls, next_cursor = _newest(selection, lambda in_workspace: _matching(in_workspace, exact), before, limit)
        workspaces = {workspace.id: workspace for workspace in selection.workspaces}
        dimensions_by_series: dict[int, Dimensions] = {}
        for workspace_id in {call.workspace_id for call in calls}:
            dimensions_by_series |= EventStore(workspaces[workspace_id]).dimensions(calls)
        prices = stored_prices()
    events = [
        _event_info(call, workspaces[call.workspace_id], dimensions_by_series[call.series_id], prices) for call in calls
    ]
    return events, next_cursor


def _event_info(
    call: Call, workspace: Workspace, dimensions: Dimensions, prices: Mapping[int, StoredPrice]
) -> EventInfo:
    figures = Tally(lines_of(call)).figures(prices)
    event_fields = asdict(call.as_sent(dimensions).event)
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
        input_cost_usd=figures["input_cost_usd"],
        savings_usd=figures["savings_usd"],
    )


def list_runs(
    tenant_id: int, selection: Selection, exact: dict[str, str], before: Cursor | None, limit: int
) -> tuple[list[RunSummary], Cursor | None]:
    """A page of runs in the order of their last calls, and the cursor for the next."""
    with snapshot():
        last_calls, next_cursor = _newest(
            selection, lambda in_workspace: _last_of_each_run(in_workspace, exact), before, limit
        )
        runs = {call.run or "" for call in last_calls}
        summaries = _run_summaries(tenant_id, replace(selection, column_filters={}), runs)
    return [summaries[call.workspace_id, call.run or ""] for call in last_calls], next_cursor


def summarise_run(workspace: Workspace, run: str, agent: str | None) -> RunSummary | None:
    """The summary of a run, or of one agent's calls in it. None if there are no such calls."""
    labels = {}
    if agent:
        labels["agent"] = agent
    with snapshot():
        summaries = _run_summaries(workspace.tenant_id, Selection([workspace], labels), {run})
    return summaries.get((workspace.id, run))


def _matching(selection: Selection, exact: dict[str, str]) -> QuerySet[EventRow]:
    if "run" in exact:
        return selection.events_of_runs(exact["run"]).filter(**exact)
    return selection.events().filter(**exact)


def _last_of_each_run(selection: Selection, exact: dict[str, str]) -> QuerySet[EventRow]:
    # With LIMIT 1, both databases take one step back along the run's index, whatever the filters are.
    last_event = selection.events_of_runs(OuterRef("run")).order_by("-time", "-seq").values("seq")[:1]
    last_seq: Subquery | Case = Subquery(last_event)
    if selection.labels:
        # PostgreSQL would otherwise take that step for every event, and only then look at its labels.
        last_seq = Case(When(series__in=selection.series(), then=last_seq))
    return _matching(selection, exact).filter(seq=last_seq, run__isnull=False)


def _run_summaries(tenant_id: int, selection: Selection, runs: set[str]) -> dict[tuple[int, str], RunSummary]:
    """The summaries of these runs, by workspace id and run.

    What the job has not reached yet is worked out here, so nothing is ever pending.
    """
    workspaces = {workspace.id: workspace for workspace in selection.workspaces}
    book = PriceBook(tenant_id, tenant_catalog())
    tallies: dict[tuple[int, str], Tally] = defaultdict(Tally)
    times: dict[tuple[int, str], tuple[int, int]] = {}
    for call in _analysed_calls(book, selection, runs):
        key = (call.workspace_id, call.run or "")
        tallies[key].add(lines_of(call))
        first, last = times.get(key, (call.time, call.time))
        times[key] = min(first, call.time), max(last, call.time)

    summaries = {}
    for (workspace_id, run), (first, last) in times.items():
        summaries[workspace_id, run] = RunSummary(
            **tallies[workspace_id, run].figures(book.by_id),
            run=run,
            workspace=workspaces[workspace_id].slug,
            first_time=from_micros(first),
            last_time=from_micros(last),
        )
    return summaries


def _analysed_calls(book: PriceBook, selection: Selection, runs: set[str]) -> Iterator[Call]:
    """The calls of these runs, priced and explained as the job will leave them.

    A run may never end, so only the calls that the job may still change are held in memory.
    """
    unfinished_since = _unfinished_since(selection)
    unfinished: dict[int, list[Call]] = defaultdict(list)
    rows = selection.events_of_runs(*runs).values_list(*COLUMNS).iterator()
    for call in starmap(Call, rows):
        if call.time < unfinished_since.get(call.workspace_id, END_OF_TIME):
            yield call
        else:
            unfinished[call.workspace_id].append(call)

    for workspace in selection.workspaces:
        calls = unfinished.get(workspace.id)
        if not calls:
            continue
        in_runs = replace(selection, workspaces=[workspace]).events_of_runs(*runs)
        # A session may span runs, and its earlier calls may be waiting too.
        in_same_sessions = _waiting_events(selection).filter(workspace=workspace, chain__in=in_runs.values("chain"))
        other_calls = calls_in(in_same_sessions.exclude(seq__in=in_runs.values("seq")))
        analyser = CallAnalyser(EventStore(workspace), [*calls, *other_calls], book)
        analyser.price()
        analyser.explain()
        yield from calls


def _waiting_events(selection: Selection) -> QuerySet[EventRow]:
    return EventRow.objects.filter(workspace__in=selection.workspaces, todo__isnull=False)


def _unfinished_since(selection: Selection) -> dict[int, int]:
    """The time from which the job may still change calls, by workspace id. A workspace with no backlog is absent."""
    oldest_waiting = _waiting_events(selection).values_list("workspace_id").annotate(Min("time"))
    reprocess_requests = ReprocessRequest.objects.filter(workspace__in=selection.workspaces)
    since: dict[int, int] = {}
    for workspace_id, time in (*oldest_waiting, *reprocess_requests.values_list("workspace_id", "since")):
        since[workspace_id] = min(time, since.get(workspace_id, time))
    return since


def _newest(
    selection: Selection, events_of: Callable[[Selection], QuerySet[EventRow]], before: Cursor | None, limit: int
) -> tuple[list[Call], Cursor | None]:
    """A page of calls, and the cursor for the next. `events_of` is given the selection of one workspace at a time."""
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
    calls.sort(key=Cursor.of, reverse=True)
    if len(calls) <= limit:
        return calls, None
    page = calls[:limit]
    return page, Cursor.of(page[-1])


def _older_than(cursor: Cursor, events: QuerySet[EventRow]) -> QuerySet[EventRow]:
    """The events that sort before the cursor: by time, then workspace, then `seq`."""
    tie_break = Q(workspace__lt=cursor.workspace_id) | Q(workspace=cursor.workspace_id, seq__lt=cursor.seq)
    return events.filter(Q(time__lt=cursor.time) | tie_break, time__lte=cursor.time)
