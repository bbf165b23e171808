"""Finds, creates and changes workspaces."""

import re
from datetime import datetime

from django_scopes import scopes_disabled
from msgspec import Struct

from holacache_client.rules.errors import FieldError
from tenants.errors import Conflict, Missing
from tenants.ledger.changes import Actor, audited_change
from tenants.workspaces.models import SLUG_LENGTH, Tenant, Workspace

SLUG_PATTERN = rf"[a-z0-9][a-z0-9_-]{{0,{SLUG_LENGTH - 1}}}"


class WorkspaceInfo(Struct):
    id: str
    slug: str
    privacy_revision: int
    created_at: datetime
    record_emails: bool

    @classmethod
    def of(cls, workspace: Workspace) -> "WorkspaceInfo":
        return cls(
            str(workspace.uid),
            workspace.slug,
            workspace.privacy_revision,
            workspace.created_at,
            bool(workspace.record_emails),
        )


def tenant_ids() -> list[int]:
    with scopes_disabled():
        return list(Tenant.objects.order_by("id").values_list("id", flat=True))


def check_slug(field: str, slug: str) -> None:
    if not re.fullmatch(SLUG_PATTERN, slug):
        rule = f"must be 1 to {SLUG_LENGTH} lower-case letters, digits, - and _, starting with a letter or digit"
        raise FieldError(field, rule)


def find_workspace(slug: str) -> Workspace:
    if not re.fullmatch(SLUG_PATTERN, slug):
        raise Missing("workspace")
    workspace = Workspace.objects.filter(slug=slug).first()
    if workspace is None:
        raise Missing("workspace")
    return workspace


def workspaces_with_deleted(slug: str | None) -> list[Workspace]:
    """The workspaces that have ever had this slug, or all of them for None. Deleted ones are included."""
    found = list(Workspace.with_deleted.order_by("id"))
    if slug is not None:
        found = [workspace for workspace in found if workspace.slug == slug]
    if slug and not found:
        raise Missing("workspace")
    return found


def create_workspace(actor: Actor, slug: str) -> Workspace:
    with audited_change(actor) as change:
        if Workspace.objects.filter(slug=slug).exists():
            raise Conflict(FieldError("slug", "is taken by another workspace"))
        workspace = Workspace.objects.create(tenant=change.tenant, slug=slug, created_at=change.time)
        workspace.revision = change.publish(workspace)
        change.record("workspace.created", f"workspace:{slug}", after=WorkspaceInfo.of(workspace))
    return workspace


def raise_privacy_revision(actor: Actor, workspace: Workspace) -> None:
    """Changes every reuse key in the workspace, so that nothing cached so far is read again."""
    with audited_change(actor) as change:
        workspace.refresh_from_db()
        before = WorkspaceInfo.of(workspace)
        workspace.privacy_revision += 1
        workspace.save(update_fields=["privacy_revision"])
        change.publish(workspace)
        after = WorkspaceInfo.of(workspace)
        change.record("workspace.privacy_revision_raised", f"workspace:{workspace.slug}", before, after)


def set_record_emails(actor: Actor, workspace: Workspace, record_emails: bool) -> None:
    with audited_change(actor) as change:
        workspace.refresh_from_db()
        before = WorkspaceInfo.of(workspace)
        if before.record_emails != record_emails:
            workspace.record_emails = record_emails
            workspace.save(update_fields=["record_emails"])
            change.record("workspace.changed", f"workspace:{workspace.slug}", before, WorkspaceInfo.of(workspace))
