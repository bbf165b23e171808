"""The figures of runs. A short run is summed from its events, and a long one from its own rollups."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from itertools import starmap

from django.db.models import F, Max, Min, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from diagnostics.database import in_index_order
from diagnostics.pipeline.analyser import CallAnalyser
from diagnostics.pipeline.lines import lines_of
from diagnostics.pipeline.reprocessing import reprocessing_starts, upgrading_workspaces
from diagnostics.pricing.book import PriceBook
from diagnostics.reports.figures import Figures, Tally
from diagnostics.reports.pieces import pieces_of
from diagnostics.reports.tallies import pending_calls, summed_rollups
from diagnostics.storage.calls import COLUMNS, Call, from_micros
from diagnostics.storage.models.events import NEW, EventRow
from diagnostics.storage.models.rollups import HOUR, LongRun, RunRollup
from diagnostics.storage.selection import Selection, calls_in
from diagnostics.storage.store import EventStore
from tenants.capabilities.services import tenant_catalog
from tenants.database import snapshot
from tenants.workspaces.models import Workspace

# A choice, which bounds a request's time. With more calls than this waiting for the job, they are left `pending`.
_MOST_WORKED_OUT = 10_000

# A workspace's id and a run's name.
RunKey = tuple[int, str]


class RunSummary(Figures, kw_only=True):
    run: str
    workspace: str
    first_time: datetime
    last_time: datetime


def summarise_run(workspace: Workspace, run: str, labels: dict[str, str]) -> RunSummary | None:
    """The summary of a run's calls that have these labels. None if there are no such calls."""
    with snapshot():
        return run_summaries(Selection([workspace], labels), {run}).get((workspace.id, run))


def run_summaries(selection: Selection, runs: set[str]) -> dict[RunKey, RunSummary]:
    """The summaries of these runs, as the job will leave them."""
    if not runs:
        return {}
    workspaces = {workspace.id: workspace for workspace in selection.workspaces}
    long_runs: dict[int, dict[int, str]] = defaultdict(dict)
    # A long run's sums know no team, user or release.
    with_sums = set() if selection.report_only_labels else workspaces.keys() - upgrading_workspaces()
    for long_run in LongRun.objects.filter(workspace__in=with_sums, name__in=runs):
        long_runs[long_run.workspace_id][long_run.id] = long_run.name

    tallies: dict[RunKey, Tally] = defaultdict(Tally)
    without_long_runs = [workspace for workspace in selection.workspaces if workspace.id not in long_runs]
    times = _add_short_runs(tallies, replace(selection, workspaces=without_long_runs), runs)
    for workspace_id, names_by_id in long_runs.items():
        in_workspace = replace(selection, workspaces=[workspaces[workspace_id]])
        times |= _add_short_runs(tallies, in_workspace, runs.difference(names_by_id.values()))
        times |= _add_long_runs(tallies, in_workspace, names_by_id)

    book = PriceBook(selection.workspaces[0].tenant_id, tenant_catalog())
    for workspace_id, since in _unfinished_since(selection).items():
        unfinished = replace(selection, workspaces=[workspaces[workspace_id]], start=max(selection.start, since))
        _do_the_jobs_work(tallies, unfinished, runs, book)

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


def _add_short_runs(
    tallies: dict[RunKey, Tally], selection: Selection, runs: set[str]
) -> dict[RunKey, tuple[int, int]]:
    """Returns the times of each run's first and last call. Renewals give them only to a run that has nothing else."""
    if not (runs and selection.workspaces):
        return {}
    events = selection.events_of_runs(*runs)
    _add_counted_events(tallies, events)
    first_time = Coalesce(Min("time", filter=Q(purpose=None)), Min("time"))
    last_time = Coalesce(Max("time", filter=Q(purpose=None)), Max("time"))
    rows = events.values_list("workspace", "run").annotate(first=first_time, last=last_time)
    return {(workspace_id, run or ""): (first, last) for workspace_id, run, first, last in rows}


