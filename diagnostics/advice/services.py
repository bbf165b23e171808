"""Refreshing, applying and undoing advice, for the API and the pages."""

import json
from functools import cache, partial
from typing import Any
from uuid import UUID

import msgspec
from django.utils import timezone

from diagnostics.advice.entries import listed_seats, place_of, restored
from diagnostics.advice.items import Change, Item, is_in_force, settings_of, with_real_states
from diagnostics.advice.models import Advice
from diagnostics.advice.refresh import calls_to_review, refresh
from diagnostics.replay.comparison import run_to_end
from diagnostics.replay.jobs import queue_job
from diagnostics.replay.models import ReplayJob
from diagnostics.reports.summary import summarise
from holacache_client.rules.claude_code import decision_for
from holacache_client.rules.documents import Document
from holacache_client.rules.errors import FieldError
from tenants.bundle.services import build_bundle
from tenants.errors import Conflict, Missing
from tenants.ledger.changes import Actor, audited_change
from tenants.policy.edits import Place, settings_at, with_settings_alone
from tenants.policy.services import current_policy, policy_at, put_policy
from tenants.workspaces.models import Workspace

# A choice: replaying this many calls takes a few seconds, which a request can wait.
_MOST_CALLS_IN_A_REQUEST = 100_000


def request_refresh(tenant_id: int, filters: dict[str, Any]) -> int:
    """Work the advice out again: at once if there are few calls, and otherwise as a job. Returns how many."""
    selection = calls_to_review(filters)
    summary = summarise(selection)
    calls = summary.calls + summary.pending
    runs_now = calls <= _MOST_CALLS_IN_A_REQUEST
    job = queue_job("advice", tenant_id, selection, is_claimed=runs_now)
    if runs_now:
        run_to_end(refresh(selection))
        ReplayJob.objects.filter(id=job.id).update(state="done", claimed_until=None)
    return calls


def is_refreshing() -> bool:
    return ReplayJob.objects.filter(kind="advice", claimed_until__isnull=False).exists()


def find_advice(uid: UUID) -> Advice:
    advice = Advice.objects.filter(uid=uid).select_related("workspace").first()
    if advice is None:
        raise Missing("id")
    return advice


def find_item(uid: UUID) -> Item:
    (advice,) = with_real_states([find_advice(uid)])
    return Item.of(advice)


def apply_advice(actor: Actor, uid: UUID, widen_sharing: bool = False, even_if_undone: bool = False) -> Item:
    """Make the advice's change, as one revision of the workspace's policy."""
    with audited_change(actor) as ledger:
        (advice,) = with_real_states([find_advice(uid)])
        if even_if_undone and advice.state == "undone":
            advice.state = "open"
            advice.realised = advice.settled = None
        change = msgspec.convert(advice.change, Change)
        _check_can_apply(advice, change, widen_sharing)
        target = advice.target
        before = current_policy(advice.workspace).document
        after = with_settings_alone(before, place_of(target), change.settings)
        if change.mode != "disabled" and not _has_consent(advice, change, after):
            raise Conflict(FieldError("consent", "no longer covers this change; refresh the advice"))

        # Or advice that was rolled back would read as applied again.
        earlier = Advice.objects.filter(workspace=advice.workspace, state="applied", **target._asdict())
        earlier.filter(id__in=[row.id for row in earlier if not is_in_force(row, before)]).update(state="undone")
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
        raise Conflict(FieldError("id", f"names advice that no edit of the policy can carry out. {change.summary}"))
    if change.share_instructions and not widen_sharing:
        raise Conflict(FieldError("widen_sharing", "must be true, since sessions will read each other's entries"))
    if _has_policy_changed(advice.workspace, *advice.based_on):
        raise Conflict(FieldError("policy", "has changed since this advice was worked out; refresh the advice"))


def _has_policy_changed(workspace: Workspace, *based_on: int) -> bool:
    """By what the documents say, since a save may change nothing."""
    return any(
        policy_at(layer, revision).document != current_policy(layer).document
        for layer, revision in zip((None, workspace), based_on, strict=True)
    )


def _has_consent(advice: Advice, change: Change, document: Document) -> bool:
    """Whether a consent would cover the advice's seat, with this document as the workspace's policy."""
    bundle = msgspec.structs.replace(build_bundle(advice.workspace.id).bundle, workspace_policy=document)
    decision = decision_for(bundle, advice.target, timezone.now())
    # With no renewals, the shorter TTL that may come with them would raise the bill.
    covers_renewals = change.keep_alive_seconds in (None, decision.keep_alive_seconds)
    return bool(decision.consent_ids) and covers_renewals


def undo_advice(actor: Actor, uid: UUID) -> Item:
    """Take the advice's change back, as a new revision. Later edits of other entries stay."""
    with audited_change(actor):
        advice = find_advice(uid)
        if advice.state != "applied" or advice.replaced is None:
            raise Conflict(FieldError("id", "names advice that is not applied"))
        policy = current_policy(advice.workspace)
        place = place_of(advice.target)
        if not is_in_force(advice, policy.document):
            raise Conflict(FieldError("policy", "has been edited at this entry since; change it there"))

        old_document = json.loads(advice.replaced)
        if policy.revision == advice.revision:
            document = old_document
        else:
            document = _with_old_entry(policy.document, old_document, place, list(settings_of(advice)))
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
    others = Advice.objects.filter(workspace=advice.workspace).exclude(**advice.target._asdict())
    has_changed = cache(partial(_has_policy_changed, advice.workspace))
    up_to_date = [row_id for row_id, based_on in others.values_list("id", "based_on") if not has_changed(*based_on)]
    revision = put_policy(actor, advice.workspace, document, reason=f"advice:{advice.uid}").revision
    # The edit reaches no other seat, so their advice still holds.
    tenant_revision = current_policy(None).revision
    Advice.objects.filter(id__in=up_to_date).update(based_on=[tenant_revision, revision])
    return revision
