"""Counts each call once. A call is known by any of its ids, and its reports merge into one stored event."""

from collections.abc import Sequence
from hashlib import blake2b
from operator import attrgetter

from diagnostics.pipeline.finding_changes import FindingChanges
from diagnostics.pipeline.rollup_changes import RollupChanges
from diagnostics.pipeline.set_aside import try_again
from diagnostics.storage.calls import Call, new_columns
from diagnostics.storage.series import series_ids
from diagnostics.storage.store import EventStore
from holacache_client.rules.dimensions import DIMENSION_NAMES
from holacache_client.rules.events import Event
from holacache_client.rules.merging import Merged, merge
from tenants.errors import Missing

# With PostgreSQL's length byte and the workspace, a key of 16 bytes. Among ten billion ids in one workspace, the
# chance that any two collide is below one in a million.
_EMPTY_HASH = blake2b(digest_size=11)


def _digest(name: str) -> bytes:
    # A copy is quicker to make than a new one.
    hasher = _EMPTY_HASH.copy()
    hasher.update(name.encode())
    return hasher.digest()


def _forwarding_digest(seq: int) -> bytes:
    """Where a receipt says which event absorbed this one. No id can hold a #."""
    return _digest(f"#{seq}")


class Batch:
    def __init__(self, store: EventStore, events: list[Event], bound_agent: str | None = None) -> None:
        self._store = store
        self._bound_agent = bound_agent
        self._events = events
        self._ids = [_digest(event.id) for event in events]
        self._request_ids = [
            _digest(event.provider_request_id) if event.provider_request_id else None for event in events
        ]
        self._known: dict[bytes, int] = {}
        self._new_receipts: dict[bytes, int] = {}
        # By seq: the rows that the batch repeats, and each call as it stands now.
        self._stored: dict[int, tuple[Call, Merged]] = {}
        self._current: dict[int, Event] = {}
        self._borrowed: dict[int, dict[str, str]] = {}

    def commit(self, received: int) -> int:
        """Store the batch, in the caller's transaction. Returns how many of its calls are new."""
        first_seq = seq = self._store.lock()
        if self._store.is_deleted():
            # Since the key was checked. No foreign key would stop these events from being left behind.
            raise Missing("workspace")
        known, new_receipts, current = self._known, self._new_receipts, self._current
        known.update(self._store.receipts([*self._ids, *filter(None, self._request_ids)]))
        self._load(set(known.values()))
        for event, by_id, by_request in zip(self._events, self._ids, self._request_ids, strict=True):
            if by_id in known or by_request in known:
                self._repeat(event, [by_id, by_request] if by_request else [by_id])
                continue
            seq += 1
            current[seq] = event
            known[by_id] = new_receipts[by_id] = seq
            if by_request:
                known[by_request] = new_receipts[by_request] = seq
        self._write(received)
        self._store.set_last_seq(seq)
        return seq - first_seq

    def _load(self, seqs: set[int]) -> None:
        calls = self._store.calls(seqs)
        if len(calls) < len(seqs) and try_again(self._store, seqs):
            # A repeat of an event that was set aside merges into it like any other.
            calls = self._store.calls(seqs)
        labels = self._store.dimensions(calls)
        for call in calls:
            report = call.as_sent(labels[call.series_id])
            self._stored[call.seq] = (call, report)
            self._current[call.seq], self._borrowed[call.seq] = report

    def _repeat(self, event: Event, digests: list[bytes]) -> None:
        """Two ids may lead to two events, which this report then shows to be one call."""
        seqs = sorted({self._follow(self._known[digest]) for digest in digests if digest in self._known})
        owners = {self._current[seq].agent for seq in seqs if seq in self._current}
        if self._bound_agent and owners - {None, self._bound_agent}:
            return  # Another agent's call, which this key may not change.
        for digest in digests:
            if digest not in self._known:
                self._sign(digest, seqs[0])
        if not all(seq in self._current for seq in seqs):
            return  # Purged or deleted.
        merged = Merged(event, {})
        for seq in seqs:
            merged = merge(merged, Merged(self._current.pop(seq), self._borrowed.pop(seq, {})))
            if seq != seqs[0]:
                self._sign(_forwarding_digest(seq), seqs[0])
        self._current[seqs[0]], self._borrowed[seqs[0]] = merged

    def _sign(self, digest: bytes, seq: int) -> None:
        self._known[digest] = self._new_receipts[digest] = seq

    def _follow(self, seq: int) -> int:
        while seq not in self._current:
            digest = _forwarding_digest(seq)
            onward = self._known.get(digest) or self._store.receipts([digest]).get(digest)
            if onward is None:
                break
            seq = onward
            if seq not in self._current and seq not in self._stored:
                self._load({seq})
        return seq

    def _write(self, received: int) -> None:
        current, borrowed = self._current, self._borrowed
        # A changed event is taken out and goes in again as a new one, under its old seq and time of arrival.
        replaced = {}
        for seq, (call, report) in self._stored.items():
            if (current.get(seq), borrowed.get(seq)) == report:
                del current[seq]
            else:
                replaced[seq] = call
        if replaced:
            changes = RollupChanges()
            changes.retract(replaced.values())
            changes.save(self._store)
            self._store.remove(replaced.values())
            FindingChanges(replaced.values()).save(self._store, [])
        self._store.add_receipts(self._new_receipts)
        if not current:
            return
        labels = list(map(attrgetter(*DIMENSION_NAMES), current.values()))
        series = series_ids(self._store, set(labels), self._bound_agent)
        places: dict[str, Sequence[int]] = {
            "seq": list(current),
            "received": [replaced[seq].received if seq in replaced else received for seq in current],
            "series_id": [series[key] for key in labels],
        }
        self._store.add_events(places | new_columns(list(current.values()), map(borrowed.get, current)))
