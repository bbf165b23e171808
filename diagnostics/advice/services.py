"""Refreshing, applying and undoing advice, for the API and the pages."""

import json
from typing import Any
from uuid import UUID

import msgspec
from django.utils import timezone

from diagnostics.advice.entries import edited, listed_seats, place_of, restored
from diagnostics.advice.items import Change, Item
from diagnostics.advice.models import Advice
from diagnostics.advice.refresh import calls_to_review, policy_revisions, refresh
from diagnostics.replay.comparison import run_to_end
from diagnostics.replay.jobs import queue_job
from diagnostics.replay.models import ReplayJob
from diagnostics.reports.summary import summarise
from holacache_client.rules.decision import resolve
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.documents import Document
from holacache_client.rules.errors import FieldError
from tenants.bundle.services import build_bundle
from tenants.errors import Conflict, Missing
from tenants.ledger.changes import Actor, audited_change
from tenants.policy.edits import Place, settings_at
from tenants.policy.services import current_policy, put_policy

# A choice: replaying this many calls takes a few seconds, which a request can wait.
_MOST_CALLS_IN_A_REQUEST = 100_000


def request_refresh(tenant_id: int, filters: dict[str, Any]) -> None:
    """Work the advice out again: at once if there are few calls, and otherwise as a job."""
    selection = calls_to_review(filters)
    summary = summarise(selection)
    runs_now = summary.calls + summary.pending <= _MOST_CALLS_IN_A_REQUEST
    job = queue_job("advice", tenant_id, selection, is_claimed=runs_now)
    if runs_now:
        run_to_end(refresh(selection))
        ReplayJob.objects.filter(id=job.id).update(state="done", claimed_until=None)


def is_refreshing() -> bool:
    return ReplayJob.objects.filter(kind="advice", claimed_until__isnull=False).exists()


def find_advice(uid: UUID) -> Advice:
    advice = Advice.objects.filter(uid=uid).select_related("workspace").first()
    if advice is None:
        raise Missing("id")
    return advice


def apply_advice(actor: Actor, uid: UUID, widen_sharing: bool = False) -> Item:
    """Make the advice's change, as one revision of the workspace's policy."""
    with audited_change(actor) as ledger:
        advice = find_advice(uid)
        change = msgspec.convert(advice.change, Change)
        _check_can_apply(advice, change, widen_sharing)
        target = _target_of(advice)
        before = current_policy(advice.workspace).document
        after = edited(before, place_of(target), change.settings)
        if change.mode != "disabled" and not _has_consent(advice, after):
            raise Conflict(FieldError("consent", "no longer covers this change; refresh the advice"))

        advice.revision = _save_policy(actor, advice, after)
        advice.replaced = json.dumps(before)
        advice.state = "applied"
        advice.applied_at = ledger.time
        advice.save()
        alternatives = Advice.objects.filter(workspace=advice.workspace, state="open", **target._asdict())
        alternatives.delete()
    return Item.of(advice)


def _check_can_apply(advice: Advice, change: Change, widen_sharing: bool) -> None:
    if advice.state != "open":
        raise Conflict(FieldError("id", f"names advice that was {advice.state} already"))
    if change.path is None:
        raise Conflict(FieldError("id", "names advice that no edit of the policy can carry out"))
    if change.share_instructions and not widen_sharing:
        raise Conflict(FieldError("widen_sharing", "must be true, since sessions will read each other's entries"))
    if advice.based_on != policy_revisions(advice.workspace):
        raise Conflict(FieldError("policy", "has changed since this advice was worked out; refresh the advice"))


def _has_consent(advice: Advice, document: Document) -> bool:
    """Whether a consent would cover the advice's seat, with this document as the workspace's policy."""
    bundle = msgspec.structs.replace(build_bundle(advice.workspace.id).bundle, workspace_policy=document)
    decision = resolve(bundle, now=timezone.now(), **_target_of(advice)._asdict())
    return bool(decision.consent_ids)


def undo_advice(actor: Actor, uid: UUID) -> Item:
    """Take the advice's change back, as a new revision. Later edits of other entries stay."""
    with audited_change(actor):
        advice = find_advice(uid)
        if advice.state != "applied" or advice.replaced is None:
            raise Conflict(FieldError("id", "names advice that is not applied"))
        policy = current_policy(advice.workspace)
        place = place_of(_target_of(advice))
        applied_settings = msgspec.convert(advice.change, Change).settings
        current_settings = settings_at(policy.document, place)
        if any(current_settings.get(name) != value for name, value in applied_settings.items()):
            raise Conflict(FieldError("policy", "has been edited at this entry since; change it there"))

        old_document = json.loads(advice.replaced)
        if policy.revision == advice.revision:
            document = old_document
        else:
            document = _with_old_entry(policy.document, old_document, place, list(applied_settings))
        _save_policy(actor, advice, document)
        advice.state = "undone"
        advice.save()
    return Item.of(advice)


def _with_old_entry(document: Document, old_document: Document, place: Place, setting_names: list[str]) -> Document:
    """The document, with these settings at one place as the old document had them."""
    old_entry = settings_at(old_document, place)
    old_settings = {name: old_entry.get(name) for name in setting_names}
    was_listed = place.seat in listed_seats(old_document, place.agent)
    return restored(document, place, old_settings, was_listed)


def _save_policy(actor: Actor, advice: Advice, document: Document) -> int:
    """Save the workspace's policy, and return its new revision."""
    old_revisions = policy_revisions(advice.workspace)
    revision = put_policy(actor, advice.workspace, document, reason=f"advice:{advice.uid}").revision
    # The edit reaches no other seat, so their advice still holds.
    tenant_revision, _ = old_revisions
    up_to_date = Advice.objects.filter(workspace=advice.workspace, state="open", based_on=old_revisions)
    up_to_date.exclude(**_target_of(advice)._asdict()).update(based_on=[tenant_revision, revision])
    return revision


def _target_of(advice: Advice) -> PolicyTarget:
    return PolicyTarget(advice.agent, advice.seat, advice.provider, advice.model)
