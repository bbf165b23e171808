"""Chooses a seat's keep-alive horizon, with its TTL, and says why."""

from typing import NamedTuple

from diagnostics.advice.horizons import horizons_for
from diagnostics.advice.items import Bar, Change
from diagnostics.advice.review import BASELINE, Review, TrialCosts, horizon_trial
from holacache_client.rules.durations import spell_duration
from holacache_client.rules.keep_alive import lifetime
from tenants.web.formats import dollars


class Plan(NamedTuple):
    ttl: int
    horizon: int

    @property
    def trial(self) -> str:
        return horizon_trial(self.ttl, self.horizon)


def best_plan(review: Review, costs: TrialCosts, ttls: set[int], assume_consent: bool) -> Plan | None:
    """The cheapest of these TTLs with any horizon, if it clearly beats the present settings."""
    limits = None if assume_consent else review.seat.consent_limits()
    savings = {}
    for ttl in sorted(ttls):
        for horizon in sorted({*horizons_for(ttl), review.asked_horizon}):
            plan = Plan(ttl, horizon)
            is_covered = review.behaviour.horizon_in_force(horizon, ttl, limits) == horizon
            if is_covered and (saving := costs.saving(plan.trial)):
                savings[plan] = saving
    if not savings:
        return None
    best = max(savings, key=lambda plan: savings[plan])
    # What the policy already asks for may only lack a consent, or the agent's opting in.
    asked = Plan(review.ttl, review.asked_horizon)
    if asked in savings and not costs.saving(best.trial, over=asked.trial):
        best = asked
    if best.horizon and not _could_renew(review):
        return None
    return best


def _could_renew(review: Review) -> bool:
    seat = review.seat
    if seat.can_keep_alive is not None:
        return seat.can_keep_alive
    if seat.capability and seat.capability.marker == "openai":
        return seat.caller is not None and seat.caller.api == "responses"
    return True


def change_for(plan: Plan, review: Review, costs: TrialCosts) -> Change:
    if plan.horizon:
        summary = f"Keep entries alive for {spell_duration(plan.horizon)} after a session's last call"
    else:
        summary = "Stop keeping entries alive"
    if plan.horizon and review.horizon not in (0, plan.horizon):
        summary += f", in place of {spell_duration(review.horizon)}"
    change = Change(f"{summary}.", keep_alive_seconds=plan.horizon)
    if plan.ttl != review.ttl:
        change.ttl_seconds = plan.ttl
        change.summary += f" Use a TTL of {spell_duration(plan.ttl)}, in place of {spell_duration(review.ttl)}."
    if plan.horizon and not review.seat.can_keep_alive:
        change.needs_opt_in = True
        change.summary += " The agent must first opt in, with Holacache(keep_alive=True)."
        change.summary += _loss_without_opt_in(plan, costs)
    return change


def _loss_without_opt_in(plan: Plan, costs: TrialCosts) -> str:
    """A sentence to append if the new TTL by itself would raise the bill, or else nothing."""
    loss = costs.saving(BASELINE, over=horizon_trial(plan.ttl, 0))
    if not loss:
        return ""
    return f" Until it does, this change raises the bill: these calls would have cost {dollars(loss)} more."


def evidence_for(plan: Plan, review: Review) -> tuple[str, list[Bar]]:
    """A sentence and a histogram of the pauses that the plan bridges, or that it no longer does."""
    new_lifetime = lifetime(plan.ttl, plan.horizon)
    old_lifetime = lifetime(review.ttl, review.horizon)
    if review.horizon and new_lifetime < old_lifetime:
        shorter, longer = new_lifetime, old_lifetime
        sentence = "Only {calls}, yet sessions that had ended were renewed for that long too."
    elif plan.horizon:
        shorter, longer = plan.ttl, new_lifetime
        sentence = "{calls}. The cheapest way to bridge that is by renewals, and one more TTL after the last."
    else:
        shorter, longer = sorted((review.ttl, plan.ttl))
        sentence = "{calls}. The TTL alone bridges those for less than renewals do."
    calls = review.habits.pauses_in_words(shorter, longer)
    return sentence.format(calls=calls), review.habits.pause_bars(shorter, longer)
