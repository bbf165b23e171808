"""After a new price, capability or consent, the job looks at the old events again, a batch at a time."""

from datetime import datetime

from django.db.models import QuerySet

from diagnostics.database import in_index_order
from diagnostics.storage.calls import to_micros
from diagnostics.storage.models.events import EventRow, Series
from diagnostics.storage.models.rollups import ReprocessRequest
from diagnostics.storage.store import EventStore
from tenants.workspaces.models import Workspace


def request_reprocessing(provider: str, since: datetime | None = None) -> None:
    """For every workspace of the tenant in scope, in the transaction of the change that calls for it."""
    start = to_micros(since) if since else 0
    for workspace in Workspace.objects.order_by("id"):
        # Waits for a batch that is under way, which may have read the old prices.
        EventStore(workspace).lock()
        if Series.objects.filter(workspace=workspace, provider=provider).exists():
            reprocess_request, _ = ReprocessRequest.objects.get_or_create(
                workspace=workspace, provider=provider, defaults={"since": start}
            )
            reprocess_request.since = min(reprocess_request.since, start)
            reprocess_request.save()


def after_consent_change(provider: str, time: datetime, **unused: object) -> None:
    """A call may be dated ahead of the change, or have been classed just before the change was committed."""
    request_reprocessing(provider, time)


def awaiting(reprocess_request: ReprocessRequest, events: QuerySet[EventRow]) -> QuerySet[EventRow]:
    events = events.filter(workspace_id=reprocess_request.workspace_id, time__gte=reprocess_request.since, todo=None)
    return events.filter(series__provider=reprocess_request.provider)


def advance_reprocessing(store: EventStore, size: int) -> bool:
    """Mark the next events stale. False if no rework is left."""
    reprocess_request = ReprocessRequest.objects.filter(workspace=store.workspace).order_by("id").first()
    if reprocess_request is None:
        return False
    ahead = EventRow.objects.filter(workspace=store.workspace, time__gte=reprocess_request.since)
    with in_index_order():
        last_time = ahead.order_by("time").values_list("time", flat=True)[size : size + 1].first()
    reached = ahead if last_time is None else ahead.filter(time__lte=last_time)
    seqs = set(awaiting(reprocess_request, reached).values_list("seq", flat=True))
    # What a call lost depends on the model before it too, which may be another provider's.
    store.mark_stale(seqs | store.neighbour_seqs(seqs))
    if last_time is None:
        reprocess_request.delete()
    else:
        reprocess_request.since = last_time + 1
        reprocess_request.save()
    return True
