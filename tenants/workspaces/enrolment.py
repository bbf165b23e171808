"""Creates a tenant with its first workspace and keys."""

from datetime import datetime
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone
from django_scopes import scope, scopes_disabled

from tenants.keys.services import mint_key
from tenants.ledger.changes import Actor, audited_change
from tenants.members.services import add_member, operator
from tenants.workspaces.models import Tenant, Workspace
from tenants.workspaces.services import check_slug, create_workspace


class FirstKeys(NamedTuple):
    admin_key: str
    agent_key: str


@transaction.atomic
def ensure_workspace(
    tenant_slug: str, workspace_slug: str, actor_name: str, simulated_time: datetime | None = None
) -> Workspace:
    """Create a tenant and a workspace where they are missing. A new tenant belongs to the installation's first user."""
    check_slug("tenant", tenant_slug)
    check_slug("workspace", workspace_slug)
    fields = {"is_simulated": simulated_time is not None, "created_at": simulated_time or timezone.now()}
    with scopes_disabled():
        tenant, created = Tenant.objects.get_or_create(slug=tenant_slug, defaults=fields)
    actor = Actor(tenant.id, actor_name, simulated_time)
    with scope(tenant=tenant.id), audited_change(actor) as change:
        if created:
            change.record("tenant.created", f"tenant:{tenant.slug}", after={"id": tenant.uid, "slug": tenant.slug})
            if owner := operator():
                add_member(actor, owner, "owner")
        if existing := Workspace.objects.filter(slug=workspace_slug).first():
            return existing
        return create_workspace(actor, workspace_slug)


@transaction.atomic
def enrol(tenant_slug: str, workspace_slug: str, actor_name: str) -> FirstKeys:
    """Create the tenant and the workspace if they are missing, and a new owner key and agent key."""
    workspace = ensure_workspace(tenant_slug, workspace_slug, actor_name)
    actor = Actor(workspace.tenant_id, actor_name)
    with scope(tenant=workspace.tenant_id):
        source = actor_name.removeprefix("command:")
        owner = mint_key(actor, actor_role="owner", name=f"owner (from {source})", role="owner")
        agent = mint_key(actor, actor_role="owner", name=f"agent (from {source})", role="agent", workspace=workspace)
    return FirstKeys(owner.key, agent.key)
