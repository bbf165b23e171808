"""Deletes the receipts of calls that arrived long ago. Ingest then refuses calls that old, so none counts twice."""

from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime

from django.db import transaction

from diagnostics.storage.models.events import PurgedMonth, Receipt
from diagnostics.storage.store import EventStore
from tenants.workspaces.models import Workspace

# Receipts have no index by age, so they are gone through by their digests, one first byte at a time.
_FIRST_BYTES = 256


def note_purged(workspace: Workspace, events: Iterable[tuple[int, int, int]]) -> None:
    """Remember when the receipts of some purged events arrived. Each is given as its `seq`, `received` and `time`."""
    latest_by_month: dict[date, tuple[int, int]] = {}
    for seq, received, time in events:
        month = datetime.fromtimestamp(received, UTC).date().replace(day=1)
        last_seq, last_time = latest_by_month.get(month, (0, 0))
        latest_by_month[month] = (max(seq, last_seq), max(time, last_time))
    for month, (last_seq, last_time) in latest_by_month.items():
        defaults = {"last_seq": last_seq, "last_time": last_time}
        row, _ = PurgedMonth.objects.get_or_create(workspace=workspace, month=month, defaults=defaults)
        row.last_seq = max(row.last_seq, last_seq)
        row.last_time = max(row.last_time, last_time)
        row.next_first_byte = None
        row.save()


def purge_receipts(store: EventStore, arrived_before: date) -> Iterator[None]:
    """Delete the receipts of the purged events that arrived before this month. It yields after each batch."""
    months = PurgedMonth.objects.filter(workspace=store.workspace, month__lt=arrived_before)
    unfinished = months.exclude(next_first_byte=_FIRST_BYTES)
    while latest := unfinished.order_by("month").last():
        first_byte = latest.next_first_byte or 0
        # No digest is as long as this upper bound.
        digests = (bytes([first_byte]), bytes([first_byte]) + b"\xff" * 32)
        with transaction.atomic():
            store.lock()
            # A receipt with no seq refuses an id for good.
            store.delete(Receipt, "digest BETWEEN %s AND %s AND seq BETWEEN 1 AND %s", *digests, latest.last_seq)
            unfinished.filter(month__lte=latest.month).update(next_first_byte=first_byte + 1)
        yield
