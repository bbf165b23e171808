"""Finds the autopilot's own changes that lose money."""

from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

import msgspec

from diagnostics.advice.entries import place_of
from diagnostics.advice.items import Realised, with_real_states
from diagnostics.advice.models import Advice
from diagnostics.advice.realised import is_about, old_scenario
from diagnostics.advice.review import FEWEST_CALLS
from diagnostics.autopilot.periods import days_ago
from diagnostics.autopilot.record import all_steps
from diagnostics.replay.comparison import Steps, compare
from diagnostics.replay.engine import run
from diagnostics.replay.seats import SeatReplay
from diagnostics.storage.selection import Selection
from tenants.policy.edits import Place
from tenants.web.formats import counted, dollars
from tenants.workspaces.models import Workspace

# Choices. A change is judged on the shortest of these periods that has enough calls. Three days outlast a weekend.
_RECENT_DAYS = (3, 7, 30)
# A choice: a loss of a cent or less is none.
_SMALLEST_LOSS = Decimal("0.01")


class OwnChange(NamedTuple):
    """The latest of the autopilot's changes to an entry that is still in force."""

    advice: Advice
    seat: SeatReplay
    # The revision of the entry's last step, which may have undone a later change.
    last_revision: int


class Loss(NamedTuple):
    change: OwnChange
    reason: str


def own_changes(workspace: Workspace, seats: list[SeatReplay]) -> list[OwnChange]:
    steps = list(all_steps().filter(workspace=workspace).select_related("advice__workspace").order_by("id"))
    last_revisions = {place_of(step.advice.target): step.revision for step in steps}
    in_force: dict[Place, Advice] = {}
    for advice in with_real_states(step.advice for step in steps if step.action == "applied"):
        if advice.state == "applied":
            in_force[place_of(advice.target)] = advice
    return [
        OwnChange(advice, seat, last_revisions[place])
        for place, advice in in_force.items()
        for seat in seats
        if is_about(advice, seat)
    ]


def find_losses(workspace: Workspace, changes: Iterable[OwnChange]) -> Steps[list[Loss]]:
    """The changes that have lost money in all, or on their recent calls, whatever they gained before."""
    losses = []
    unjudged = []
    for change in changes:
        if reason := _loss_in_all(change):
            losses.append(Loss(change, reason))
        else:
            unjudged.append(change)

    for days in _RECENT_DAYS:
        replays = [_replay_under_old_settings(change) for change in unjudged]
        yield from run(Selection([workspace], start=days_ago(days)), replays, apart=True)
        too_quiet = []
        for change, replay in zip(unjudged, replays, strict=True):
            result = compare([replay], before="old", after=None)
            if result.calls < FEWEST_CALLS:
                too_quiet.append(change)
            elif reason := _describe_loss(change, result.saving_usd, result.calls, f"in the last {days} days"):
                losses.append(Loss(change, reason))
        unjudged = too_quiet
    return losses


def _loss_in_all(change: OwnChange) -> str | None:
    """By the realised saving, which the refresh of advice has just measured."""
    advice = change.advice
    includes_later_change = advice.revision != change.last_revision
    if advice.realised is None or includes_later_change or _has_opted_out(change):
        return None
    realised = msgspec.convert(advice.realised, Realised)
    if realised.calls < FEWEST_CALLS:
        return None
    return _describe_loss(change, realised.saving_usd, realised.calls, "since it was made")


def _replay_under_old_settings(change: OwnChange) -> SeatReplay:
    replay = change.seat.without_trials()
    replay.from_revision = change.last_revision
    scenario = old_scenario(change.advice)._replace(consent_limits=replay.consent_limits())
    if _has_opted_out(change):
        scenario = scenario._replace(keep_alive_seconds=0)
    replay.add_trial("old", scenario)
    return replay


def _has_opted_out(change: OwnChange) -> bool:
    """Whether the earlier settings counted on keep-alives that the agent would no longer send."""
    return bool(old_scenario(change.advice).keep_alive_seconds) and not change.seat.can_keep_alive


def _describe_loss(change: OwnChange, saving_usd: str | None, calls: int, period: str) -> str | None:
    """None if this saving is no loss."""
    if saving_usd is None:
        return None
    loss = -Decimal(saving_usd)
    if loss <= _SMALLEST_LOSS:
        return None
    return (
        f"On {counted(calls, 'call')} {period}, the change cost {dollars(loss)} more than the settings before it."
        f" It was: {change.advice.change['summary']}"
    )
