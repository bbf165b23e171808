"""Choices that the forms of more than one feature offer."""

from collections.abc import Iterable

from tenants.workspaces.models import Workspace

_ROLE_DESCRIPTIONS = {
    "agent": "Agent: fetches policy and reports events",
    "reporter": "Reporter: only reports events",
    "viewer": "Viewer: reads reports and policy",
    "auditor": "Auditor: also reads the ledger",
    "admin": "Admin: also changes things",
    "owner": "Owner: also manages members",
}


def role_choices(roles: Iterable[str]) -> list[tuple[str, str]]:
    return [(role, _ROLE_DESCRIPTIONS[role]) for role in roles]


def workspace_choices(workspaces: Iterable[Workspace]) -> list[tuple[str, str]]:
    return [(workspace.slug, workspace.slug) for workspace in workspaces]
