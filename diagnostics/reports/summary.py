"""Summaries and time series. They read rollups, and raw events only for the part-hours at a range's ends."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, Any

from django.db.models import Count, F, QuerySet, Sum, Value
from msgspec import UNSET, UnsetType, defstruct

from diagnostics.database import sums_over
from diagnostics.pipeline.lines import RollupKey, RollupTotals, lines_of
from diagnostics.pipeline.reprocessing import events_awaiting
from diagnostics.pricing.book import stored_prices
from diagnostics.reports.figures import Figures, Tally
from diagnostics.reports.pieces import pieces_of, round_down, round_up
from diagnostics.storage.calls import COLUMNS, SECOND, Call, from_micros
from diagnostics.storage.models.events import NEW, EventRow
from diagnostics.storage.models.rollups import DAY, HOUR, SPANS, ReprocessRequest, Rollup
from diagnostics.storage.selection import Selection
from holacache_client.rules.dimensions import DIMENSION_NAMES, DIMENSIONS, Dimension
from tenants.database import snapshot

GROUP_LABELS = ("workspace", *DIMENSION_NAMES)
INTERVALS = {"hour": HOUR, "day": DAY}
# Every other label is a column of `Series` by its own name.
_COLUMN_OF_LABEL = {"workspace": "workspace__slug"}
_HOUR_MICROS = HOUR * SECOND
# A bucket is the SQL expression that calls are grouped by.
ONE_BUCKET = Value(0)
_SERIES_BUCKET = F("series_id")


def _group_field(dimension: Dimension) -> tuple[str, Any, UnsetType]:
    """The name, type and default of a dimension's field on `Group`."""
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
    """The figures of the selected calls and, with `group_by`, those for each value of that label."""
    if not group_by:
        with snapshot():
            tally = _tallies(selection, ONE_BUCKET, SPANS)[0]
            return Summary(**tally.figures(stored_prices()))
    breakdown = Breakdown(selection, [group_by])
    groups = breakdown.groups(group_by)
    summary = breakdown.total()
    summary.groups = groups
    return summary


class Breakdown:
    """The selected calls by any of some labels, from one reading of the rollups."""

    def __init__(self, selection: Selection, labels: Sequence[str]) -> None:
        with snapshot():
            self._tallies = tallies_by_series(selection)
            self._prices = stored_prices()
            self._labels = _labels_by_series(selection, labels)
        # Any tallies that add up to the total. Those of a label's groups are summed already, which saves time.
        self._parts = list(self._tallies.values())

    def total(self) -> Summary:
        return Summary(**Tally.of(self._parts).figures(self._prices))

    def groups(self, label: str) -> list[Group]:
        """A group for each value of the label, the one with the most calls first."""
        members: dict[Any, list[Tally]] = defaultdict(list)
        for series_id, tally in self._tallies.items():
            members[self._labels[series_id][label]].append(tally)
        by_value = {value: Tally.of(tallies) for value, tallies in members.items()}
        groups = [Group(**tally.figures(self._prices), **{label: value}) for value, tally in by_value.items()]
        self._parts = list(by_value.values())
        return sorted(groups, key=lambda group: (-group.calls, getattr(group, label) or ""))

    def where(self, is_wanted: Callable[[Mapping[str, Any]], bool]) -> Figures:
        """The figures of the series whose labels pass a test."""
        tallies = [tally for series_id, tally in self._tallies.items() if is_wanted(self._labels[series_id])]
        return Figures(**Tally.of(tallies).figures(self._prices))


def _labels_by_series(selection: Selection, labels: Sequence[str]) -> dict[int, dict[str, str | None]]:
    columns = [_COLUMN_OF_LABEL.get(label, label) for label in labels]
    rows = selection.series().values_list("id", *columns)
    return {series_id: dict(zip(labels, values, strict=True)) for series_id, *values in rows}


def timeseries(selection: Selection, interval: str) -> list[Period]:
    """The UTC hours or days that have calls, oldest first."""
    interval_seconds = INTERVALS[interval]
    spans = tuple(span for span in SPANS if span <= interval_seconds)
    with snapshot():
        tallies = _tallies(selection, _time_bucket(interval_seconds), spans)
        prices = stored_prices()
    return [Period(**tallies[start].figures(prices), start=from_micros(start)) for start in sorted(tallies)]


