"""After a new price, capability, consent or release, the job looks at the old events again, a batch at a time."""

from collections.abc import Iterator
from datetime import datetime

from django.db.models import QuerySet

from diagnostics.database import in_index_order
from diagnostics.pipeline.purged_estimates import price_purged_estimates
from diagnostics.storage.calls import to_micros
from diagnostics.storage.models.events import RULES_VERSION, EventRow, Series, WorkspaceCursor
from diagnostics.storage.models.rollups import ReprocessRequest
from diagnostics.storage.sessions import Sessions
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
        if not Series.with_deleted.filter(workspace=workspace, provider=provider).exists():
            continue
        _request(workspace, provider, start)


def _request(workspace: Workspace, provider: str, since: int, is_upgrade: bool = False) -> None:
    request, _ = ReprocessRequest.objects.get_or_create(
        workspace=workspace, provider=provider, defaults={"since": since}
    )
    if since <= request.since:
        request.since = since
        request.after_seq = None
    request.is_upgrade = request.is_upgrade or is_upgrade
    request.save()


def _request_after_upgrade(workspace: Workspace) -> None:
    """An upgrade may bring a price that calls lacked, or correct a rule."""
    if _upgrades_not_begun().filter(workspace=workspace).update(rules_version=RULES_VERSION):
        for provider in Series.with_deleted.filter(workspace=workspace).values_list("provider", flat=True).distinct():
            _request(workspace, provider, since=0, is_upgrade=True)


def _upgrades_not_begun() -> QuerySet[WorkspaceCursor]:
    """Such a workspace is due for reprocessing, but has no request for it until the job first gets that far."""
    return WorkspaceCursor.objects.filter(rules_version__lt=RULES_VERSION)


def upgrading_workspaces() -> set[int]:
    """The ids of those in which the job has yet to go over all of the events that an earlier release stored."""
    not_begun = _upgrades_not_begun().values_list("workspace", flat=True)
    return {*not_begun, *ReprocessRequest.objects.filter(is_upgrade=True).values_list("workspace", flat=True)}


def after_consent_change(provider: str, time: datetime, **unused: object) -> None:
    """Reprocess the calls from the time of the change on.

    A call may be dated ahead of the change, or have been classified just before the change was committed.
    """
    request_reprocessing(provider, time)


def events_awaiting(workspaces: list[Workspace], events: QuerySet[EventRow]) -> Iterator[QuerySet[EventRow]]:
    """Those of the events that reprocessing has yet to mark stale, as queries that do not overlap."""
    not_begun = list(_upgrades_not_begun().filter(workspace__in=workspaces).values_list("workspace", flat=True))
    if not_begun:
        yield events.filter(workspace__in=not_begun, todo=None)
    for request in ReprocessRequest.objects.filter(workspace__in=workspaces):
        if request.workspace_id not in not_begun:
            yield _not_yet_reached(request, events).filter(todo=None, series__provider=request.provider)


def reprocessing_starts(workspaces: list[Workspace]) -> list[tuple[int, int]]:
    """For each reprocessing that is due: the workspace's id, and the time from which it has yet to mark events."""
    not_begun = _upgrades_not_begun().filter(workspace__in=workspaces).values_list("workspace", flat=True)
    requested = ReprocessRequest.objects.filter(workspace__in=workspaces).values_list("workspace", "since")
    return [*((workspace_id, 0) for workspace_id in not_begun), *requested]


def _not_yet_reached(request: ReprocessRequest, events: QuerySet[EventRow]) -> QuerySet[EventRow]:
    events = events.filter(workspace_id=request.workspace_id, time__gte=request.since)
    if request.after_seq:
        events = events.exclude(time=request.since, seq__lte=request.after_seq)
    return events


def advance_reprocessing(store: EventStore, size: int) -> bool:
    """Mark the next events of the oldest request stale. Returns False if there is no request."""
    _request_after_upgrade(store.workspace)
    request = ReprocessRequest.objects.filter(workspace=store.workspace).order_by("id").first()
    if request is None:
        return False

    remaining = _not_yet_reached(request, EventRow.objects.all()).order_by("time", "seq")
    with in_index_order():
        page = list(remaining.values_list("time", "seq", "series_id")[:size])
    providers = {
        series_id: target.provider
        for series_id, target in store.series_targets({series_id for _, _, series_id in page}).items()
    }
    seqs = {seq for _, seq, series_id in page if providers.get(series_id) == request.provider}
    # What a call lost depends on the model before it too, which may be another provider's.
    store.mark_stale(seqs | Sessions(store).neighbour_seqs(seqs))

    if page:
        request.since, request.after_seq, _ = page[-1]
        request.save()
    else:
        if request.is_upgrade:
            price_purged_estimates(store, request.provider)
        request.delete()
    return True
