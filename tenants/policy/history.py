"""A policy document as it stood at an earlier revision, such as one that an event names in `policy_revision`."""

import json

from holacache_client.rules.documents import Document
from tenants.policy.models import PolicyRevision
from tenants.workspaces.models import Workspace


def document_at(workspace: Workspace | None, revision: int) -> Document:
    """The workspace's document or, with none, the tenant's."""
    row = PolicyRevision.objects.filter(workspace=workspace, revision__lte=revision).order_by("revision").last()
    if row is None:
        return {}
    document: Document = json.loads(row.document)
    return document
