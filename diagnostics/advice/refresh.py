"""Works out a workspace's advice, and what the applied advice has saved."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from typing import Any

import msgspec
from django.db.models import Q
from django.utils import timezone

from diagnostics.advice.entries import edited, place_of
from diagnostics.advice.items import Change, Evidence, Realised
from diagnostics.advice.models import Advice
from diagnostics.advice.review import Proposal, Review
from diagnostics.pricing.book import stored_prices
from diagnostics.replay.comparison import Steps, compare, settled
from diagnostics.replay.engine import SeatReplay, run, seats_in
from diagnostics.replay.jobs import KEPT_FOR, queue_job, selection_of
from diagnostics.replay.models import ReplayJob
from diagnostics.replay.prediction import LOOK_BACK, effect_of
from diagnostics.replay.simulator import Scenario
from diagnostics.storage.calls import END_OF_TIME, SECOND, from_micros, to_micros
from diagnostics.storage.models.rollups import DAY, Rollup
from diagnostics.storage.selection import Selection
from holacache.catalog.prices import plain_decimal
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.settings import SWITCHED_OFF
from tenants.ledger.changes import Actor, audited_change
from tenants.policy.services import current_policy
from tenants.workspaces.models import Workspace

_IDENTITY = ("kind", *PolicyTarget._fields)
_WHERE_IN_OTHER_TOOLS = {
    "anthropic": "cache_control",
    "vertex": "cache_control",
    "bedrock": "cache_control or cachePoint",
}


def revisions(workspace: Workspace) -> list[int]:
    return [current_policy(None).revision, current_policy(workspace).revision]


def recent(filters: dict[str, Any]) -> Selection:
    """With no start, the 30 days before the end."""
    end = min(filters.get("to") or timezone.now(), timezone.now())
    return Selection.of({"from": max(end, from_micros(0) + LOOK_BACK) - LOOK_BACK} | filters)


def queue_daily_refresh(tenant_id: int) -> None:
    now = timezone.now()
    if (old := ReplayJob.objects.filter(created_at__lt=now - KEPT_FOR)).exists():
        old.delete()
    is_recent = Q(created_at__gt=now - timedelta(days=1)) | Q(claimed_until__isnull=False)
    selection = recent({})
    has_calls = selection.narrow(Rollup.objects.filter(span=DAY)).exists
    if not ReplayJob.objects.filter(is_recent, kind="advice").exists() and (has_calls() or Advice.objects.exists()):
        queue_job("advice", tenant_id, selection)


def advice_steps(job: ReplayJob) -> Steps[None]:
    yield from refresh(selection_of(job))


def refresh(selection: Selection) -> Steps[None]:
    yield from settled(selection)
    for workspace in selection.workspaces:
        own, based_on, seats = replace(selection, workspaces=[workspace]), revisions(workspace), seats_in(workspace, {})
        ttls = _latest_ttls(own)
        reviews = [
            Review(seat, seat.rules, next((ttls[each] for each in seat.series_ids if each in ttls), None))
            for seat in seats
            if seat.rules
        ]
        yield from run(own, [review.seat for review in reviews])
        prices = stored_prices()
        found = [
            _row(review, proposal, seats, own) | {"based_on": based_on}
            for review in reviews
            for proposal in review.proposals(prices)
        ]
        # Imported history is mostly older than the 30 days that the daily job looks at.
        idle = {seat.target for seat in seats if not seat.calls and seat.latest.last_policy_revision is None}
        _replace_open(workspace, found, idle)
        applied = Advice.objects.filter(workspace=workspace, state="applied", applied_at__gt=timezone.now() - LOOK_BACK)
        for advice in applied:
            yield from _check_result(advice)


def _latest_ttls(selection: Selection) -> dict[int, int]:
    """By series: the TTL of most of its last day's writes. One that only read has 0."""
    days = replace(selection, start=selection.start - selection.start % (DAY * SECOND)).narrow(
        Rollup.objects.filter(span=DAY)
    )
    rows = days.exclude(cache_read=0, cache_write=0).values_list("series", "write_ttl", "time", "cache_write")
    latest: dict[int, tuple[bool, int, int, int]] = {}
    for series_id, ttl, time, written in rows.iterator():
        latest[series_id] = max(latest.get(series_id, (False, 0, 0, 0)), (written > 0, time, written, ttl))
    return {series_id: facts[-1] for series_id, facts in latest.items()}


