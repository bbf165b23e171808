"""Counts each call once. A call is known by any of its ids, and its reports merge into one stored event.

When two stored events turn out to be one call, the later is merged into the earlier, and leaves a forwarding receipt.
"""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from diagnostics.ingest.former_ids import FormerIds
from diagnostics.ingest.receipts import digest_of, forwarding_digest
from diagnostics.ingest.removal import remove_calls
from diagnostics.pipeline.set_aside import try_again
from diagnostics.storage.calls import PACKED_COLUMNS, Call, chain_of, new_columns
from diagnostics.storage.deltas import Prompt
from diagnostics.storage.labels import label_ids
from diagnostics.storage.packing import Unpacked, drop_quiet_tails, pack_all
from diagnostics.storage.series import OVERFLOW, series_ids
from diagnostics.storage.store import EventStore
from holacache_client.rules.dimensions import REPORT_ONLY_NAMES, PolicyTarget
from holacache_client.rules.events import Event
from holacache_client.rules.merging import Merged, merge
from tenants.errors import Missing

_dimension_values_of = attrgetter(*PolicyTarget._fields)
# A short form holds the first three, and may build on any event of the same series.
_packed_fields_of = attrgetter(*PACKED_COLUMNS, *PolicyTarget._fields)
_former_id_of = attrgetter("former_id")


