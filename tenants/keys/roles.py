"""The roles, and the sets of them that routes are open to."""

# Tenant roles, from the weakest to the strongest.
TENANT_ROLES = ("viewer", "auditor", "admin", "owner")
WORKSPACE_ROLES = ("agent", "reporter")
ROLES = TENANT_ROLES + WORKSPACE_ROLES

READERS = TENANT_ROLES
AUDITORS = TENANT_ROLES[1:]
WRITERS: tuple[str, ...] = TENANT_ROLES[2:]
OWNERS = TENANT_ROLES[3:]
AGENTS = ("agent",)
SENDERS = WORKSPACE_ROLES


def outranks(role: str, other: str) -> bool:
    return role in TENANT_ROLES and TENANT_ROLES.index(role) > TENANT_ROLES.index(other)


ROLE_DESCRIPTIONS = {
    "agent": "Agent: fetches policy and reports events",
    "reporter": "Reporter: only reports events",
    "viewer": "Viewer: reads reports and policy",
    "auditor": "Auditor: also reads the ledger",
    "admin": "Admin: also changes things",
    "owner": "Owner: also manages members",
}