def local_days(selection: Selection, zone: tzinfo) -> list[Period]:
    """Like `timeseries`, by the days of a time zone. An hour counts in the day in which its middle falls."""
    with snapshot():
        hours = _tallies(selection, _time_bucket(HOUR), (HOUR,))
        prices = stored_prices()
    days: dict[datetime, list[Tally]] = defaultdict(list)
    for start, tally in hours.items():
        middle = from_micros(start + _HOUR_MICROS // 2).astimezone(zone)
        midnight = middle.replace(hour=0, minute=0, fold=0)
        days[midnight].append(tally)
    return [Period(**Tally.of(days[midnight]).figures(prices), start=midnight) for midnight in sorted(days)]


def tallies_by_series(selection: Selection) -> dict[int, Tally]:
    return _tallies(selection, _SERIES_BUCKET, SPANS)


def _time_bucket(seconds: int) -> Any:
    """A row's time, rounded down to a multiple of `seconds`. SQL's division of integers drops the remainder."""
    size = seconds * SECOND
    return F("time") / size * size


def _tallies(selection: Selection, bucket: Any, spans: tuple[int, ...]) -> dict[Any, Tally]:
    """A tally for each value of `bucket`, from the rollups of these spans and the raw events at the range's ends."""
    tallies: dict[Any, Tally] = defaultdict(Tally)
    selection = _widen_to_purged_hours(selection)
    needs_series = bucket is _SERIES_BUCKET or selection.hides_series()
    signed_rollups = []
    for piece in pieces_of(selection.start, selection.end, spans):
        in_piece = replace(selection, start=piece.start, end=piece.end)
        if piece.span is None:
            _add_raw_events(tallies, in_piece, bucket)
            continue
        # The rows with a negative span sum all series of a workspace, so there are fewer of them to read.
        stored_span = piece.span if needs_series else -piece.span
        rollups = in_piece.narrow(Rollup.objects.filter(span=stored_span))
        signed_rollups.append((piece.sign, rollups.annotate(bucket=bucket)))
    add_rollups(tallies, signed_rollups)
    for bucket_value, calls in pending_calls(selection, bucket).items():
        tallies[bucket_value].pending += calls
    return tallies


def _add_raw_events(tallies: dict[Any, Tally], selection: Selection, bucket: Any) -> None:
    counted = selection.events().exclude(todo=NEW).annotate(bucket=bucket)
    for bucket_value, *columns in counted.values_list("bucket", *COLUMNS).iterator():
        tallies[bucket_value].add(lines_of(Call(*columns)))


def add_rollups(tallies: dict[Any, Tally], signed_rollups: Sequence[tuple[int, QuerySet[Any]]]) -> None:
    # A row is the bucket, a `RollupKey` and its `RollupTotals`. For speed it is sliced, and not made into those.
    totals_start = 1 + len(RollupKey._fields)
    for row in sums_over(signed_rollups, ("bucket", *RollupKey._fields), RollupTotals._fields):
        totals = row[totals_start:]
        if any(totals):
            bucket_value = row[0]
            key = row[1:totals_start]
            tallies[bucket_value].lines[key].append(totals)


def pending_calls(selection: Selection, bucket: Any, events: QuerySet[EventRow] | None = None) -> Counter[Any]:
    """How many calls the job has yet to process or reprocess, for each value of `bucket` that has any.

    `events` may narrow the selection further.
    """
    if events is None:
        events = selection.events()
    backlogs = [events.filter(todo__isnull=False)]
    for reprocess_request in ReprocessRequest.objects.filter(workspace__in=selection.workspaces):
        backlogs.append(events_awaiting(reprocess_request, events))

    pending: Counter[Any] = Counter()
    for backlog in backlogs:
        counts = backlog.annotate(bucket=bucket).values_list("bucket").annotate(Count("seq"))
        for bucket_value, calls in counts:
            if calls:
                pending[bucket_value] += calls
    return pending


def _widen_to_purged_hours(selection: Selection) -> Selection:
    """Move out each end that cuts a purged hour, since only that hour's whole rollup is left to read."""
    start = selection.start
    end = selection.end
    if start >= end:
        return selection
    if _cuts_a_purged_hour(selection, start):
        start = round_down(start, _HOUR_MICROS)
    if _cuts_a_purged_hour(selection, end):
        end = round_up(end, _HOUR_MICROS)
    return replace(selection, start=start, end=end)


def _cuts_a_purged_hour(selection: Selection, time: int) -> bool:
    """Whether the time is inside an hour whose raw events are no longer all there."""
    hour_start = round_down(time, _HOUR_MICROS)
    if time == hour_start:
        return False
    whole_hour = replace(selection, start=hour_start, end=hour_start + _HOUR_MICROS)
    rollups = whole_hour.narrow(Rollup.objects.filter(span=HOUR))
    counted_calls = rollups.aggregate(total=Sum("calls"))["total"]
    if not counted_calls:
        return False
    remaining_events = whole_hour.events().exclude(todo=NEW).count()
    return bool(remaining_events < counted_calls)
