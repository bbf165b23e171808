"""Finds what the first calls of sessions lost of the tools and instructions that their seat shares.

Whether a call is a cold start never depends on another's loss, so a late call outdates only the next few.
"""

from collections.abc import Mapping
from functools import cache

from diagnostics.storage.calls import Call
from diagnostics.storage.cold_starts import ColdStarts, Entry, by_series, note_of, seqs_that_follow
from diagnostics.storage.store import EventStore
from holacache_client.rules.capabilities import Capabilities
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.layers import merge_layers
from holacache_client.rules.losses import (
    COLD_STARTS_COMPARED,
    SessionCall,
    cold_start_of,
    entry_ttl,
    find_shared_loss,
)
from tenants.policy.services import policy_at


class SharedLosses:
    """For one batch. Note its first calls, and then explain it."""

    def __init__(self, store: EventStore, catalog: Capabilities, targets: Mapping[int, PolicyTarget]) -> None:
        self._store = store
        self._catalog = catalog
        self._targets = targets
        # Cached, because a batch has few series and fewer revisions.
        self._policy_at = cache(policy_at)
        self._shares_instructions = cache(self._read_whether_shared)
        # By seq, for the batch's cold starts.
        self._notes: dict[int, str] = {}
        self._ttls: dict[int, int | None] = {}

    def note_first_call(self, call: Call, compared: SessionCall) -> None:
        is_shared = bool(call.reuse_key) and self._shares_instructions(call.series_id, call.policy_revision)
        if start := cold_start_of(compared, is_shared):
            self._notes[call.seq] = note_of(start)
            self._ttls[call.seq] = entry_ttl(compared.model, call.cache_write, call.writes(), call.ttl_seconds, None)

    def explain(self, batch: list[Call], may_write: bool) -> set[int]:
        """Set each call's `cold_start`, and the loss of those that have one. Returns the seqs that this outdates."""
        calls = {call.seq: call for call in batch if call.cold_start or call.seq in self._notes}
        changed_seqs = {seq for seq, call in calls.items() if call.cold_start != self._notes.get(seq)}
        for seq, call in calls.items():
            call.cold_start = self._notes.get(seq)
        if may_write:
            # Left in the index, they would take the places of the ones that must be read.
            former = [(None, seq) for seq, call in calls.items() if not call.cold_start]
            self._store.update("diagnostics_event", "seq", ["cold_start"], former)

        outdated: set[int] = set()
        for series_id, places in by_series(calls.values()).items():
            stored = [entry for entry in ColdStarts(self._store).around(series_id, places) if entry.seq not in calls]
            line = sorted(entry for entry in (*stored, *places) if entry.note)
            self._set_losses(line, calls)
            outdated |= seqs_that_follow(line, [place for place in places if place.seq in changed_seqs])
        return outdated - calls.keys()

    def _set_losses(self, line: list[Entry], calls: Mapping[int, Call]) -> None:
        starts = [entry.cold_start() for entry in line]
        for index, entry in enumerate(line):
            if call := calls.get(entry.seq):
                earlier = starts[max(index - COLD_STARTS_COMPARED, 0) : index]
                if loss := find_shared_loss(earlier, starts[index], self._ttls[call.seq]):
                    call.lost = loss.tokens
                    call.reason = call.stated_reason or loss.reason

    def _read_whether_shared(self, series_id: int, revision: int | None) -> bool:
        """An event's reuse key is its session's even so. Only the policy that the call was made under shows this."""
        if revision is None:
            return False
        documents = (
            self._policy_at(None, revision).document,
            self._policy_at(self._store.workspace, revision).document,
        )
        return bool(merge_layers(self._targets[series_id], self._catalog, *documents).settings["share_instructions"])
