"""Takes stored events out again."""

from collections.abc import Collection

from diagnostics.pipeline.finding_changes import FindingChanges
from diagnostics.pipeline.rollup_changes import RollupChanges
from diagnostics.storage.calls import Call
from diagnostics.storage.store import EventStore


def remove_calls(store: EventStore, calls: list[Call], keeps_packed: Collection[int] = ()) -> None:
    """Delete them, along with their share of the rollups and the findings."""
    changes = RollupChanges()
    changes.retract(calls)
    changes.save(store)
    store.remove(calls, keeps_packed)
    FindingChanges(calls).save(store, now=[])
