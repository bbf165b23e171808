"""This app's share of deleting a workspace or a tenant. `diagnostics.retention.deletion` runs the whole of it."""

from django.db import transaction

from tenants.consent.models import Consent
from tenants.consent.services import has_lapsed, revoke_consent
from tenants.database import delete_tenant_row
from tenants.keys.models import Key
from tenants.keys.services import revoke_key
from tenants.ledger.changes import Change
from tenants.members.models import Invitation, Member
from tenants.members.services import delete_unused_accounts
from tenants.policy.models import PolicyRevision
from tenants.workspaces.models import Tenant, Workspace
from tenants.workspaces.services import WorkspaceInfo


def close_workspace(change: Change, workspace: Workspace) -> None:
    """Revoke the workspace's keys and consents, delete its policy, and mark it as deleted."""
    for key in Key.objects.filter(workspace=workspace):
        revoke_key(change.actor, "owner", key.uid)
    for consent in Consent.objects.filter(workspace=workspace, revoked_at=None):
        if not has_lapsed(consent, change.time):
            revoke_consent(change.actor, consent.uid)
    PolicyRevision.objects.filter(workspace=workspace).delete()
    Workspace.objects.filter(id=workspace.id).update(deleted_at=change.time, hashing_key="")
    change.record("workspace.deleted", f"workspace:{workspace.slug}", before=WorkspaceInfo.of(workspace))


def close_tenant(change: Change) -> None:
    """Make the tenant unreachable, and free its slug. Accounts that belong to no other tenant are deleted."""
    user_ids = list(Member.objects.values_list("user_id", flat=True))
    for model in (Key, Member, Invitation):
        model.objects.all().delete()
    Workspace.objects.update(deleted_at=change.time)
    # No valid slug starts with a tilde, so this one clashes with none.
    Tenant.objects.update(deleted_at=change.time, slug=f"~{change.tenant.uid}")
    delete_unused_accounts(user_ids)


@transaction.atomic
def erase_tenant() -> None:
    """Delete the tenant in scope, with every row that refers to it."""
    if tenant := Tenant.objects.select_for_update().first():
        # Its own row goes first, because until then the database refuses to delete its ledger.
        delete_tenant_row(tenant.id)
        tenant.delete()
