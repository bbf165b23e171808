"""Finds the changes to apply: chosen by the advice for earlier days, and checked by a replay of the later ones."""

from collections import defaultdict
from collections.abc import Collection
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from diagnostics.advice.items import Change, Evidence, settings_of
from diagnostics.advice.models import Advice
from diagnostics.advice.refresh import advice_from, reviews_of
from diagnostics.advice.review import BASELINE, Review, is_worth_advice
from diagnostics.autopilot.periods import FEWEST_HELD_OUT_CALLS, Split, days_ago, seats_by_split
from diagnostics.replay.comparison import Steps, compare
from diagnostics.replay.engine import run
from diagnostics.replay.seats import SeatReplay
from diagnostics.storage.selection import Selection
from holacache_client.rules.settings import SETTINGS
from tenants.web.formats import counted, dollars
from tenants.workspaces.models import Workspace

_CHANGED = "changed"


class Gain(NamedTuple):
    # It is stored only if it is applied.
    advice: Advice
    seat: SeatReplay
    reason: str


def find_gains(
    workspace: Workspace, seats: list[SeatReplay], workspace_seats: list[SeatReplay], settings: Collection[str]
) -> Steps[list[Gain]]:
    """For each of `seats`, the best change of these settings, if it holds on the latest days. The largest is first."""
    gains: list[Gain] = []
    by_split = yield from seats_by_split(workspace, seats)
    for split, split_seats in by_split.items():
        held_out = Selection([workspace], start=days_ago(split.held_out_days))
        earlier = Selection([workspace], start=days_ago(split.days), end=held_out.start)
        reviews = yield from reviews_of(earlier, [seat.without_trials() for seat in split_seats])
        choices = yield from _choose(reviews, earlier, workspace_seats, settings)
        gains += yield from _confirm(choices, held_out, split)
    return sorted(gains, key=lambda gain: Decimal(gain.advice.saving_usd), reverse=True)


def _choose(
    reviews: list[Review], earlier: Selection, workspace_seats: list[SeatReplay], settings: Collection[str]
) -> Steps[dict[Review, Advice]]:
    """Each seat's best change. Advice gives only the best of a kind, so it is also asked about each setting alone."""
    policy_locks = {review: review.locked_settings for review in reviews}
    candidates = defaultdict(list)
    for free in sorted({tuple(settings), *((name,) for name in settings)}):
        for review in reviews:
            review.locked_settings = [*policy_locks[review], *(name for name in SETTINGS if name not in free)]
        for review, fields in (yield from advice_from(reviews, earlier, workspace_seats)):
            workspace = earlier.workspaces[0]
            advice = Advice(tenant_id=workspace.tenant_id, workspace=workspace, **fields)
            if advice.actionable and set(settings_of(advice)) <= set(free) and not _risks_the_ttl(advice, review):
                candidates[review].append(advice)
    return {review: max(options, key=_preference) for review, options in candidates.items()}


def _needs_opt_in(advice: Advice) -> bool:
    return msgspec.convert(advice.change, Change).needs_opt_in


def _risks_the_ttl(advice: Advice, review: Review) -> bool:
    """Whether it changes the TTL for the sake of renewals that the agent would not send."""
    return _needs_opt_in(advice) and settings_of(advice).get("ttl_seconds", review.ttl) != review.ttl


def _preference(advice: Advice) -> tuple[bool, Decimal]:
    """A saving that the agent gets as it is comes before one for which it must first opt in."""
    return not _needs_opt_in(advice), Decimal(advice.saving_usd)


def _confirm(choices: dict[Review, Advice], held_out: Selection, split: Split) -> Steps[list[Gain]]:
    replays = {}
    for review, advice in choices.items():
        present = review.seat.trials[BASELINE].scenario
        replay = replays[review] = review.seat.without_trials()
        replay.add_trial(BASELINE, present)
        replay.add_trial(_CHANGED, present._replace(**_settings_after(advice, review)))
    yield from run(held_out, list(replays.values()), apart=True)

    gains = []
    for review, replay in replays.items():
        if saving := _held_out_saving(replay):
            advice = choices[review]
            gains.append(Gain(advice, review.seat, _reason(advice, split, saving, replay.calls)))
    return gains


def _settings_after(advice: Advice, review: Review) -> dict[str, Any]:
    """Another TTL can bring the policy's keep-alive within consent, or put it beyond."""
    settings = settings_of(advice)
    return {"keep_alive_seconds": review.horizon_at(settings.get("ttl_seconds", review.ttl))} | settings


def _held_out_saving(replay: SeatReplay) -> Decimal | None:
    """None unless the change clearly beats both what the calls really cost and the present policy."""
    if replay.evidence.total() < FEWEST_HELD_OUT_CALLS:
        return None
    savings = []
    for rival in (None, BASELINE):
        result = compare([replay], before=rival, after=_CHANGED)
        if result.saving_usd is None or result.actual.input_cost_usd is None:
            return None
        saving = Decimal(result.saving_usd)
        if not is_worth_advice(saving, Decimal(result.actual.input_cost_usd)):
            return None
        savings.append(saving)
    return min(savings)


def _reason(advice: Advice, split: Split, held_out_saving: Decimal, held_out_calls: int) -> str:
    change = msgspec.convert(advice.change, Change)
    evidence = msgspec.convert(advice.evidence, Evidence)
    return (
        f"{evidence.summary} {change.summary} That would have saved {dollars(advice.saving_usd)} of"
        f" {dollars(evidence.input_cost_usd)} in the {split.choosing_days} days that it was chosen by, and"
        f" {dollars(held_out_saving)} on {counted(held_out_calls, 'call')} in the {split.held_out_days} days since."
    )
