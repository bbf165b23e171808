"""Turns the costs of a seat's trials into advice: what to change, and the words and bars that explain why."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from diagnostics.advice.items import Bar, Change, Kind
from diagnostics.advice.keep_alives import Plan, best_plan, change_for, evidence_for
from diagnostics.advice.obstacles import SETS_ITS_OWN_TTL
from diagnostics.advice.review import ACTUAL, BASELINE, STABILITY_FIXES, Review, TrialCosts, ttl_trial
from holacache_client.rules.durations import spell_duration
from holacache_client.rules.keep_alive import lifetime, retention_with_renewals

_CACHING_LESS = ("shorter_ttl", "turn_off")
_PAUSES_CAPTION = "Calls by the pause before them"


class Proposal(NamedTuple):
    """A piece of advice that is not stored yet."""

    kind: Kind
    saving: Decimal
    change: Change
    # The evidence: a sentence, and a bar chart with its caption.
    summary: str
    caption: str
    bars: list[Bar]
    # Whether its saving is that with a consent which has yet to be given.
    assumes_consent: bool = False


def proposals_for(review: Review, costs: TrialCosts) -> list[Proposal]:
    """Every change that would clearly have saved money. They are alternatives, so their savings do not add up."""
    # A seat has one item of each kind. A consent for keep-alives is asked for only if it beats one for a TTL.
    by_kind = {each.kind: each for each in (*_ttl_proposals(review, costs), *_keep_alive_proposals(review, costs))}
    proposals = [
        *by_kind.values(),
        *_turn_off_proposals(review, costs),
        *_sharing_proposals(review, costs),
        *_code_proposals(review, costs),
    ]
    # To cache less would only make a broken prefix cheaper, and would be wrong once it is mended.
    mending_saves = max((each.saving for each in proposals if each.kind in STABILITY_FIXES), default=0)
    return [each for each in proposals if each.kind not in _CACHING_LESS or each.saving > mending_saves]


def _ttl_proposals(review: Review, costs: TrialCosts) -> Iterator[Proposal]:
    """Caching with the best TTL that is allowed now, and a consent if a better TTL needs one."""
    is_locked_off = review.is_off and "mode" in review.locked_settings
    if is_locked_off or not review.behaviour.takes_markers:
        return
    ttls = _possible_ttls(review)
    allowed_ttls = {ttl for ttl in ttls if _is_allowed(review, ttl)}

    best_allowed = _best_ttl(review, costs, allowed_ttls)
    if best_allowed and _changes_settings(review, best_allowed):
        yield _use_ttl(review, costs, best_allowed)
    best = _best_ttl(review, costs, ttls)
    if best and best not in allowed_ttls:
        if _caches_anyway(review):
            # Its users can change its TTL by themselves, so they learn what that is worth, consent or not.
            yield _use_ttl_after_consent(review, costs, best)
        yield _give_consent(review, costs, best)


def _keep_alive_proposals(review: Review, costs: TrialCosts) -> Iterator[Proposal]:
    """The best TTL and horizon that are allowed now, and a consent if better ones need it."""
    if review.ttl not in review.consented_ttls:
        return
    ttls = {review.ttl} if review.callers_ttl else _possible_ttls(review)
    allowed_ttls = ttls & review.consented_ttls
    rivals = [ttl_trial(ttl) for ttl in allowed_ttls]
    allowed = best_plan(review, costs, allowed_ttls, assume_consent=False)
    if allowed and _beats_all(costs, allowed, rivals):
        yield _keep_alive(review, costs, allowed)

    rivals = [ttl_trial(ttl) for ttl in ttls]
    if allowed:
        rivals.append(allowed.trial)
    best = best_plan(review, costs, ttls, assume_consent=True)
    if best and review.seat.capability and _beats_all(costs, best, rivals):
        proposal = _keep_alive(review, costs, best)
        retention = retention_with_renewals(review.seat.capability.retention(best.ttl), best.horizon)
        yield _asking_for_consent(review, _after_consent(proposal, retention), then_change=True)


def _beats_all(costs: TrialCosts, plan: Plan, rivals: list[str]) -> bool:
    """Keep-alives spend money in the background, so they are advised only where no simpler change does as well."""
    return all(costs.saving(plan.trial, over=rival) for rival in rivals if costs.of(rival) is not None)


def _keep_alive(review: Review, costs: TrialCosts, plan: Plan) -> Proposal:
    saving = costs.saving(plan.trial)
    assert saving is not None  # `best_plan` gives only a plan with a saving.
    summary, bars = evidence_for(plan, review)
    return Proposal("keep_alive", saving, change_for(plan, review, costs), summary, _PAUSES_CAPTION, bars)


def _possible_ttls(review: Review) -> set[int]:
    """The TTLs that the seat could have, consent aside."""
    # Turning caching on would leave the TTL of the agent's own markers as it is.
    stays_the_callers = review.is_off and review.callers_ttl is not None
    if not review.behaviour.ttls or stays_the_callers or "ttl_seconds" in review.locked_settings:
        return {review.ttl}
    return review.usable_ttls


def _is_allowed(review: Review, ttl: int) -> bool:
    """Whether the seat may use this TTL with no new consent."""
    if ttl in review.consented_ttls:
        return True
    # A tool that caches outside the policy needs no consent to keep prompts for no longer than it already does.
    return _caches_anyway(review) and ttl <= review.ttl


def _caches_anyway(review: Review) -> bool:
    return review.is_left_alone and not review.is_off


def _changes_settings(review: Review, ttl: int) -> bool:
    """Whether caching with this TTL differs from the seat's present settings."""
    return review.is_off or ttl != review.ttl