def _add_counted_events(tallies: dict[RunKey, Tally], events: QuerySet[EventRow]) -> None:
    for call in starmap(Call, events.exclude(todo=NEW).values_list(*COLUMNS).iterator()):
        tallies[_key_of(call)].add(lines_of(call))


def _key_of(call: Call) -> RunKey:
    return call.workspace_id, call.run or ""


def _add_long_runs(
    tallies: dict[RunKey, Tally], selection: Selection, names_by_id: dict[int, str]
) -> dict[RunKey, tuple[int, int]]:
    """As `_add_short_runs`, for one workspace."""
    (workspace,) = selection.workspaces
    by_id = {long_run_id: tallies[workspace.id, name] for long_run_id, name in names_by_id.items()}
    for piece in pieces_of(selection.start, selection.end, (HOUR,)):
        in_piece = replace(selection, start=piece.start, end=piece.end)
        if piece.span is None:
            _add_counted_events(tallies, in_piece.events_of_runs(*names_by_id.values(), is_brief=True))
        else:
            rollups = in_piece.narrow(RunRollup.objects.filter(long_run_id__in=names_by_id))
            for (long_run_id,), tally in summed_rollups([(1, rollups)], [F("long_run_id")]).items():
                by_id[long_run_id].merge(tally)

    events = selection.events_of_runs(OuterRef("name"))
    ends = {"first": _time_at_end(events, "time"), "last": _time_at_end(events, "-time")}
    with in_index_order():
        rows = list(LongRun.objects.filter(id__in=names_by_id).annotate(**ends).values_list("name", *ends))
    return {(workspace.id, name): (first, last) for name, first, last in rows if first is not None}


def _time_at_end(events: QuerySet[EventRow], order: str) -> Coalesce:
    times = events.order_by(order).values("time")
    return Coalesce(Subquery(times.filter(purpose=None)[:1]), Subquery(times[:1]))


def _unfinished_since(selection: Selection) -> dict[int, int]:
    """The time from which the job may still change calls, by workspace id. A workspace with no backlog is absent."""
    waiting = EventRow.objects.filter(workspace__in=selection.workspaces, todo__isnull=False)
    oldest_waiting = waiting.values_list("workspace_id").annotate(Min("time"))
    since: dict[int, int] = {}
    for workspace_id, time in (*oldest_waiting, *reprocessing_starts(selection.workspaces)):
        since[workspace_id] = min(time, since.get(workspace_id, time))
    return since


def _do_the_jobs_work(tallies: dict[RunKey, Tally], selection: Selection, runs: set[str], book: PriceBook) -> None:
    """Price and explain the selected calls of one workspace, and correct the tallies by the difference."""
    (workspace,) = selection.workspaces
    unfinished = selection.events_of_runs(*runs, is_brief=True)
    if unfinished[_MOST_WORKED_OUT:].exists():
        for (run,), pending in pending_calls(selection, [F("run")], unfinished).items():
            tallies[workspace.id, run].pending = pending
        return

    calls = list(calls_in(unfinished))
    for call in calls:
        if call.todo != NEW:
            tallies[_key_of(call)].add((key, [-total for total in totals]) for key, totals in lines_of(call))
    # A session may span runs, and its earlier calls may be waiting too.
    waiting = EventRow.objects.filter(workspace=workspace, todo__isnull=False)
    in_same_sessions = waiting.filter(chain__in=unfinished.values("chain")).exclude(seq__in=unfinished.values("seq"))
    other_calls = calls_in(in_same_sessions[:_MOST_WORKED_OUT])
    analyser = CallAnalyser(EventStore(workspace), [*calls, *other_calls], book, is_locked=False)
    analyser.price()
    analyser.explain()
    analyser.explain_across_sessions()
    for call in calls:
        tallies[_key_of(call)].add(lines_of(call))
