"""After a new price, capability, consent or release, the job looks at the old events again, a batch at a time."""

from datetime import datetime

from django.db.models import QuerySet

from diagnostics.database import in_index_order
from diagnostics.storage.calls import to_micros
from diagnostics.storage.models.events import RULES_VERSION, EventRow, Series, WorkspaceCursor
from diagnostics.storage.models.rollups import ReprocessRequest
from diagnostics.storage.store import EventStore
from tenants.workspaces.models import Workspace


def request_reprocessing(provider: str, since: datetime | None = None) -> None:
    """Have the job look again at a provider's calls, in every workspace of the tenant in scope.

    Call it in the transaction of the change that makes this necessary.
    """
    start = 0
    if since:
        start = to_micros(since)
    for workspace in Workspace.objects.order_by("id"):
        # Waits for a batch that is under way, which may have read the old prices.
        EventStore(workspace).lock()
        if not Series.objects.filter(workspace=workspace, provider=provider).exists():
            continue
        _request(workspace, provider, start)


def _request(workspace: Workspace, provider: str, since: int) -> None:
    request, _ = ReprocessRequest.objects.get_or_create(
        workspace=workspace, provider=provider, defaults={"since": since}
    )
    request.since = min(request.since, since)
    request.save()


def _request_after_upgrade(workspace: Workspace) -> None:
    """An upgrade may bring a price that calls lacked, or correct a rule."""
    outdated = WorkspaceCursor.objects.filter(workspace=workspace, rules_version__lt=RULES_VERSION)
    if outdated.update(rules_version=RULES_VERSION):
        for provider in Series.objects.filter(workspace=workspace).values_list("provider", flat=True).distinct():
            _request(workspace, provider, since=0)


def after_consent_change(provider: str, time: datetime, **unused: object) -> None:
    """Reprocess the calls from the time of the change on.

    A call may be dated ahead of the change, or have been classified just before the change was committed.
    """
    request_reprocessing(provider, time)


def events_awaiting(request: ReprocessRequest, events: QuerySet[EventRow]) -> QuerySet[EventRow]:
    """Those of the events that the request has yet to mark stale."""
    events = events.filter(workspace_id=request.workspace_id, time__gte=request.since, todo=None)
    return events.filter(series__provider=request.provider)


def advance_reprocessing(store: EventStore, size: int) -> bool:
    """Mark the next events of the oldest request stale. Returns False if there is no request."""
    _request_after_upgrade(store.workspace)
    request = ReprocessRequest.objects.filter(workspace=store.workspace).order_by("id").first()
    if request is None:
        return False

    events = EventRow.objects.filter(workspace=store.workspace, time__gte=request.since)
    times = events.order_by("time").values_list("time", flat=True)
    with in_index_order():
        # None if no more than `size` events are left.
        last_time = times[size : size + 1].first()
    if last_time is not None:
        events = events.filter(time__lte=last_time)

    seqs = set(events_awaiting(request, events).values_list("seq", flat=True))
    # What a call lost depends on the model before it too, which may be another provider's.
    store.mark_stale(seqs | store.neighbour_seqs(seqs))

    if last_time is None:
        request.delete()
    else:
        request.since = last_time + 1
        request.save()
    return True