def _best_ttl(review: Review, costs: TrialCosts, ttls: set[int]) -> int | None:
    """Of the TTLs that beat the baseline: the present one, or else the shortest, unless another is clearly cheaper."""
    present_then_shortest = sorted(ttls, key=lambda ttl: (ttl != review.ttl, ttl))
    best = None
    for ttl in present_then_shortest:
        if not costs.saving(ttl_trial(ttl)):
            continue
        if best is None or costs.saving(ttl_trial(ttl), over=ttl_trial(best)):
            best = ttl
    return best


def _use_ttl(review: Review, costs: TrialCosts, ttl: int) -> Proposal:
    saving = costs.saving(ttl_trial(ttl))
    assert saving is not None  # `_best_ttl` gives only a TTL with a saving.
    baseline = review.seat.trials[BASELINE].bill.tokens()
    caches_nothing = not baseline.read and not baseline.written
    if review.is_off or caches_nothing or ttl == review.ttl:
        return _turn_on(review, ttl, saving)
    return _change_ttl(review, ttl, saving)


def _turn_on(review: Review, ttl: int, saving: Decimal) -> Proposal:
    duration = spell_duration(ttl)
    change = Change(f"Turn caching on, with a TTL of {duration}.", mode="automatic")
    if review.behaviour.ttls:
        change.ttl_seconds = ttl
    calls = review.habits.pauses_between(0, ttl)
    summary = f"{calls:,} of {review.seat.evidence.total():,} calls came within {duration} of the one before."
    return Proposal("turn_on", saving, change, summary, _PAUSES_CAPTION, review.habits.pause_bars(0, ttl))


def _change_ttl(review: Review, ttl: int, saving: Decimal) -> Proposal:
    change = Change(f"Use a TTL of {spell_duration(ttl)}, in place of {spell_duration(review.ttl)}.", ttl_seconds=ttl)
    if review.is_governed and review.is_left_alone and ttl in review.consented_ttls:
        # Claude Code's settings state a TTL only where the policy turns caching on.
        change.mode = "automatic"
    shorter, longer = sorted((ttl, review.ttl))
    calls_in_between = review.habits.pauses_in_words(shorter, longer)
    bars = review.habits.pause_bars(shorter, longer)
    if ttl > review.ttl:
        summary = f"{calls_in_between}, and found the cache expired."
        if lifetime(review.ttl, review.horizon) > review.ttl:
            summary = f"{calls_in_between}. The longer TTL bridges those for less than keep-alives do."
        return Proposal("longer_ttl", saving, change, summary, _PAUSES_CAPTION, bars)
    summary = f"Only {calls_in_between}, yet every write paid for the longer TTL."
    if lifetime(ttl, review.horizon_at(ttl)) > ttl:
        summary = f"{calls_in_between}. With the seat's keep-alives, the shorter TTL costs less."
    return Proposal("shorter_ttl", saving, change, summary, _PAUSES_CAPTION, bars)


def _use_ttl_after_consent(review: Review, costs: TrialCosts, ttl: int) -> Proposal:
    """The proposal to use a TTL, with the retention that a consent would have to allow."""
    capability = review.seat.capability
    return _after_consent(_use_ttl(review, costs, ttl), capability.retention(ttl) if capability else None)


def _after_consent(proposal: Proposal, retention: int | None) -> Proposal:
    proposal.change.max_retention_seconds = retention
    return proposal._replace(assumes_consent=True, summary=f"{proposal.summary} No live consent covers that.")


