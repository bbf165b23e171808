"""Reading a policy document, and saving a new revision of it."""

import json
from collections.abc import Container
from typing import NamedTuple

from django.db.models import QuerySet

from holacache_client.rules.documents import Document, check_document
from holacache_client.rules.errors import FieldError
from tenants.errors import Refused, Stale
from tenants.ledger.changes import Actor, audited_change
from tenants.policy.models import PolicyRevision
from tenants.workspaces.models import Workspace


class Policy(NamedTuple):
    revision: int
    document: Document


def current_policy(workspace: Workspace | None) -> Policy:
    """A workspace's document or, with none given, the tenant's. One that was never written is empty, at revision 0."""
    return _latest(PolicyRevision.objects.filter(workspace=workspace))


def policy_at(workspace: Workspace | None, revision: int) -> Policy:
    """As `current_policy`, when the tenant was at this revision."""
    return _latest(PolicyRevision.objects.filter(workspace=workspace, revision__lte=revision))


def _latest(revisions: QuerySet[PolicyRevision]) -> Policy:
    latest = revisions.order_by("revision").last()
    if latest is None:
        return Policy(revision=0, document={})
    return Policy(latest.revision, json.loads(latest.document))


def put_policy(
    actor: Actor,
    workspace: Workspace | None,
    document: object,
    based_on: Container[str] | None = None,
    reason: str | None = None,
) -> Policy:
    """Store a new revision. With `based_on`, only if the current revision is among those.

    `reason` goes into the ledger entry.
    """
    cleaned, field_errors = check_document(document, may_lock=workspace is None)
    if field_errors:
        raise Refused(*field_errors)
    with audited_change(actor) as change:
        before = current_policy(workspace)
        if based_on is not None and str(before.revision) not in based_on:
            raise Stale(FieldError("If-Match", f"is stale: the document is now at revision {before.revision}"))
        after = Policy(revision=change.publish(workspace, is_policy=True), document=cleaned)
        PolicyRevision.objects.create(
            tenant=change.tenant,
            workspace=workspace,
            revision=after.revision,
            document=json.dumps(cleaned),
            actor=actor.name,
            created_at=change.time,
        )
        subject = "policy:tenant"
        if workspace:
            subject = f"policy:workspace:{workspace.slug}"
        recorded_after = after._asdict()
        if reason:
            recorded_after["reason"] = reason
        change.record("policy.changed", subject, before._asdict(), recorded_after)
    return after
