import json
from typing import Any
from uuid import UUID

import msgspec
from django.utils import timezone

from diagnostics.advice.entries import edited, place_of, restored
from diagnostics.advice.items import Change, Item
from diagnostics.advice.models import Advice
from diagnostics.advice.refresh import recent, refresh, revisions
from diagnostics.replay.comparison import finished
from diagnostics.replay.jobs import queue_job
from diagnostics.replay.models import ReplayJob
from diagnostics.reports.summary import summarise
from holacache_client.rules.decision import resolve
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.errors import FieldError
from tenants.bundle.services import build_bundle
from tenants.errors import Conflict, Missing
from tenants.ledger.changes import Actor, audited_change
from tenants.policy.edits import settings_at
from tenants.policy.services import current_policy, put_policy

# A few seconds' work.
_MOST_CALLS_IN_A_REQUEST = 100_000


def request_refresh(tenant_id: int, filters: dict[str, Any]) -> None:
    """At once for a small fleet, and otherwise as a job."""
    selection = recent(filters)
    total = summarise(selection)
    job = queue_job("advice", tenant_id, selection, is_claimed=total.calls + total.pending <= _MOST_CALLS_IN_A_REQUEST)
    if job.state == "running":
        finished(refresh(selection))
        ReplayJob.objects.filter(id=job.id).update(state="done", claimed_until=None)


def is_refreshing() -> bool:
    return ReplayJob.objects.filter(kind="advice", claimed_until__isnull=False).exists()


def find_advice(uid: UUID) -> Advice:
    if (advice := Advice.objects.filter(uid=uid).select_related("workspace").first()) is None:
        raise Missing("id")
    return advice


def apply_advice(actor: Actor, uid: UUID, widen_sharing: bool = False) -> Item:
    with audited_change(actor) as ledger:
        advice = find_advice(uid)
        change, workspace, labels = msgspec.convert(advice.change, Change), advice.workspace, _labels(advice)
        if advice.state != "open":
            raise Conflict(FieldError("id", f"names advice that was {advice.state} already"))
        if change.path is None:
            raise Conflict(FieldError("id", "names advice that no edit of the policy can carry out"))
        if change.share_instructions and not widen_sharing:
            raise Conflict(FieldError("widen_sharing", "must be true, since sessions will read each other's entries"))
        if advice.based_on != revisions(workspace):
            raise Conflict(FieldError("policy", "has changed since this advice was worked out; refresh the advice"))
        before, place = current_policy(workspace).document, place_of(labels)
        after = edited(before, place, change.settings)
        bundle = msgspec.structs.replace(build_bundle(workspace.id).bundle, workspace_policy=after)
        if change.mode != "disabled" and not resolve(bundle, now=timezone.now(), **labels._asdict()).consent_ids:
            raise Conflict(FieldError("consent", "no longer covers this change; refresh the advice"))
        advice.revision = _save(actor, advice, after)
        advice.replaced = json.dumps(before)
        advice.state, advice.applied_at = "applied", ledger.time
        advice.save()
        # They were alternatives to this one.
        Advice.objects.filter(workspace=workspace, state="open", **labels._asdict()).delete()
    return Item.of(advice)


def undo_advice(actor: Actor, uid: UUID) -> Item:
    with audited_change(actor):
        advice = find_advice(uid)
        if advice.state != "applied" or advice.replaced is None:
            raise Conflict(FieldError("id", "names advice that is not applied"))
        policy, place = current_policy(advice.workspace), place_of(_labels(advice))
        settings = msgspec.convert(advice.change, Change).settings
        if not settings.items() <= settings_at(policy.document, place).items():
            raise Conflict(FieldError("policy", "has been edited at this entry since; change it there"))
        then = json.loads(advice.replaced)
        earlier = {name: settings_at(then, place).get(name) for name in settings}
        was_listed = place.seat in then.get("agents", {}).get(place.agent, {}).get("seats", {})
        is_latest = policy.revision == advice.revision
        _save(actor, advice, then if is_latest else restored(policy.document, place, earlier, was_listed))
        advice.state = "undone"
        advice.save()
    return Item.of(advice)


def _save(actor: Actor, advice: Advice, document: dict[str, Any]) -> int:
    before = revisions(advice.workspace)
    revision = put_policy(actor, advice.workspace, document, reason=f"advice:{advice.uid}").revision
    # The edit reaches no other seat, so their advice still holds.
    others = Advice.objects.filter(workspace=advice.workspace, state="open", based_on=before)
    others.exclude(**_labels(advice)._asdict()).update(based_on=[before[0], revision])
    return revision


def _labels(advice: Advice) -> PolicyTarget:
    return PolicyTarget(advice.agent, advice.seat, advice.provider, advice.model)
