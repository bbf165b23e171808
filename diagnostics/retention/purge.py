"""Deletes what is past its retention, in batches that are small enough to run beside ingest."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import product

from django.db import transaction
from django.db.models import F, Min
from django.db.models.functions import Coalesce, Greatest
from django.utils import timezone

from diagnostics.advice.models import AutopilotStep
from diagnostics.database import in_index_order, work_through
from diagnostics.pipeline.long_runs import take_out_of_runs
from diagnostics.pipeline.reprocessing import reprocessing_starts
from diagnostics.retention.deletion import finish_deletions
from diagnostics.retention.receipts import note_purged, purge_receipts
from diagnostics.storage.calls import WEEK_MICROS, to_micros
from diagnostics.storage.known_labels import stamp_labels
from diagnostics.storage.models.events import SHORT_RUN, EventRow, Series, SessionTail, WorkspaceCursor
from diagnostics.storage.models.labels import Label, LabelRollup
from diagnostics.storage.models.rollups import EVERY_SPAN, SPANS, WEEK, Rollup, SetAside
from diagnostics.storage.models.telemetry import CodexConversation, UnusedRecords
from diagnostics.storage.selection import calls_in
from diagnostics.storage.store import EventStore
from holacache_client.rules.dimensions import REPORT_ONLY_NAMES
from tenants.ledger.changes import Actor, audited_change
from tenants.retention.services import Retention
from tenants.workspaces.models import Tenant, Workspace

# A choice: few enough events that one deletion does not hold up ingest.
_BATCH_SIZE = 2000
_MONTHS_IN_A_YEAR = 12


def purge_tenant(seconds: float = float("inf")) -> bool:
    """Purge the tenant in scope, for about this many seconds at most. Returns True if the time ran out first."""
    return work_through(_batches(), seconds)


def _batches() -> Iterator[None]:
    """Do the whole purge, and yield after each batch."""
    yield from finish_deletions()
    # Whole days, so that there is one purge a day, and one ledger entry for it.
    today = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)
    for workspace in Workspace.objects.select_related("tenant"):
        store = EventStore(workspace)
        tenant = workspace.tenant
        # Raw events expire by when they arrived, and rollups by when their calls were made.
        arrived_before = today - timedelta(days=tenant.raw_event_days)
        dated_before = _first_of_month(today, months_ago=tenant.rollup_months)
        while _purge_events(store, arrived_before) or _purge_rollups(store, dated_before):
            yield
        yield from purge_receipts(store, _first_of_month(today, Retention.of(tenant).receipt_months).date())
        _purge_set_aside(store, arrived_before)
        _purge_telemetry_notes(workspace, arrived_before)
        _purge_autopilot_steps(workspace, dated_before)
        _record_in_ledger(workspace, tenant, arrived_before, dated_before)


def _first_of_month(today: datetime, months_ago: int) -> datetime:
    months_since_year_zero = today.year * _MONTHS_IN_A_YEAR + today.month - 1
    year, months_into_year = divmod(months_since_year_zero - months_ago, _MONTHS_IN_A_YEAR)
    return today.replace(year=year, month=months_into_year + 1, day=1)


def _purge_events(store: EventStore, arrived_before: datetime) -> bool:
    """Delete one batch of expired events. Returns False if there was none."""
    workspace = store.workspace
    # A first look without the lock, which ingest needs too.
    if not _expired_seqs(workspace, arrived_before, limit=1):
        return False
    with transaction.atomic():
        store.lock()
        if seqs := _expired_seqs(workspace, arrived_before, limit=_BATCH_SIZE):
            last_seq = seqs[-1]
            batch = EventRow.objects.filter(workspace=workspace, seq__lte=last_seq)
            rows = list(batch.values_list("seq", "received", "time"))
            latest_time = max(call_time for _, _, call_time in rows)
            note_purged(workspace, rows)
            take_out_of_runs(store, list(calls_in(batch.filter(long_run_id__gt=SHORT_RUN))))
            store.delete(EventRow, "seq <= %s", last_seq)
            store.delete(SessionTail, "seq <= %s", last_seq)
            WorkspaceCursor.objects.filter(workspace=workspace).update(
                purged_events=F("purged_events") + len(seqs),
                purged_until=Greatest(Coalesce("purged_until", 0), latest_time),
            )
    return True


def _expired_seqs(workspace: Workspace, arrived_before: datetime, limit: int) -> list[int]:
    """The `seq` of the oldest events, up to the first that is too recent or that the job still has to process."""
    if reprocessing_starts([workspace]):
        # The job is about to go over the events again.
        return []
    cut_off = arrived_before.timestamp()
    # `seq` is the order of arrival.
    oldest_first = EventRow.objects.filter(workspace=workspace).order_by("seq").values_list("seq", "received", "todo")
    seqs = []
    with in_index_order():
        for seq, received, todo in oldest_first[:limit]:
            if received >= cut_off or todo is not None:
                break
            seqs.append(seq)
    return seqs


def _purge_rollups(store: EventStore, dated_before: datetime) -> bool:
    """Delete one expired week of rollups, and the series that ended with it. Returns False if there was none."""
    workspace = store.workspace
    # A first look without the lock, which ingest needs too.
    if _end_of_expired_week(workspace, dated_before) is None:
        return False
    with transaction.atomic():
        store.lock()
        if end := _end_of_expired_week(workspace, dated_before):
            deleted = 0
            for span in EVERY_SPAN:
                deleted += store.delete(Rollup, "span = %s AND time < %s", span, end)
            for dimension, span in product(REPORT_ONLY_NAMES, SPANS):
                store.delete(LabelRollup, "dimension = %s AND span = %s AND time < %s", dimension, span, end)
            _purge_labels(store)
            series_with_work = EventRow.objects.filter(workspace=workspace, todo__isnull=False).values("series")
            ended = Series.objects.filter(workspace=workspace, last_time__lt=end).exclude(id__in=series_with_work)
            # The renewals of a series' last call may lie in a later week.
            ended.exclude(id__in=Rollup.objects.filter(workspace=workspace, span=WEEK).values("series")).delete()
            WorkspaceCursor.objects.filter(workspace=workspace).update(purged_rollups=F("purged_rollups") + deleted)
    return True


def _purge_labels(store: EventStore) -> None:
    """Delete the names that no figure and no waiting event has any more."""
    workspace = store.workspace
    stamp_labels(store)
    waiting = EventRow.objects.filter(workspace=workspace, todo__isnull=False)
    for dimension in REPORT_ONLY_NAMES:
        weeks = LabelRollup.objects.filter(workspace=workspace, dimension=dimension, span=WEEK)
        summed_ids = weeks.values("team_id" if dimension == "team" else "label_id")
        waiting_ids = waiting.filter(**{f"{dimension}_id__isnull": False}).values(f"{dimension}_id")
        labels = Label.objects.filter(workspace=workspace, dimension=dimension)
        labels.exclude(id__in=summed_ids).exclude(id__in=waiting_ids).delete()


def _end_of_expired_week(workspace: Workspace, dated_before: datetime) -> int | None:
    """The end of the oldest week of rollups, if that week can be deleted."""
    weeks = Rollup.objects.filter(workspace=workspace, span=-WEEK)
    start = weeks.aggregate(first=Min("time"))["first"]
    if start is None:
        return None
    end = int(start) + WEEK_MICROS
    if end > to_micros(dated_before):
        return None
    # A week stays while it has raw events, as after an import, since those can still change it.
    if EventRow.objects.filter(workspace=workspace, time__lt=end).exists():
        return None
    return end


def _purge_set_aside(store: EventStore, arrived_before: datetime) -> None:
    """Delete the expired events among those that the job could not process."""
    expired = SetAside.objects.filter(workspace=store.workspace, created_at__lt=arrived_before)
    if not expired.exists():
        return
    with transaction.atomic():
        store.lock()
        deleted, _ = expired.delete()
        WorkspaceCursor.objects.filter(workspace=store.workspace).update(purged_events=F("purged_events") + deleted)


def _purge_telemetry_notes(workspace: Workspace, arrived_before: datetime) -> None:
    for model in (CodexConversation, UnusedRecords):
        expired = model.objects.filter(workspace=workspace, day__lt=arrived_before.date())
        # A look first, since a deletion takes SQLite's one write lock.
        if expired.exists():
            expired.delete()


def _purge_autopilot_steps(workspace: Workspace, dated_before: datetime) -> None:
    """The step of a change that is still applied stays, since it lets the autopilot undo that change."""
    steps = AutopilotStep.objects.filter(workspace=workspace, created_at__lt=dated_before)
    expired = steps.exclude(advice__state="applied")
    if expired.exists():
        expired.delete()


def _record_in_ledger(workspace: Workspace, tenant: Tenant, arrived_before: datetime, dated_before: datetime) -> None:
    """Write one ledger entry for all that the batches deleted. The cursor has counted that since the last entry."""
    unrecorded = WorkspaceCursor.objects.filter(workspace=workspace).exclude(purged_events=0, purged_rollups=0)
    if not unrecorded.exists():
        return
    with audited_change(Actor(tenant.id, "job:purge")) as change:
        EventStore(workspace).lock()
        for events, rollups in unrecorded.values_list("purged_events", "purged_rollups"):
            purged = {
                "events": events,
                "arrived_before": arrived_before,
                "rollups": rollups,
                "dated_before": dated_before,
            }
            change.record("data.purged", f"workspace:{workspace.slug}", before=purged)
        unrecorded.update(purged_events=0, purged_rollups=0)
