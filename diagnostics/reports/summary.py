"""Summaries and time series. They read rollups, and raw events only for the part-hours at a range's ends."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, Any

from django.db.models import Count, F, Sum, Value
from msgspec import UNSET, UnsetType, defstruct

from diagnostics.database import sums_over
from diagnostics.pipeline.lines import RollupKey, RollupTotals, lines_of
from diagnostics.pipeline.reprocessing import awaiting
from diagnostics.pricing.book import stored_prices
from diagnostics.reports.figures import Figures, Tally
from diagnostics.reports.pieces import pieces_of
from diagnostics.storage.calls import COLUMNS, SECOND, Call, from_micros
from diagnostics.storage.models.events import NEW
from diagnostics.storage.models.rollups import DAY, HOUR, SPANS, ReprocessRequest, Rollup
from diagnostics.storage.selection import Selection
from holacache_client.rules.dimensions import (
    DIMENSION_NAMES,
    DIMENSIONS,
    Dimension,
)
from tenants.database import snapshot

GROUP_LABELS = ("workspace", *DIMENSION_NAMES)
INTERVALS = {"hour": HOUR, "day": DAY}
_SERIES = F("series_id")


def _group_field(dimension: Dimension) -> tuple[str, Any, UnsetType]:
    if dimension.is_required:
        return (dimension.name, str | UnsetType, UNSET)
    return (dimension.name, str | UnsetType | None, UNSET)


if TYPE_CHECKING:

    class Group(Figures):
        def __getattr__(self, label: str) -> Any: ...

else:
    # Made from the table of dimensions, which a type checker cannot follow.
    Group = defstruct(
        "Group",
        [("workspace", str | UnsetType, UNSET), *map(_group_field, DIMENSIONS)],
        bases=(Figures,),
        module=__name__,
        namespace={"__doc__": "The figures for one value of the label that was grouped by."},
        kw_only=True,
    )


class Summary(Figures, kw_only=True):
    groups: list[Group] | UnsetType = UNSET


class Period(Figures, kw_only=True):
    start: datetime


def summarise(selection: Selection, group_by: str | None = None) -> Summary:
    if not group_by:
        with snapshot():
            return Summary(**_tallies(selection, Value(0), SPANS)[0].figures(stored_prices()))
    summary, groups = breakdown(selection, [group_by])
    summary.groups = groups[group_by]
    return summary


def breakdown(selection: Selection, labels: Sequence[str]) -> tuple[Summary, dict[str, list[Group]]]:
    """The total, and the groups by each label, from one reading of the rollups."""
    with snapshot():
        tallies, prices = tallies_by_series(selection), stored_prices()
        fields = ["workspace__slug" if label == "workspace" else label for label in labels]
        names = {row[0]: row[1:] for row in selection.series().values_list("id", *fields)}
    groups, merged = {}, {}
    for index, label in enumerate(labels):
        parts: dict[Any, list[Tally]] = defaultdict(list)
        for series_id, tally in tallies.items():
            parts[names[series_id][index]].append(tally)
        merged = {name: Tally.of(each) for name, each in parts.items()}
        found = [Group(**tally.figures(prices), **{label: name}) for name, tally in merged.items()]
        groups[label] = sorted(found, key=lambda group, label=label: (-group.calls, getattr(group, label) or ""))  # type: ignore[misc]
    return Summary(**Tally.of(merged.values()).figures(prices)), groups


def timeseries(selection: Selection, interval: str) -> list[Period]:
    """The UTC hours or days that have calls, oldest first."""
    span = INTERVALS[interval]
    with snapshot():
        start = F("time") / (span * SECOND) * (span * SECOND)
        tallies, prices = _tallies(selection, start, (DAY, HOUR) if span == DAY else (HOUR,)), stored_prices()
    return [Period(**tallies[time].figures(prices), start=from_micros(time)) for time in sorted(tallies)]


def local_days(selection: Selection, zone: tzinfo) -> list[Period]:
    """Like `timeseries`, by the days of a time zone. An hour counts in the day in which its middle falls."""
    hour = HOUR * SECOND
    with snapshot():
        hours, prices = _tallies(selection, F("time") / hour * hour, (HOUR,)), stored_prices()
    days: dict[datetime, list[Tally]] = defaultdict(list)
    for start, tally in hours.items():
        days[from_micros(start + hour // 2).astimezone(zone).replace(hour=0, minute=0, fold=0)].append(tally)
    return [Period(**Tally.of(days[start]).figures(prices), start=start) for start in sorted(days)]


def tallies_by_series(selection: Selection) -> dict[int, Tally]:
    return _tallies(selection, _SERIES, SPANS)


def _tallies(selection: Selection, bucket: Any, spans: tuple[int, ...]) -> dict[Any, Tally]:
    tallies: dict[Any, Tally] = defaultdict(Tally)
    selection = _without_purged_parts(selection)
    by_series = bool(selection.labels) or bucket is _SERIES
    pieces = []
    for span, start, end, sign in pieces_of(selection.start, selection.end, spans):
        piece = replace(selection, start=start, end=end)
        if span is not None:
            rollups = piece.narrow(Rollup.objects.filter(span=span if by_series else -span))
            pieces.append((sign, rollups.annotate(bucket=bucket)))
            continue
        counted = piece.events().exclude(todo=NEW).annotate(bucket=bucket)
        for name, *row in counted.values_list("bucket", *COLUMNS).iterator():
            tallies[name].add(lines_of(Call(*row)))
    width = len(RollupKey._fields) + 1
    for row in sums_over(pieces, ("bucket", *RollupKey._fields), RollupTotals._fields):
        if any(row[width:]):
            tallies[row[0]].lines[row[1:width]].append(row[width:])
    for name, count in pending_calls(selection, bucket).items():
        tallies[name].pending += count
    return tallies


def pending_calls(selection: Selection, bucket: Any) -> Counter[Any]:
    events, pending = selection.events(), Counter[Any]()
    reprocess_requests = ReprocessRequest.objects.filter(workspace__in=selection.workspaces)
    for waiting in (
        events.filter(todo__isnull=False),
        *(awaiting(reprocess_request, events) for reprocess_request in reprocess_requests),
    ):
        pending.update(dict(waiting.annotate(bucket=bucket).values_list("bucket").annotate(Count("seq"))))
    return +pending


def _without_purged_parts(selection: Selection) -> Selection:
    """An end that cuts an hour whose raw events are no longer all there moves out, to take in that hour."""
    hour = HOUR * SECOND

    def is_purged(time: int) -> bool:
        if not time % hour:
            return False
        whole = replace(selection, start=time - time % hour, end=time - time % hour + hour)
        counted = whole.narrow(Rollup.objects.filter(span=HOUR)).aggregate(total=Sum("calls"))["total"]
        return bool(counted) and whole.events().exclude(todo=NEW).count() < counted

    start, end = selection.start, selection.end
    if start >= end:
        return selection
    return replace(
        selection,
        start=start - start % hour if is_purged(start) else start,
        end=end + -end % hour if is_purged(end) else end,
    )
