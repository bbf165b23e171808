"""Whether a workspace's autopilot is on, and which settings it may change."""

from collections.abc import Collection

from msgspec import Struct

from diagnostics.advice.models import Autopilot
from holacache_client.rules.errors import FieldError
from tenants.errors import Missing, Refused
from tenants.ledger.changes import Actor, audited_change
from tenants.workspaces.models import Workspace

# These change what caching costs, and never what is cached or who can read it.
TUNABLE_SETTINGS = ("ttl_seconds", "keep_alive_seconds")


class AutopilotSwitch(Struct):
    """`settings` are the policy settings that the autopilot may change."""

    enabled: bool
    settings: list[str]


def switch_of(workspace: Workspace) -> AutopilotSwitch:
    row = Autopilot.objects.filter(workspace=workspace).first()
    if row is None:
        return AutopilotSwitch(enabled=False, settings=[])
    return AutopilotSwitch(row.enabled, row.settings)


def set_switch(
    actor: Actor, workspace: Workspace, enabled: bool, settings: Collection[str] | None = None
) -> AutopilotSwitch:
    """With no `settings`, they stay as they are."""
    with audited_change(actor) as change:
        if not Workspace.objects.filter(id=workspace.id).exists():
            raise Missing("workspace")
        before = switch_of(workspace)
        if settings is None:
            settings = before.settings
        after = AutopilotSwitch(enabled, [name for name in TUNABLE_SETTINGS if name in settings])
        if enabled and not after.settings:
            raise Refused(FieldError("settings", "must name at least one setting while the autopilot is on"))
        if after == before:
            return after

        row, _ = Autopilot.objects.get_or_create(tenant=change.tenant, workspace=workspace)
        row.enabled = after.enabled
        row.settings = after.settings
        row.left_alone = []
        if enabled and row.first_revision is None:
            row.first_revision = change.tenant.revision
        row.save()
        change.record("autopilot.changed", f"workspace:{workspace.slug}", before, after)
    return after
