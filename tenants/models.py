"""Django finds an app's models here. Each lives with its feature."""

from tenants.capabilities.models import CapabilityRow
from tenants.consent.models import Consent
from tenants.keys.models import Key
from tenants.ledger.models import LedgerEntry
from tenants.members.models import Attempt, Identity, Invitation, Member
from tenants.policy.models import PolicyRevision
from tenants.privacy.models import ErasedUser
from tenants.web.models import Submission
from tenants.workspaces.models import Tenant, Workspace

__all__ = [
    "Attempt",
    "CapabilityRow",
    "Consent",
    "ErasedUser",
    "Identity",
    "Invitation",
    "Key",
    "LedgerEntry",
    "Member",
    "PolicyRevision",
    "Submission",
    "Tenant",
    "Workspace",
]
