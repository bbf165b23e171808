"""Why a change that advice suggests cannot be made by editing the workspace's policy."""

import msgspec

from diagnostics.advice.entries import listed_seats, place_of
from diagnostics.advice.items import Change
from diagnostics.advice.own_settings import where_to_change
from diagnostics.advice.review import Review
from diagnostics.replay.prediction import effective_settings
from diagnostics.replay.seats import SeatReplay
from holacache_client.rules.durations import spell_duration
from tenants.policy.edits import with_settings_alone

SETS_ITS_OWN_TTL = (
    "The agent sets this TTL itself, so the policy's has no effect. Change it in the agent's own cache markers or"
    " llm.yaml, or let the policy override its markers with caller_markers: replace."
)


def obstacle_to(change: Change, review: Review, workspace_seats: list[SeatReplay]) -> str | None:
    """A sentence that says what stands in the way, or None if an edit of the policy can make the change."""
    seat = review.seat
    own_setting = where_to_change(change, seat.target, seat.capability.marker if seat.capability else None)
    if change.max_retention_seconds:
        period = spell_duration(change.max_retention_seconds)
        needed = f"First get a consent that lets {seat.target.provider} keep prompts for {period}."
        if review.is_governed:
            return f"{needed} The change can then be applied here."
        return f"{needed} No policy decides for these calls, so {own_setting}"
    if not review.is_governed:
        return f"No policy decides for these calls, so {own_setting}"
    if seat.is_claude_code and change.ttl_seconds not in review.consented_ttls:
        # To turn the policy on with no consent would stop it from caching at all.
        return f"With no consent the policy cannot set a TTL, so {own_setting}"

    if change.ttl_seconds and review.callers_ttl not in (None, change.ttl_seconds):
        return SETS_ITS_OWN_TTL

    if change.needs_opt_in and change.settings == {"keep_alive_seconds": review.asked_horizon}:
        return "The policy allows it already."

    place = place_of(seat.target)
    if place.agent is None or (place.seat is None and _agent_has_seats(seat, workspace_seats)):
        return "These calls name no agent or no seat, so an entry for them would reach others too."

    document = with_settings_alone(seat.bundle.workspace_policy, place, change.settings)
    decision = seat.decision(msgspec.structs.replace(seat.bundle, workspace_policy=document))
    effective = effective_settings(decision)
    is_overruled = any(effective[name] != value for name, value in change.settings.items())
    if is_overruled or (seat.is_claude_code and not decision.emit_markers):
        return f"The policy stands in the way: {decision.explanation}"
    return None


def _agent_has_seats(seat: SeatReplay, workspace_seats: list[SeatReplay]) -> bool:
    """Whether a policy or a call names any seat of the same agent."""
    agent = seat.target.agent
    if listed_seats(seat.bundle.tenant_policy, agent) or listed_seats(seat.bundle.workspace_policy, agent):
        return True
    return any(other.target.agent == agent and other.target.seat for other in workspace_seats)
