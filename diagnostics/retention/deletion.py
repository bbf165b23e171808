"""Deleting a workspace or a tenant. It is out of reach at once, and its rows then go a batch at a time."""

from collections.abc import Iterator

from diagnostics.advice.models import Advice, Autopilot, AutopilotStep
from diagnostics.alerts.models import Alert, Delivery
from diagnostics.budgets.models import Budget
from diagnostics.database import SECONDS_IN_A_REQUEST, work_through
from diagnostics.pipeline.erasure import erase_hidden_series
from diagnostics.pipeline.job import process_batch
from diagnostics.replay.models import ReplayJob
from diagnostics.storage.models.events import (
    EventRow,
    PurgedMonth,
    Receipt,
    Series,
    SessionTail,
    WorkspaceCursor,
    WorkspaceOwned,
)
from diagnostics.storage.models.findings import Finding
from diagnostics.storage.models.labels import Label, LabelRollup
from diagnostics.storage.models.rollups import LongRun, ReprocessRequest, Rollup, RunRollup, SetAside
from diagnostics.storage.models.telemetry import CodexConversation, UnusedRecords
from diagnostics.storage.store import EventStore
from tenants.ledger.changes import Actor, audited_change
from tenants.workspaces.closing import close_tenant, close_workspace, erase_tenant
from tenants.workspaces.models import Tenant, Workspace
from tenants.workspaces.services import find_workspace

# A choice: few enough rows that one deletion does not hold up ingest.
_BATCH_SIZE = 2000


def delete_workspace(actor: Actor, slug: str) -> None:
    """Delete a workspace. Its consents, findings and ledger entries stay, so that auditors lose nothing."""
    with audited_change(actor) as change:
        workspace = find_workspace(slug)
        EventStore(workspace).lock()
        close_workspace(change, workspace)
        for model in (AutopilotStep, Autopilot, Advice, Alert, Budget, ReplayJob):
            model.objects.filter(workspace=workspace).delete()
        # The autopilot's messages. Those of alerts went with their alerts.
        Delivery.objects.filter(alert=None, payload__data__workspace=workspace.slug).delete()
    work_through(finish_deletions(), SECONDS_IN_A_REQUEST)


def delete_tenant(actor: Actor) -> None:
    with audited_change(actor) as change:
        for workspace in Workspace.objects.order_by("id"):
            EventStore(workspace).lock()
        close_tenant(change)
    work_through(finish_deletions(), SECONDS_IN_A_REQUEST)


def finish_deletions() -> Iterator[None]:
    """Delete the rows of what the tenant in scope has deleted. It yields after each batch."""
    is_whole_tenant = Tenant.objects.exclude(deleted_at=None).exists()
    workspaces = Workspace.with_deleted.exclude(deleted_at=None)
    if not is_whole_tenant:
        # A workspace's cursor is deleted last, so one that still has it is not finished.
        workspaces = workspaces.filter(id__in=WorkspaceCursor.objects.values("workspace"))
    for workspace in workspaces:
        yield from _delete_rows(workspace, keeps_findings=not is_whole_tenant)
    if is_whole_tenant:
        erase_tenant()
    for workspace in Workspace.objects.all():
        yield from erase_hidden_series(workspace)


def _delete_rows(workspace: Workspace, keeps_findings: bool) -> Iterator[None]:
    store = EventStore(workspace)
    models: list[type[WorkspaceOwned]] = [ReprocessRequest, SetAside, EventRow, Receipt, Rollup, Series]
    models += [SessionTail, LabelRollup, Label, RunRollup, LongRun, PurgedMonth, CodexConversation, UnusedRecords]
    if keeps_findings:
        # Every call is checked against the consents before it is deleted, so that the findings are complete.
        while process_batch(store):
            yield
    else:
        models.append(Finding)
    for model in models:
        while store.delete_some(model, _BATCH_SIZE) == _BATCH_SIZE:
            yield
    WorkspaceCursor.objects.filter(workspace=workspace).delete()
