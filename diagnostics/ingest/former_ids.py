"""An older importer gave some calls a wrong id: one id to several calls, or a new one to a copy.

An event names that id as its `former_id`. What was stored under it is removed, and the id is refused from then on.
"""

from collections.abc import Mapping

from diagnostics.ingest.receipts import digest_of, forwarding_digest, replaced_digest
from diagnostics.ingest.removal import remove_calls
from diagnostics.storage.calls import Call, to_micros
from diagnostics.storage.labels import label_names
from diagnostics.storage.models.events import Receipt, WorkspaceCursor
from diagnostics.storage.store import EventStore
from holacache_client.rules.dimensions import REPORT_ONLY_NAMES
from holacache_client.rules.events import Event

# No event has it, so an id whose receipt leads here is taken for that of a deleted event.
_NO_SEQ = 0


class FormerIds:
    """For one batch, while the workspace is locked."""

    def __init__(self, store: EventStore, bound_labels: Mapping[str, str]) -> None:
        self._store = store
        self._bound_labels = bound_labels
        # How many of the batch's new calls only take the place of a stored one.
        self.replacements = 0

    def retire(self, events: list[Event]) -> list[Event]:
        """Returns the events to store, which are all but those whose former event lives on in the rollups."""
        kept = []
        for event in events:
            if not event.former_id or self._retire(event.former_id, event):
                kept.append(event)
            event.former_id = None
        return kept

    def _retire(self, former_id: str, event: Event) -> bool:
        if former_id in (event.id, event.provider_request_id):
            return True
        former_seq = self._seq_of(former_id)
        if former_seq is None:
            self._store.add_receipts({digest_of(former_id): _NO_SEQ})
        elif not self._was_replaced(former_seq) and not self._remove(former_seq, event):
            return False
        if event.provider_request_id:
            self._release(event.provider_request_id)
        return True

    def _remove(self, former_seq: int, event: Event) -> bool:
        """Returns False if the former event has been purged, and may have stood for this call."""
        store = self._store
        calls = store.calls([former_seq])
        if not calls:
            cursors = WorkspaceCursor.objects.filter(workspace=store.workspace)
            return not cursors.filter(purged_until__gte=to_micros(event.time)).exists()
        (former,) = calls
        own_seq = self._seq_of(event.id)
        if former.source == "import" and own_seq != former_seq and self._may_replace(former):
            remove_calls(store, calls)
            store.add_receipts({replaced_digest(former_seq): former_seq})
            self.replacements += own_seq is None
        return True

    def _may_replace(self, former: Call) -> bool:
        """A bound key may replace only its own agent's calls, and none of another team or user."""
        if not self._bound_labels:
            return True
        agent = self._store.targets([former])[former.series_id].agent
        if self._bound_labels.get("agent", agent) != agent:
            return False
        names = label_names(self._store, [former])
        for dimension, label_id in zip(REPORT_ONLY_NAMES, former.label_ids, strict=True):
            name = names.get(label_id)
            if name is not None and self._bound_labels.get(dimension, name) != name:
                return False
        return True

    def _release(self, request_id: str) -> None:
        """A request's id that led to a replaced event is free for the call that it belongs to."""
        seq = self._seq_of(request_id)
        if seq is not None and self._was_replaced(seq):
            self._store.delete(Receipt, "digest = %s", digest_of(request_id))

    def _was_replaced(self, seq: int) -> bool:
        return seq == _NO_SEQ or self._receipt(replaced_digest(seq)) is not None

    def _seq_of(self, call_id: str) -> int | None:
        """The event that the id leads to, after any merges."""
        seq = self._receipt(digest_of(call_id))
        while seq and (next_seq := self._receipt(forwarding_digest(seq))):
            seq = next_seq
        return seq

    def _receipt(self, digest: bytes) -> int | None:
        return self._store.receipts([digest]).get(digest)
