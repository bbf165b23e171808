"""The overview's headline figures, and the chart for which they are the tabs."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.utils import timezone

from diagnostics.reports.figures import Figures
from diagnostics.reports.summary import Period, local_days, timeseries
from diagnostics.storage.calls import from_micros, to_micros
from diagnostics.storage.selection import Selection
from tenants.web import formats, tables
from tenants.web.tables import Table

_LONGEST_BY_HOUR, _LONGEST_IN_LOCAL_DAYS = timedelta(days=2), timedelta(days=100)
_MOST_POINTS = 4000


class Metric(NamedTuple):
    label: str
    read: Callable[[Figures], Any]
    is_money: bool
    more_is_better: bool


METRICS = {
    "savings": Metric("Net savings (est.)", lambda figures: figures.savings_usd, True, True),
    "cost": Metric("Input cost", lambda figures: figures.input_cost_usd, True, False),
    "cached": Metric("Cached share", lambda figures: figures.cached_token_share, False, True),
    "hit": Metric("Hit rate", lambda figures: figures.rates.hit, False, True),
    "miss": Metric("Miss rate", lambda figures: figures.rates.miss, False, False),
    "bypass": Metric("Bypass rate", lambda figures: figures.rates.bypass, False, False),
}


def headline(metric: Metric, now: Figures, before: Figures | None) -> dict[str, Any]:
    value, earlier = metric.read(now), metric.read(before) if before else None
    shown = {
        "label": metric.label,
        "exact": value,
        "text": (formats.dollars if metric.is_money else formats.percent)(value),
    }
    if value is None or earlier is None:
        return shown
    change = float(value) - float(earlier)
    if not metric.is_money:
        size = f"{abs(change) * 100:.1f} pts"
    else:
        # A percentage of nothing, or of a loss, would mislead.
        size = f"{abs(change) / float(earlier):.1%}" if float(earlier) > 0 else formats.dollars(str(abs(change)))
    if change == 0 or size in ("0.0 pts", "0.0%"):
        return shown | {"change": "no change"}
    tone = "good" if (change > 0) == metric.more_is_better else "bad"
    return shown | {"change": size, "direction": "up" if change > 0 else "down", "tone": tone}


def over_time(selection: Selection, metric: Metric) -> tuple[dict[str, Any], Table]:
    """The chart's data, and the same as a table."""
    now, zone = timezone.now(), timezone.get_current_timezone()
    start, end = from_micros(selection.start), from_micros(min(selection.end - 1, to_micros(now)))
    if not selection.start and (days := timeseries(selection, "day")):
        start = days[0].start
        end = max(min(end, days[-1].start + timedelta(hours=23)), start)
    step = timedelta(hours=1) if end - start <= _LONGEST_BY_HOUR else timedelta(days=1)
    if step.days == 0 or end - start > _LONGEST_IN_LOCAL_DAYS:
        periods = timeseries(selection, "day" if step.days else "hour")
        first = periods[0].start if periods and step.days else start.replace(minute=0)
    else:
        periods = local_days(selection, zone)
        first = periods[0].start if periods and not selection.start else start.astimezone(zone)
    by_start: dict[datetime, Period] = {period.start: period for period in periods}
    # Adding days to a local time keeps it at midnight when the clocks change.
    starts = [first + step * index for index in range((end.astimezone(first.tzinfo) - first) // step + 1)][
        -_MOST_POINTS:
    ]
    labels = [formats.moment(each) if step.days == 0 else f"{each.day} {each:%b %Y}" for each in starts]

    def value(start: datetime) -> float | None:
        known = metric.read(by_start[start]) if start in by_start else (0 if metric.is_money else None)
        return None if known is None else float(known)

    table = Table("Over time", ["Start", "Calls", *(each.label for each in METRICS.values())], minor=(3, 5, 6, 7))
    for label, start in zip(labels, starts, strict=True):
        if period := by_start.get(start):
            cells = [(tables.money if each.is_money else tables.share)(each.read(period)) for each in METRICS.values()]
            table.add(tables.Cell(start.isoformat(), label), tables.count(period.calls), *cells)
    data = {
        "label": metric.label,
        "isMoney": metric.is_money,
        "labels": labels,
        "ticks": [label.rpartition(" ")[0 if step.days else 2] for label in labels],
        "values": list(map(value, starts)),
        "endsUnfinished": bool(starts) and starts[-1] + step > now,
    }
    return data, table
