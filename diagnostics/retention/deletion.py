"""Deleting a workspace or a tenant. It is out of reach at once, and its rows then go a batch at a time."""

import time
from collections.abc import Iterator

from diagnostics.advice.models import Advice
from diagnostics.alerts.models import Alert
from diagnostics.database import let_other_writers_in
from diagnostics.pipeline.job import process_batch
from diagnostics.replay.models import ReplayJob
from diagnostics.storage.models.events import EventRow, Receipt, Series, WorkspaceCursor, WorkspaceOwned
from diagnostics.storage.models.findings import Finding
from diagnostics.storage.models.rollups import ReprocessRequest, Rollup, SetAside
from diagnostics.storage.store import EventStore
from tenants.ledger.changes import Actor, audited_change
from tenants.workspaces.closing import close_tenant, close_workspace, erase_tenant
from tenants.workspaces.models import Tenant, Workspace
from tenants.workspaces.services import find_workspace

_BATCH_SIZE = 5000
# What is left after this, the purge job takes.
_SECONDS_IN_A_REQUEST = 5


def delete_workspace(actor: Actor, slug: str) -> None:
    """Its consents, findings and ledger entries stay, so that a deletion hides nothing from an auditor."""
    with audited_change(actor) as change:
        workspace = find_workspace(slug)
        EventStore(workspace).lock()
        close_workspace(change, workspace)
        for model in (Advice, Alert, ReplayJob):
            model.objects.filter(workspace=workspace).delete()
    _finish_for_a_while()


def delete_tenant(actor: Actor) -> None:
    with audited_change(actor) as change:
        for workspace in Workspace.objects.order_by("id"):
            EventStore(workspace).lock()
        close_tenant(change)
    _finish_for_a_while()


def finish_deletions() -> Iterator[None]:
    """For the tenant in scope. Yields after each batch."""
    is_whole_tenant = Tenant.objects.exclude(deleted_at=None).exists()
    deleted = Workspace.ever.exclude(deleted_at=None)
    # The stream goes last, so it marks a workspace that is not finished.
    for workspace in deleted if is_whole_tenant else deleted.filter(id__in=WorkspaceCursor.objects.values("workspace")):
        store = EventStore(workspace)
        # A call is classed before it goes.
        while not is_whole_tenant and process_batch(store):
            yield
        tables: list[type[WorkspaceOwned]] = [ReprocessRequest, SetAside, EventRow, Receipt, Rollup, Series]
        for model in tables + ([Finding] if is_whole_tenant else []):
            while store.delete_some(model, _BATCH_SIZE) == _BATCH_SIZE:
                yield
        WorkspaceCursor.objects.filter(workspace=workspace).delete()
    if is_whole_tenant:
        erase_tenant()


def _finish_for_a_while() -> None:
    deadline = time.monotonic() + _SECONDS_IN_A_REQUEST
    for _ in finish_deletions():
        if time.monotonic() > deadline:
            return
        let_other_writers_in()
