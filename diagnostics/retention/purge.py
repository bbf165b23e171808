"""Deletes what is past its retention, in batches that are small enough to run beside ingest."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import takewhile

from django.db import transaction
from django.db.models import F, Min
from django.db.models.functions import Coalesce, Greatest
from django.utils import timezone

from diagnostics.database import in_index_order, let_other_writers_in
from diagnostics.retention.deletion import finish_deletions
from diagnostics.storage.calls import SECOND, to_micros
from diagnostics.storage.models.events import EventRow, Series, WorkspaceCursor
from diagnostics.storage.models.rollups import EVERY_SPAN, WEEK, ReprocessRequest, Rollup, SetAside
from diagnostics.storage.store import EventStore
from tenants.ledger.changes import Actor, audited_change
from tenants.workspaces.models import Tenant, Workspace

_BATCH_SIZE = 5000


def purge_tenant(seconds: float = float("inf")) -> bool:
    """For the tenant in scope. True if the time ran out first."""
    deadline = time.monotonic() + seconds
    for _ in _batches():
        if time.monotonic() > deadline:
            return True
        let_other_writers_in()
    return False


def _batches() -> Iterator[None]:
    yield from finish_deletions()
    # Whole days, so that there is one purge a day, and one ledger entry for it.
    today = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)
    for workspace in Workspace.objects.select_related("tenant"):
        store, tenant = EventStore(workspace), workspace.tenant
        arrived_before = today - timedelta(days=tenant.raw_event_days)
        year, month = divmod(today.year * 12 + today.month - 1 - tenant.rollup_months, 12)
        dated_before = today.replace(year=year, month=month + 1, day=1)
        while _purge_events(store, arrived_before) or _purge_rollups(store, dated_before):
            yield
        if (old := SetAside.objects.filter(workspace=workspace, created_at__lt=arrived_before)).exists():
            with transaction.atomic():
                store.lock()
                WorkspaceCursor.objects.filter(workspace=workspace).update(
                    purged_events=F("purged_events") + old.delete()[0]
                )
        _record(workspace, tenant, arrived_before, dated_before)


def _purge_events(store: EventStore, before: datetime) -> bool:
    events, cutoff = EventRow.objects.filter(workspace=store.workspace), before.timestamp()
    # `seq` is the order of arrival.
    oldest = events.order_by("seq").values_list("seq", "received", "todo")

    def due(limit: int) -> list[int]:
        if ReprocessRequest.objects.filter(workspace=store.workspace).exists():
            return []
        with in_index_order():
            return [row[0] for row in takewhile(lambda row: row[1] < cutoff and row[2] is None, oldest[:limit])]

    if not due(1):
        return False
    with transaction.atomic():
        store.lock()
        if seqs := due(_BATCH_SIZE):
            latest = max(events.filter(seq__lte=seqs[-1]).values_list("time", flat=True))
            store.delete(EventRow, "seq <= %s", seqs[-1])
            WorkspaceCursor.objects.filter(workspace=store.workspace).update(
                purged_events=F("purged_events") + len(seqs), purged_until=Greatest(Coalesce("purged_until", 0), latest)
            )
    return True


def _purge_rollups(store: EventStore, before: datetime) -> bool:
    """One week of them. A week stays while it has raw events, as after an import, since those can still change it."""
    own = {"workspace": store.workspace}

    def end_of_due_week() -> int | None:
        first = Rollup.objects.filter(span=-WEEK, **own).aggregate(first=Min("time"))["first"]
        if first is None or (end := int(first) + WEEK * SECOND) > to_micros(before):
            return None
        return None if EventRow.objects.filter(time__lt=end, **own).exists() else end

    if end_of_due_week() is None:
        return False
    with transaction.atomic():
        store.lock()
        if end := end_of_due_week():
            deleted = sum(store.delete(Rollup, "span = %s AND time < %s", span, end) for span in EVERY_SPAN)
            waiting = EventRow.objects.filter(todo__isnull=False, **own).values("series")
            Series.objects.filter(last_time__lt=end, **own).exclude(id__in=waiting).delete()
            WorkspaceCursor.objects.filter(**own).update(purged_rollups=F("purged_rollups") + deleted)
    return True


def _record(workspace: Workspace, tenant: Tenant, arrived_before: datetime, dated_before: datetime) -> None:
    unrecorded = WorkspaceCursor.objects.filter(workspace=workspace).exclude(purged_events=0, purged_rollups=0)
    if not unrecorded.exists():
        return
    with audited_change(Actor(tenant.id, "job:purge")) as change:
        EventStore(workspace).lock()
        for events, rollups in unrecorded.values_list("purged_events", "purged_rollups"):
            gone = {
                "events": events,
                "arrived_before": arrived_before,
                "rollups": rollups,
                "dated_before": dated_before,
            }
            change.record("data.purged", f"workspace:{workspace.slug}", before=gone)
        unrecorded.update(purged_events=0, purged_rollups=0)
