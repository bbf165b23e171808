"""Links each renewal to the call whose entry it renews, which is what its retention counts from."""

from collections.abc import Mapping

from diagnostics.storage.calls import Call
from diagnostics.storage.models.events import NEW, WorkspaceCursor
from diagnostics.storage.renewals import Renewals
from diagnostics.storage.store import EventStore


def link_renewals(store: EventStore, batch: list[Call]) -> set[int]:
    """Set each renewal's `renewed_time` and `last_write_ttl`. Returns the seqs of those that renew another call now."""
    renewals = [call for call in batch if call.renewed_chain is not None]
    if not renewals:
        return set()
    found = Renewals(store).renewed_calls(renewals)
    # These are newer than the stored ones.
    ttls = {call.seq: call.last_write_ttl for call in batch}
    purged_until = WorkspaceCursor.objects.get(workspace=store.workspace).purged_until or 0
    moved = set()
    for renewal in renewals:
        renewed = found.get(renewal.seq)
        # The call that it is linked to may be gone since, and a purged one may lie between it and the one found.
        earliest = purged_until if renewal.renewed_time is None else renewal.renewed_time
        if renewed is None or renewed.time < earliest:
            continue
        ttl = ttls.get(renewed.seq, renewed.last_write_ttl)
        if renewed.time != renewal.renewed_time or (renewal.ttl_seconds is None and ttl != renewal.last_write_ttl):
            moved.add(renewal.seq)
        renewal.renewed_time = renewed.time
        renewal.last_write_ttl = ttl
    return moved


def seqs_outdated_by(store: EventStore, batch: list[Call], earlier_ttls: Mapping[int, int | None]) -> set[int]:
    """The renewals after the batch's new or changed calls, and the calls after its new renewals."""
    changed = [call for call in batch if call.todo == NEW or call.last_write_ttl != earlier_ttls[call.seq]]
    renewals = Renewals(store)
    return (renewals.seqs_after(changed) | renewals.seqs_of_next_calls(changed)) - earlier_ttls.keys()
