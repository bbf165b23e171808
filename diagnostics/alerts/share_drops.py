"""The rule `share_drop`: a seat's cached share has fallen far below its usual level."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from diagnostics.alerts.activity import HOURS_IN_A_DAY, AgentSeat, RecentActivity
from diagnostics.alerts.causes import main_cause
from diagnostics.alerts.conditions import Condition, FiringAlerts, subject_of
from diagnostics.alerts.grouping import GROUP_LABELS
from diagnostics.alerts.models import Alert
from diagnostics.reports.figures import Figures
from diagnostics.storage.models.rollups import HOUR
from holacache.catalog.prices import plain_decimal

# These thresholds are choices, and docs/alerts.md states them.
# The share of a period with fewer calls is not trusted.
_FEWEST_CALLS = 50
# How far below the usual share an alert fires, and how near to it the alert resolves.
# The gap between the two keeps an alert from coming and going.
_FIRES_BELOW = 0.25
_RESOLVES_WITHIN = 0.10
# Near 100%, a few points multiply the cost. So it also fires when the uncached share has tripled, and has grown by at
# least this much. It then resolves once that share has no more than doubled.
_UNCACHED_GROWTH = 3
_SMALLEST_DROP = 0.10
# The usual share is measured from this long ago: the last day, and the week before it.
_USUAL_HOURS = 8 * HOURS_IN_A_DAY

# A choice: an estimate is rounded to a millionth of a dollar.
_DECIMAL_PLACES = 6


class _Period(NamedTuple):
    """A seat's figures for the time since `hours_ago`."""

    hours_ago: int
    figures: Figures


def share_drops(activity: RecentActivity, firing: FiringAlerts) -> Iterator[Condition]:
    """The drops that have fired and not recovered, and then the new ones."""
    workspace = activity.workspace
    for alert in firing.values():
        if alert.kind != "share_drop" or alert.workspace_id != workspace.id or alert.labels == GROUP_LABELS:
            continue
        seat = AgentSeat(alert.labels["agent"], alert.labels["seat"])
        if _is_still_low(activity, seat, alert):
            # It needs no words, since an alert keeps those that it fired with.
            yield Condition("share_drop", workspace, seat.labels, summary="", cause="")

    for seat in activity.figures_by_seat(HOURS_IN_A_DAY):
        if ("share_drop", subject_of(workspace, seat.labels)) in firing:
            continue
        if drop := _new_drop(activity, seat):
            yield drop


def _is_still_low(activity: RecentActivity, seat: AgentSeat, alert: Alert) -> bool:
    # Only calls since it fired can show that it has recovered.
    hours_since_fired = activity.current_hour - int(alert.fired_at.timestamp()) // HOUR
    recent = _recent_period(activity, seat, min(hours_since_fired, HOURS_IN_A_DAY))
    if recent is None:
        # With too few calls to tell, it goes on firing for as long as the seat is in use.
        return seat in activity.figures_by_seat(_USUAL_HOURS)
    share = recent.figures.cached_token_share or 0
    return share < _resolving_threshold(alert.baseline or 0)


def firing_threshold(usual_share: float) -> float:
    """A share below this is a drop."""
    drop_that_triples = (1 - usual_share) * (_UNCACHED_GROWTH - 1)
    return usual_share - min(_FIRES_BELOW, max(drop_that_triples, _SMALLEST_DROP))


def _resolving_threshold(usual_share: float) -> float:
    drop_that_doubles = 1 - usual_share
    return usual_share - min(_RESOLVES_WITHIN, max(drop_that_doubles, _SMALLEST_DROP / 2))


def _new_drop(activity: RecentActivity, seat: AgentSeat) -> Condition | None:
    recent = _recent_period(activity, seat, HOURS_IN_A_DAY)
    if recent is None or recent.figures.cached_token_share is None:
        return None
    share = recent.figures.cached_token_share
    usual = activity.figures_by_seat(_USUAL_HOURS, recent.hours_ago).get(seat)
    if usual is None or usual.calls < _FEWEST_CALLS or not usual.cached_token_share:
        return None
    usual_share = usual.cached_token_share

    threshold = firing_threshold(usual_share)
    if share >= threshold:
        return None
    # A day's share can be low from a drop that is over. The last hour shows that, however few calls it has.
    last_hour = activity.figures_by_seat(1).get(seat)
    if last_hour and (last_hour.cached_token_share or 0) >= threshold:
        return None

    summary = f"The cached share of {seat.name} fell from {usual_share:.0%} to {share:.0%}."
    usual_cost, recent_cost = _relative_cost(usual), _relative_cost(recent.figures)
    if usual_cost and recent_cost and recent_cost > usual_cost:
        summary += f" Its input costs {recent_cost / usual_cost:.1f} times as much."
    return Condition(
        "share_drop",
        activity.workspace,
        seat.labels,
        summary=summary,
        cause=main_cause(recent.figures),
        cost_usd=_lost_savings(usual, recent.figures),
        baseline=usual_share,
    )


def _recent_period(activity: RecentActivity, seat: AgentSeat, most_hours: int) -> _Period | None:
    """The last hour if it has enough calls, so that a busy seat's change shows soon. Or else the last `most_hours`."""
    for hours_ago in (min(most_hours, 1), most_hours):
        figures = activity.figures_by_seat(hours_ago).get(seat)
        if figures and figures.calls >= _FEWEST_CALLS:
            return _Period(hours_ago, figures)
    return None


def _relative_cost(figures: Figures) -> Decimal | None:
    """What the input cost, as a share of what it would have with no caching. More calls or longer ones leave it be."""
    uncached_cost = _uncached_cost(figures)
    if not uncached_cost:
        return None
    return Decimal(figures.input_cost_usd or 0) / uncached_cost


def _uncached_cost(figures: Figures) -> Decimal:
    return Decimal(figures.input_cost_usd or 0) + Decimal(figures.savings_usd or 0)


def _lost_savings(usual: Figures, recent: Figures) -> str | None:
    """What the recent calls would have saved at the usual rate, beyond what they did."""
    usual_relative_cost = _relative_cost(usual)
    recent_cost = Decimal(recent.input_cost_usd or 0)
    if usual_relative_cost is None or not recent_cost:
        return None
    expected_cost = usual_relative_cost * _uncached_cost(recent)
    return plain_decimal(round(recent_cost - expected_cost, _DECIMAL_PLACES))
