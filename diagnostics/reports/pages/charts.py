"""The overview's headline figures, and the chart for which they are the tabs."""

from bisect import bisect_right
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.utils import timezone

from diagnostics.reports.figures import Figures
from diagnostics.reports.pages.cells import cost
from diagnostics.reports.releases import new_releases
from diagnostics.reports.summary import Period, local_days, timeseries
from diagnostics.storage.calls import from_micros, to_micros
from diagnostics.storage.models.rollups import DAY, HOUR
from diagnostics.storage.selection import Selection
from tenants.web import formats, tables
from tenants.web.tables import Cell, Table

_HOUR = timedelta(hours=1)
_DAY = timedelta(days=1)
# A choice: a longer range has a point for each day, not for each hour.
_LONGEST_BY_HOUR = timedelta(days=2)
# Local days are summed from hourly rollups. A choice: a longer range reads the daily ones, and so has UTC days.
_LONGEST_IN_LOCAL_DAYS = timedelta(days=100)
# A choice that bounds the page's size. It is about 11 years of days, and the latest are kept.
_MOST_POINTS = 4000
# A choice: how many of one point's releases the chart names. The table names them all.
_MOST_RELEASES_NAMED = 2


class Metric(NamedTuple):
    """A figure that has a headline, and that the chart can plot."""

    label: str
    read: Callable[[Figures], Any]
    is_money: bool = False
    more_is_better: bool = False

    def cell(self, figures: Figures) -> Cell:
        if self is METRICS["spend"]:
            return cost(figures)
        if self.is_money:
            return tables.money(self.read(figures))
        return tables.share(self.read(figures))


# The cached share leads. A call that reads any of its prompt is a hit, so the hit rate can stay high while cost soars.
METRICS = {
    "cached": Metric("Cached share", lambda figures: figures.cached_token_share, more_is_better=True),
    "spend": Metric("Total cost", lambda figures: figures.cost_usd, is_money=True),
    "cost": Metric("Input cost", lambda figures: figures.input_cost_usd, is_money=True),
    "savings": Metric("Net savings (est.)", lambda figures: figures.savings_usd, is_money=True, more_is_better=True),
    "hit": Metric("Hit rate", lambda figures: figures.rates.hit, more_is_better=True),
    "miss": Metric("Miss rate", lambda figures: figures.rates.miss),
    "bypass": Metric("Bypass rate", lambda figures: figures.rates.bypass),
}


class Change(NamedTuple):
    """How a metric moved since the period before. Only `text` is set if it did not move, or is not known."""

    text: str
    direction: str = ""
    arrow: str = ""
    tone: str = ""


_NOT_KNOWN = Change("no earlier figure")


def change_in(metric: Metric, current: Figures, previous: Figures | None) -> Change:
    if previous is None:
        return _NOT_KNOWN
    value = metric.read(current)
    earlier = metric.read(previous)
    if value is None or earlier is None:
        return _NOT_KNOWN

    difference = float(value) - float(earlier)
    size = _size_of_change(metric, abs(difference), float(earlier))
    rounds_to_zero = size in ("0.0 pts", "0.0%")
    if difference == 0 or rounds_to_zero:
        return Change("no change")
    has_risen = difference > 0
    tone = "good" if has_risen == metric.more_is_better else "bad"
    if has_risen:
        return Change(size, "up", "▲", tone)
    return Change(size, "down", "▼", tone)


def _size_of_change(metric: Metric, difference: float, earlier: float) -> str:
    if not metric.is_money:
        return f"{difference * 100:.1f} pts"
    if earlier > 0:
        return f"{difference / earlier:.1%}"
    # A percentage of nothing, or of a loss, would mislead.
    return formats.dollars(str(difference))


class _Point(NamedTuple):
    """An hour or a day on the chart."""

    start: datetime
    label: str
    # The short label on the axis.
    tick: str
    # None if it had no calls.
    figures: Period | None
    # Those that made their first calls in it.
    releases: list[str]