def _give_consent(review: Review, costs: TrialCosts, ttl: int) -> Proposal:
    proposal = _use_ttl_after_consent(review, costs, ttl)
    proposal = _asking_for_consent(review, proposal, then_change=_changes_settings(review, ttl))
    if review.callers_ttl not in (None, ttl):
        proposal.change.summary += f" {SETS_ITS_OWN_TTL}"
    return proposal


def _asking_for_consent(review: Review, proposal: Proposal, then_change: bool) -> Proposal:
    """The proposal, reworded to ask first for the consent that it assumes."""
    change = proposal.change
    period = "any time"
    if change.max_retention_seconds:
        period = spell_duration(change.max_retention_seconds)
    instruction = f"If your organisation agrees, let {review.seat.target.provider} keep prompts for {period}."
    if then_change:
        instruction += f" Then {change.summary[0].lower()}{change.summary[1:]}"
    change.summary = instruction
    return proposal._replace(kind="missing_consent")


def _turn_off_proposals(review: Review, costs: TrialCosts) -> Iterator[Proposal]:
    saving = costs.saving("turn_off")
    if not saving or "mode" in review.locked_settings:
        return
    tokens = review.seat.trials[BASELINE].bill.tokens()
    yield Proposal(
        kind="turn_off",
        saving=saving,
        change=Change("Disable caching.", mode="disabled"),
        summary=f"It wrote {tokens.written:,} tokens at a premium, and read {tokens.read:,}.",
        caption="Cached tokens",
        bars=[Bar("Written", tokens.written, is_the_cause=True), Bar("Read", tokens.read, is_the_cause=False)],
    )


def _sharing_proposals(review: Review, costs: TrialCosts) -> Iterator[Proposal]:
    saving = costs.saving("share_instructions")
    if not saving:
        return
    calls = review.habits.calls_that_could_share
    other_calls = review.seat.evidence.total() - calls
    yield Proposal(
        kind="share_instructions",
        saving=saving,
        change=Change("Let the workspace share tools and instructions.", share_instructions=True),
        summary=f"{calls:,} calls wrote tools and instructions that another session had just cached.",
        caption="Calls",
        bars=[Bar("Wrote them again", calls, is_the_cause=True), Bar("Other calls", other_calls, is_the_cause=False)],
    )


def _code_proposals(review: Review, costs: TrialCosts) -> Iterator[Proposal]:
    """Changes to the agent's code. There are none for a seat that could not cache anyway, for want of a consent."""
    needs_consent = review.is_governed and review.behaviour.takes_markers
    if needs_consent and review.ttl not in review.consented_ttls:
        return
    yield from _stability_proposals(review, costs)
    yield from _padding_proposals(review, costs)


def _stability_proposals(review: Review, costs: TrialCosts) -> Iterator[Proposal]:
    habits = review.habits
    for kind, fix in STABILITY_FIXES.items():
        saving = _saving_of_code_change(review, costs, kind)
        if not saving or not habits.keeps_changing(fix.reason):
            continue
        changes = habits.changes_by_reason[fix.reason]
        yield Proposal(
            kind=kind,
            saving=saving,
            change=_code_change(review, fix.instruction),
            summary=f"Its {fix.reason} changed before {changes:,} of {habits.compared_calls_in_words}.",
            caption="What changed first",
            bars=habits.segment_bars(fix.bar_prefixes),
        )


def _padding_proposals(review: Review, costs: TrialCosts) -> Iterator[Proposal]:
    calls = review.habits.short_calls
    saving = _saving_of_code_change(review, costs, "below_minimum")
    if not calls or not saving:
        return
    average = review.habits.short_prefix_tokens // calls
    minimum = review.behaviour.min_prefix_tokens
    instruction = f"In the agent's code, add {minimum - average:,} tokens of stable content to the prefix."
    yield Proposal(
        kind="below_minimum",
        saving=saving,
        change=_code_change(review, instruction),
        summary=f"{calls:,} calls had a prefix of about {average:,} tokens, and the minimum is {minimum:,}.",
        caption="Tokens",
        bars=[Bar("Its prefix", average, is_the_cause=True), Bar("The minimum", minimum, is_the_cause=False)],
    )


def _saving_of_code_change(review: Review, costs: TrialCosts, trial: str) -> Decimal | None:
    """What the change itself saves. Its trial also turns caching on, and what that alone saves is left out."""
    savings = []
    for other_trial in (ACTUAL, BASELINE, ttl_trial(review.ttl)):
        saving = costs.saving(trial, over=other_trial)
        if saving is None:
            return None
        savings.append(saving)
    return min(savings)


def _code_change(review: Review, instruction: str) -> Change:
    if review.is_off and review.behaviour.takes_markers:
        return Change(f"{instruction} Then turn caching on.")
    return Change(instruction)
