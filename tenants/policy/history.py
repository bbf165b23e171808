"""A policy document as it stood at an earlier revision, such as one that an event names in `policy_revision`."""

from holacache_client.rules.documents import Document
from tenants.policy.services import policy_at
from tenants.workspaces.models import Workspace


def document_at(workspace: Workspace | None, revision: int) -> Document:
    """The workspace's document or, with none, the tenant's."""
    return policy_at(workspace, revision).document