def over_time(selection: Selection, metric: Metric) -> tuple[dict[str, Any], Table]:
    """The chart's data, and the same as a table."""
    now = timezone.now()
    start, end = _charted_range(selection, now)
    if end - start <= _LONGEST_BY_HOUR:
        step = _HOUR
        periods = timeseries(selection, "hour")
        first = start.replace(minute=0)
    else:
        step = _DAY
        periods, first = _days(selection, start, end)

    points = _points(periods, first, end, step)
    _add_releases(points, new_releases(selection, DAY if end - start > _LONGEST_IN_LOCAL_DAYS else HOUR))
    chart = {
        "label": metric.label,
        "isMoney": metric.is_money,
        "labels": [point.label for point in points],
        "ticks": [point.tick for point in points],
        "values": [_plotted_value(metric, point) for point in points],
        "releases": [_in_brief(point.releases) for point in points],
        "hasReleases": any(point.releases for point in points),
        "endsUnfinished": bool(points) and points[-1].start + step > now,
    }
    return chart, _as_table(points)


def _charted_range(selection: Selection, now: datetime) -> tuple[datetime, datetime]:
    """The first and last instants to chart. A selection with no start is cut to the days that have calls."""
    start = from_micros(selection.start)
    end = from_micros(min(selection.end - 1, to_micros(now)))
    if selection.start:
        return start, end
    days = timeseries(selection, "day")
    if not days:
        return start, end
    start = days[0].start
    last_hour = days[-1].start + _DAY - _HOUR
    end = min(end, last_hour)
    return start, max(end, start)


def _days(selection: Selection, start: datetime, end: datetime) -> tuple[list[Period], datetime]:
    """The days that have calls, and where the chart's first day starts."""
    if end - start > _LONGEST_IN_LOCAL_DAYS:
        days = timeseries(selection, "day")
        if days:
            return days, days[0].start
        return days, start.replace(minute=0)

    zone = timezone.get_current_timezone()
    days = local_days(selection, zone)
    if days and not selection.start:
        return days, days[0].start
    # A month starts at midnight in UTC, which may be in the middle of a local day.
    return days, start.astimezone(zone).replace(hour=0, minute=0, fold=0)


def _points(periods: list[Period], first: datetime, end: datetime, step: timedelta) -> list[_Point]:
    """A point for each step from `first` to `end`, whether or not it had calls."""
    periods_by_start = {period.start: period for period in periods}
    step_count = (end.astimezone(first.tzinfo) - first) // step + 1
    points = []
    for index in range(step_count)[-_MOST_POINTS:]:
        # Adding days to a local time keeps it at midnight when the clocks change.
        start = first + step * index
        if step == _HOUR:
            label = formats.moment(start)
            tick = f"{timezone.localtime(start):%H:%M}"
        else:
            tick = f"{start.day} {start:%b}"
            label = f"{tick} {start:%Y}"
        points.append(_Point(start, label, tick, periods_by_start.get(start), releases=[]))
    return points


def _add_releases(points: list[_Point], first_times: dict[str, datetime]) -> None:
    starts = [point.start for point in points]
    for release, time in first_times.items():
        # As for its calls, an hour counts in the day in which its middle falls.
        index = bisect_right(starts, time + _HOUR / 2) - 1
        if index >= 0:
            points[index].releases.append(release)


def _in_brief(releases: list[str]) -> str:
    """Such as "2.1, 2.2 and 5 more"."""
    names = ", ".join(releases[:_MOST_RELEASES_NAMED])
    if others := releases[_MOST_RELEASES_NAMED:]:
        return f"{names} and {len(others)} more"
    return names


def _plotted_value(metric: Metric, point: _Point) -> float | None:
    """None leaves a gap in the chart. With no calls, an amount of money is zero, but there is no rate."""
    if point.figures is None:
        return 0.0 if metric.is_money else None
    value = metric.read(point.figures)
    if value is None:
        return None
    return float(value)


def _as_table(points: list[_Point]) -> Table:
    metric_labels = [metric.label for metric in METRICS.values()]
    headings = ["Start", "Calls", *metric_labels]
    has_releases = any(point.releases for point in points)
    if has_releases:
        headings.append("New releases")
    table = Table("Over time", headings, hidden_on_phone=(1, 4, 5, 6, 7, 8))
    for point in points:
        if point.figures is None:
            continue
        cells = [metric.cell(point.figures) for metric in METRICS.values()]
        if has_releases:
            cells.append(Cell(", ".join(point.releases)))
        table.add(Cell(point.start.isoformat(), point.label), tables.count(point.figures.calls), *cells)
    return table
