"""The roles, and the sets of them that routes are open to."""

# Tenant roles, from the weakest to the strongest.
TENANT_ROLES = ("viewer", "auditor", "admin", "owner")
WORKSPACE_ROLES = ("agent", "reporter")
ROLES = TENANT_ROLES + WORKSPACE_ROLES

READERS = TENANT_ROLES
AUDITORS = ("auditor", "admin", "owner")
WRITERS: tuple[str, ...] = ("admin", "owner")
OWNERS = ("owner",)
AGENTS = ("agent",)
SENDERS = WORKSPACE_ROLES


def outranks(role: str, other: str) -> bool:
    """Whether `role` is stronger than the tenant role `other`. A workspace role never is."""
    return role in TENANT_ROLES and TENANT_ROLES.index(role) > TENANT_ROLES.index(other)