class Batch:
    """Events that are stored in one transaction. They are merged in memory first, and then written together."""

    def __init__(self, store: EventStore, events: list[Event], bound_labels: Mapping[str, str]) -> None:
        """`bound_labels` are the agent, team and user that the sender's key is bound to, if any."""
        self._store = store
        self._bound_labels = bound_labels
        self._bound_agent = bound_labels.get("agent")
        # They are hashed here, before the workspace is locked.
        self._take(events)
        # From a digest to its seq: every receipt that matters to this batch, and those that are not stored yet.
        self._receipts: dict[bytes, int] = {}
        self._new_receipts: dict[bytes, int] = {}
        # By seq: each stored row that the batch repeats, with the event that it was made from.
        self._stored: dict[int, tuple[Call, Merged]] = {}
        # By seq: each call as it stands now. These are the two halves of a `Merged`, which a new call does not need.
        self._current: dict[int, Event] = {}
        self._borrowed: dict[int, dict[str, str]] = {}
        # By seq: the chain of each repeated call whose agent or seat was lost to the cap on series.
        self._chains_past_cap: dict[int, int] = {}

    def _take(self, events: list[Event]) -> None:
        self._events = events
        # In the order of the events.
        self._id_digests = [digest_of(event.id) for event in events]
        self._request_digests = [
            digest_of(event.provider_request_id) if event.provider_request_id else None for event in events
        ]

    def commit(self, received: int) -> int:
        """Store the batch, in the caller's transaction. Returns how many of its calls are new.

        `received` is the time of arrival, in seconds since 1970.
        """
        earlier_last_seq = self._store.lock()
        if self._store.is_deleted():
            # It was deleted since the key was checked. No foreign key would stop these events from being left behind.
            raise Missing("workspace")
        former_ids = FormerIds(self._store, self._bound_labels)
        if any(map(_former_id_of, self._events)):
            self._take(former_ids.retire(self._events))
        self._load_repeated_calls()
        last_seq = self._number_or_merge_events(earlier_last_seq)
        self._write(received)
        self._store.set_last_seq(last_seq)
        drop_quiet_tails(self._store, earlier_last_seq, last_seq)
        return max(last_seq - earlier_last_seq - former_ids.replacements, 0)

    def _load_repeated_calls(self) -> None:
        request_digests = [digest for digest in self._request_digests if digest]
        self._receipts = self._store.receipts(self._id_digests + request_digests)
        self._load(set(self._receipts.values()))

    def _load(self, seqs: set[int]) -> None:
        calls = self._store.calls(seqs)
        if len(calls) < len(seqs):
            # The missing ones may have been set aside. A repeat of such an event merges into it like any other.
            restored = try_again(self._store, seqs)
            if restored:
                calls = self._store.calls(seqs)
        if calls:
            deleted_series = self._store.deleted_series_ids()
            calls = [call for call in calls if call.series_id not in deleted_series]
        self._store.unpack(calls)
        for call, as_sent in zip(calls, self._store.as_sent(calls), strict=True):
            self._stored[call.seq] = (call, as_sent)
            self._current[call.seq] = as_sent.event
            self._borrowed[call.seq] = as_sent.borrowed

    def _number_or_merge_events(self, last_seq: int) -> int:
        """Give each new call the next seq, and merge each repeat into its call. Returns the last seq that is taken."""
        # This loop runs for every event, so it uses local names and has `_add_receipt` written out.
        receipts = self._receipts
        new_receipts = self._new_receipts
        current = self._current
        for event, id_digest, request_digest in zip(self._events, self._id_digests, self._request_digests, strict=True):
            if id_digest in receipts or request_digest in receipts:
                self._merge_repeat(event, id_digest, request_digest)
                continue
            last_seq += 1
            current[last_seq] = event
            receipts[id_digest] = new_receipts[id_digest] = last_seq
            if request_digest:
                receipts[request_digest] = new_receipts[request_digest] = last_seq
        return last_seq

    def _merge_repeat(self, event: Event, id_digest: bytes, request_digest: bytes | None) -> None:
        """Merge a report into its call. Its two ids may lead to two events, which it then shows to be one call."""
        digests = [id_digest]
        if request_digest:
            digests.append(request_digest)
        known_seqs = [self._receipts[digest] for digest in digests if digest in self._receipts]
        seqs = sorted({self._follow_forwarding(seq) for seq in known_seqs})
        kept_seq = seqs[0]

        for name, bound_value in self._bound_labels.items():
            values = {getattr(self._current[seq], name) for seq in seqs if seq in self._current}
            if values - {None, bound_value}:
                # This key may not change another agent's, team's or user's call.
                return
        for digest in digests:
            if digest not in self._receipts:
                self._add_receipt(digest, kept_seq)
        if any(seq not in self._current for seq in seqs):
            # The call has been purged or deleted.
            return

        if kept_seq in self._stored:
            event = self._as_stored_past_cap(event, kept_seq)
        merged = Merged(event, {})
        for seq in seqs:
            earlier = Merged(self._current.pop(seq), self._borrowed.pop(seq, {}))
            merged = merge(merged, earlier)
            if seq != kept_seq:
                self._add_receipt(forwarding_digest(seq), kept_seq)
        self._current[kept_seq] = merged.event
        self._borrowed[kept_seq] = merged.borrowed

    def _as_stored_past_cap(self, event: Event, seq: int) -> Event:
        """A call that lost labels to the cap on series stays in its series, and in its place in its session."""
        call, (stored, _) = self._stored[seq]
        stored_labels = dict(zip(PolicyTarget._fields, _dimension_values_of(stored), strict=True))
        if OVERFLOW not in stored_labels.values():
            return event
        if chain := call.chain or call.renewed_chain:
            self._chains_past_cap[seq] = chain
        elif session := event.session or stored.session:
            self._chains_past_cap[seq] = chain_of(event.agent, event.seat, session)
        return replace(event, **stored_labels)

    def _add_receipt(self, digest: bytes, seq: int) -> None:
        self._receipts[digest] = seq
        self._new_receipts[digest] = seq

    def _follow_forwarding(self, seq: int) -> int:
        """The seq that holds this event's call now, after any merges."""
        while seq not in self._current:
            digest = forwarding_digest(seq)
            next_seq = self._receipts.get(digest) or self._store.receipts([digest]).get(digest)
            if next_seq is None:
                break
            seq = next_seq
            if seq not in self._current and seq not in self._stored:
                self._load({seq})
        return seq

    def _write(self, received: int) -> None:
        """A changed event is taken out and goes in again as a new one, under its old seq and time of arrival."""
        replaced = []
        for seq, (call, as_sent) in self._stored.items():
            is_unchanged = (self._current.get(seq), self._borrowed.get(seq)) == as_sent
            if is_unchanged:
                del self._current[seq]
            else:
                replaced.append(call)
        still_packed = self._still_packed(replaced)
        if replaced:
            remove_calls(self._store, replaced, still_packed.keys())
        self._store.add_receipts(self._new_receipts)
        if self._current:
            self._insert_current(received, replaced, still_packed)

    def _still_packed(self, replaced: list[Call]) -> dict[int, Call]:
        """By seq, those whose short form holds: their own prompt is the same, and so is that of their base."""
        kept: dict[int, Call] = {}
        changed_seqs = set()
        for call in sorted(replaced, key=attrgetter("seq")):
            base_seq = call.seq - (call.base_distance or 0)
            if call.packed and self._has_same_prompt(call.seq) and base_seq not in changed_seqs:
                kept[call.seq] = call
            else:
                changed_seqs.add(call.seq)
        return kept

    def _has_same_prompt(self, seq: int) -> bool:
        _, (stored, _) = self._stored[seq]
        return seq in self._current and _packed_fields_of(self._current[seq]) == _packed_fields_of(stored)

    def _insert_current(self, received: int, replaced: list[Call], still_packed: dict[int, Call]) -> None:
        seqs = list(self._current)
        events = list(self._current.values())
        # `map` is quicker than a comprehension here, and these run for every event.
        dimension_values = list(map(_dimension_values_of, events))
        series = series_ids(self._store, set(dimension_values), self._bound_agent)
        first_received = {call.seq: call.received for call in replaced}
        arrivals = [first_received.get(seq, received) for seq in seqs]
        event_series = [series[values] for values in dimension_values]

        unpacked = [
            Unpacked(
                seq, arrival, series_id, event.session, Prompt.of(event.segments, event.reuse_key, event.principal)
            )
            for seq, arrival, series_id, event in zip(seqs, arrivals, event_series, events, strict=True)
            if event.segments and seq not in still_packed
        ]
        short_forms: dict[int, tuple[bytes | None, int | None]] = dict(pack_all(self._store, unpacked))
        short_forms |= {seq: (call.packed, call.base_distance) for seq, call in still_packed.items()}
        packed, base_distances = zip(*[short_forms.get(seq, (None, None)) for seq in seqs], strict=True)

        columns = new_columns(events, map(self._borrowed.get, seqs), list(packed))
        columns |= {"seq": seqs, "received": arrivals, "series_id": event_series, "base_distance": base_distances}
        names = {dimension: list(map(attrgetter(dimension), events)) for dimension in REPORT_ONLY_NAMES}
        columns |= {f"{dimension}_id": ids for dimension, ids in label_ids(self._store, names).items()}
        if self._chains_past_cap:
            for name in ("chain", "renewed_chain"):
                chains = zip(seqs, columns[name], strict=True)
                columns[name] = [chain and self._chains_past_cap.get(seq, chain) for seq, chain in chains]
        if replaced:
            columns |= _final_losses(seqs, replaced) | _links_of_renewals(seqs, columns, replaced)
        self._store.add_events(columns)


def _final_losses(seqs: list[int], replaced: list[Call]) -> dict[str, Sequence[Any]]:
    """The columns that carry over each loss that the job could not work out again."""
    final = {call.seq: call for call in replaced if call.is_loss_final}
    names = ("is_loss_final", "lost", "reason")
    return {name: [getattr(final.get(seq), name, None) for seq in seqs] for name in names}


def _links_of_renewals(
    seqs: list[int], columns: dict[str, Sequence[Any]], replaced: list[Call]
) -> dict[str, Sequence[Any]]:
    """The columns that carry over which call a renewal renews, since that call may have been purged."""
    places = dict(zip(seqs, zip(columns["renewed_chain"], columns["time"], strict=True), strict=True))
    linked = {}
    for call in replaced:
        chain, time = places.get(call.seq, (None, 0))
        if call.renewed_time is not None and chain == call.renewed_chain and call.renewed_time <= time:
            linked[call.seq] = call
    names = ("renewed_time", "last_write_ttl")
    return {name: [getattr(linked.get(seq), name, None) for seq in seqs] for name in names}