def _row(review: Review, proposal: Proposal, seats: list[SeatReplay], selection: Selection) -> dict[str, Any]:
    seat, change = review.seat, proposal.change
    if change.settings and proposal.kind != "missing_consent":
        if obstacle := _obstacle(review, change, seats):
            change.summary += f" {obstacle}"
        else:
            change.path = ".".join(place_of(seat.target).keys)
    evidence = Evidence(
        proposal.summary,
        proposal.picture,
        proposal.bars,
        seat.calls,
        {name: seat.evidence[name] for name in ("hashes", "counts")},
        max(bill.verdicts["unjudged"] for name, (_, bill) in seat.trials.items() if name.startswith("ttl")),
        sum(seat.actual.tokens()),
        plain_decimal(review.cost),
        from_micros(selection.start),
        from_micros(selection.end) if selection.end < END_OF_TIME else timezone.now(),
    )
    return seat.target._asdict() | {
        "kind": proposal.kind,
        "saving_usd": plain_decimal(proposal.saving),
        # Wider sharing needs a confirmation of its own.
        "actionable": change.path is not None and not change.share_instructions,
        "change": msgspec.to_builtins(change),
        "evidence": msgspec.to_builtins(evidence),
        "old_settings": review.settings,
    }


def _obstacle(review: Review, change: Change, seats: list[SeatReplay]) -> str | None:
    """Why an edit of the policy cannot do it."""
    seat, place = review.seat, place_of(review.seat.target)
    if not review.is_governed:
        where = _WHERE_IN_OTHER_TOOLS.get(seat.target.provider, "cache options")
        return f"No policy decides for these calls, so change it in {seat.target.agent or 'that tool'}: its {where}."
    listed = [
        each.get("agents", {}).get(place.agent, {}).get("seats")
        for each in (seat.bundle.tenant_policy, seat.bundle.workspace_policy)
    ]
    has_siblings = any(listed) or any(other.target.agent == place.agent and other.target.seat for other in seats)
    if place.agent is None or (place.seat is None and has_siblings):
        return "These calls name no agent or no seat, so an entry for them would reach others too."
    document = edited(seat.bundle.workspace_policy, place, change.settings)
    decision = seat.decision(msgspec.structs.replace(seat.bundle, workspace_policy=document))
    if any(effect_of(decision)[name] != value for name, value in change.settings.items()):
        return f"The policy stands in the way: {decision.explanation}"
    return None


def _replace_open(workspace: Workspace, found: list[dict[str, Any]], kept: set[PolicyTarget]) -> None:
    """An item that still holds keeps its id."""
    with audited_change(Actor(workspace.tenant_id, "job:advice")):
        if not Workspace.objects.filter(id=workspace.id).exists():
            return
        open_items = Advice.objects.filter(workspace=workspace, state="open")
        known = {row[1:]: row[0] for row in open_items.values_list("id", *_IDENTITY)}
        for fields in found:
            if row_id := known.pop(tuple(fields[name] for name in _IDENTITY), None):
                open_items.filter(id=row_id).update(**fields)
            else:
                Advice.objects.create(tenant_id=workspace.tenant_id, workspace=workspace, **fields)
        open_items.filter(id__in=[row_id for key, row_id in known.items() if key[1:] not in kept]).delete()


def _check_result(advice: Advice) -> Steps[None]:
    assert advice.applied_at is not None
    labels = {name: value for name in ("agent", "seat", "provider") if (value := getattr(advice, name))}
    seats = [
        seat
        for seat in seats_in(advice.workspace, labels)
        if (seat.target.agent, seat.target.seat) == (advice.agent, advice.seat)
        and seat.capability == seat.bundle.catalog.find(advice.provider, advice.model)
    ]
    was_on = advice.old_settings["mode"] not in SWITCHED_OFF
    old = advice.old_settings | ({"mode": "automatic"} if was_on else {})
    old |= {"share_instructions": False} if advice.kind == "share_instructions" else {}
    for seat in seats:
        seat.from_revision = advice.revision
        seat.try_out("old", Scenario(**old))
    yield from run(Selection([advice.workspace], labels, to_micros(advice.applied_at)), seats)
    result = compare(seats, "old", None)
    if result.saving_usd is not None:
        tokens = sum(sum(seat.actual.tokens()) for seat in seats)
        predicted = round(Decimal(advice.saving_usd) * tokens / advice.evidence["input_tokens"], 6)
        realised = Realised(result.calls, result.saving_usd, plain_decimal(predicted))
        Advice.objects.filter(id=advice.id).update(realised=msgspec.to_builtins(realised))
