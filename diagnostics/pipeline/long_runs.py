"""Gives a run sums of its own once it is long, so that its figures cost the same however long it gets."""

from collections.abc import Collection

from django.db.models import Exists, OuterRef

from diagnostics.database import by_key_lookups, index_key_of
from diagnostics.pipeline.lines import RollupTotals
from diagnostics.pipeline.rollup_changes import RollupChanges
from diagnostics.storage.calls import Call
from diagnostics.storage.models.events import SHORT_RUN
from diagnostics.storage.models.rollups import LongRun, RunRollup
from diagnostics.storage.store import EventStore

# A choice: a page of 50 shorter runs is quick to sum from their events.
LONG_RUN_CALLS = 100

_TABLE = LongRun._meta.db_table
_SELECT_LONG_RUNS = f"SELECT name, id, last_time FROM {_TABLE} WHERE workspace_id = %s AND name IN ({{}})"
_IS_EMPTY = " AND ".join(f"{name} = 0" for name in RollupTotals._fields)


def assign_runs(store: EventStore, calls: list[Call]) -> None:
    """Set each call's `long_run_id`. A run that has just become long gets the sums of its earlier calls."""
    one_call = {call.run: call for call in calls if call.run}
    known = store.fetch_among(_SELECT_LONG_RUNS, one_call)
    ids = {name: long_run_id for name, long_run_id, _ in known}
    last_times = {name: last_time for name, _, last_time in known}
    newly_long = _long_among(store, [call.seq for name, call in one_call.items() if name not in ids])
    if newly_long:
        store.insert(_TABLE, {"name": newly_long, "last_time": [0] * len(newly_long)})
        ids |= {name: long_run_id for name, long_run_id, _ in store.fetch_among(_SELECT_LONG_RUNS, newly_long)}

    own_seqs = {call.seq for call in calls}
    earlier = store.calls(_seqs_in_short_runs(store, [one_call[name].seq for name in newly_long]) - own_seqs)
    for call in (*calls, *earlier):
        if call.run:
            call.long_run_id = ids.get(call.run, SHORT_RUN)
            last_times[call.run] = max(last_times.get(call.run, 0), call.time)
    store.update(_TABLE, "id", ["last_time"], [(last_times[name], ids[name]) for name in ids])
    store.update("diagnostics_event", "seq", ["long_run_id"], [(call.long_run_id, call.seq) for call in earlier])
    changes = RollupChanges()
    changes.add(earlier)
    changes.save_to_runs(store)


def _in_same_run() -> str:
    """The condition for an event `n` to be in the index of runs where the event `e` is."""
    same_key = f"{index_key_of('n.run')} = {index_key_of('e.run')}"
    return f"n.workspace_id = e.workspace_id AND {same_key} AND n.run IS NOT NULL"


def _long_among(store: EventStore, seqs: Collection[int]) -> list[str]:
    """Which runs of these events have enough calls."""
    last_needed = f"SELECT 1 FROM diagnostics_event n WHERE {_in_same_run()} LIMIT 1 OFFSET {LONG_RUN_CALLS - 1}"
    select = f"""
        SELECT e.run FROM diagnostics_event e
        WHERE e.workspace_id = %s AND e.seq IN ({{}}) AND ({last_needed}) IS NOT NULL
    """
    with by_key_lookups():
        return [name for (name,) in store.fetch_among(select, seqs)]


def _seqs_in_short_runs(store: EventStore, seqs: Collection[int]) -> set[int]:
    """The counted events that share a run with any of these, and are in no run's sums."""
    # Adding 0 hides the index of short runs, which has all of them.
    select = f"""
        SELECT n.seq FROM diagnostics_event e CROSS JOIN diagnostics_event n
        WHERE e.workspace_id = %s AND e.seq IN ({{}})
          AND {_in_same_run()} AND n.run = e.run AND n.long_run_id + 0 = {SHORT_RUN}
    """
    with by_key_lookups():
        return {seq for (seq,) in store.fetch_among(select, seqs)}


def take_out_of_runs(store: EventStore, calls: list[Call]) -> None:
    """For calls whose raw events go, and whose rollups stay or go by themselves."""
    ids = {call.long_run_id for call in calls if call.long_run_id}
    if not ids:
        return
    changes = RollupChanges()
    changes.retract(calls)
    changes.save_to_runs(store)
    for long_run_id in ids:
        store.delete(RunRollup, f"long_run_id = %s AND {_IS_EMPTY}", long_run_id)
    has_sums = Exists(RunRollup.objects.filter(workspace=store.workspace, long_run_id=OuterRef("id")))
    LongRun.objects.filter(workspace=store.workspace, id__in=ids).exclude(has_sums).delete()
