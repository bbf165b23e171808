"""Runs, in the order of their last calls. Finding them never walks through a long run."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from django.db.models import Case, Exists, OuterRef, QuerySet, Subquery, When

from diagnostics.database import in_index_order
from diagnostics.pipeline.reprocessing import upgrading_workspaces
from diagnostics.reports.lists import Cursor, newest_calls, page_of
from diagnostics.reports.pieces import round_down
from diagnostics.reports.run_figures import RunSummary, run_summaries
from diagnostics.storage.calls import HOUR_MICROS, Call
from diagnostics.storage.models.events import NEW, SHORT_RUN, EventRow
from diagnostics.storage.models.rollups import LongRun, RunRollup
from diagnostics.storage.selection import Selection
from diagnostics.storage.store import EventStore
from tenants.database import snapshot
from tenants.workspaces.models import Workspace


def list_runs(
    selection: Selection, run: str | None, before: Cursor | None, limit: int
) -> tuple[list[RunSummary], Cursor | None]:
    """A page of runs, or only the named one, and the cursor for the next page."""
    with snapshot():
        if run:
            candidates = newest_calls(selection, lambda in_workspace: _last_event_of(in_workspace, run), before, limit)
        else:
            candidates = _last_calls(selection, before, limit)
        last_calls, next_cursor = page_of(candidates, limit)
        summaries = run_summaries(replace(selection, column_filters={}), {call.run or "" for call in last_calls})
    return [summaries[call.workspace_id, call.run or ""] for call in last_calls], next_cursor


def _last_calls(selection: Selection, before: Cursor | None, limit: int) -> list[Call]:
    """The last calls of enough runs for a page. Short runs, new calls and long runs each have an index."""
    calls = newest_calls(selection, partial(_ends_of_short_runs, upgrading_workspaces()), before, limit)
    calls += newest_calls(selection, lambda in_workspace: _ends_of_runs(in_workspace).filter(todo=NEW), before, limit)
    has_long_runs = Exists(LongRun.objects.filter(workspace=OuterRef("id")))
    with_long_runs = Workspace.objects.filter(has_long_runs).values_list("id", flat=True)
    for workspace in selection.workspaces:
        if workspace.id in with_long_runs:
            calls += _ends_of_long_runs(replace(selection, workspaces=[workspace]), before, limit)
    return list({Cursor.of(call): call for call in calls}.values())


def _seq_of_last_event(selection: Selection, run: str | OuterRef) -> QuerySet[EventRow, Any]:
    # With LIMIT 1, both databases take one step back along the run's index, whatever the filters are.
    return selection.events_of_runs(run).filter(purpose=None).order_by("-time", "-seq").values("seq")[:1]


def _last_event_of(selection: Selection, run: str) -> QuerySet[EventRow]:
    last_seq = Subquery(_seq_of_last_event(selection, run))
    return EventRow.objects.filter(workspace__in=selection.workspaces, seq=last_seq)


def _ends_of_runs(selection: Selection) -> QuerySet[EventRow]:
    last_seq: Subquery | Case = Subquery(_seq_of_last_event(selection, OuterRef("run")))
    if selection.target_labels:
        # PostgreSQL would otherwise take that step for every event, and only then look at its labels.
        last_seq = Case(When(series__in=selection.series(), then=last_seq))
    return selection.events().filter(seq=last_seq, run__isnull=False)


def _ends_of_short_runs(upgrading: set[int], selection: Selection) -> QuerySet[EventRow]:
    (workspace,) = selection.workspaces
    if workspace.id in upgrading:
        return _ends_of_runs(selection)
    return _ends_of_runs(selection).filter(long_run_id=SHORT_RUN)


def _ends_of_long_runs(selection: Selection, before: Cursor | None, limit: int) -> list[Call]:
    store = EventStore(selection.workspaces[0])
    found: list[Call] = []
    for last_time, seqs in _long_runs_newest_first(selection, size=limit + 1):
        found += [call for call in store.calls(seqs) if before is None or Cursor.of(call) < before]
        # No run that is still to come has a call after `last_time`.
        if sum(call.time > last_time for call in found) > limit:
            break
    return found


def _long_runs_newest_first(selection: Selection, size: int) -> Iterator[tuple[int, list[int]]]:
    """For each group of runs: the earliest of their last times, and the `seq` of each one's last selected call."""
    whole_hours = replace(selection, start=round_down(selection.start, HOUR_MICROS))
    is_selected = Exists(whole_hours.narrow(RunRollup.objects.filter(long_run_id=OuterRef("id"))))
    runs = LongRun.objects.filter(is_selected, workspace__in=selection.workspaces, last_time__gte=selection.start)
    with_seqs = runs.annotate(seq=Subquery(_seq_of_last_event(selection, OuterRef("name"))))
    for start in count(0, size):
        with in_index_order():
            rows = list(with_seqs.order_by("-last_time", "-id").values_list("last_time", "seq")[start : start + size])
        if not rows:
            return
        earliest_time, _ = rows[-1]
        yield earliest_time, [seq for _, seq in rows if seq is not None]
