"""Summaries and time series."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, Any

from msgspec import UNSET, UnsetType, defstruct

from diagnostics.pricing.book import stored_prices
from diagnostics.reports.figures import Figures, Tally, Tokens
from diagnostics.reports.tallies import Cell, tallies_of
from diagnostics.storage.calls import HOUR_MICROS, from_micros
from diagnostics.storage.models.labels import Label
from diagnostics.storage.models.rollups import DAY, HOUR
from diagnostics.storage.selection import Selection
from holacache_client.rules.dimensions import DIMENSION_NAMES, DIMENSIONS, REPORT_ONLY_NAMES, Dimension, PolicyTarget
from tenants.database import snapshot

GROUP_LABELS = ("workspace", *DIMENSION_NAMES)
SERIES_LABELS = ("workspace", *PolicyTarget._fields)
# The length of the rollups that each interval is summed from.
INTERVALS = {"hour": HOUR, "day": DAY, "month": DAY}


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
        namespace={"__doc__": "The figures for one value of each label that was grouped by."},
        kw_only=True,
    )


class Summary(Figures, kw_only=True):
    groups: list[Group] | UnsetType = UNSET


class Period(Summary, kw_only=True):
    start: datetime


def summarise(selection: Selection, group_by: Sequence[str] = ()) -> Summary:
    """The figures of the selected calls and, with `group_by`, those for each value of these labels."""
    return Breakdown(selection, group_by).summary(group_by)


def timeseries(selection: Selection, interval: str, group_by: Sequence[str] = ()) -> list[Period]:
    """The UTC hours, days or months that have calls, oldest first."""

    def start_of(time: int) -> datetime:
        start = from_micros(time)
        return start.replace(day=1) if interval == "month" else start

    return Breakdown(selection, group_by, INTERVALS[interval]).periods(start_of, group_by)


def local_days(selection: Selection, zone: tzinfo) -> list[Period]:
    """Like `timeseries`, by the days of a time zone. An hour counts in the day in which its middle falls."""

    def midnight_of(hour: int) -> datetime:
        return from_micros(hour + HOUR_MICROS // 2).astimezone(zone).replace(hour=0, minute=0, fold=0)

    return Breakdown(selection, (), HOUR).periods(midnight_of)


def tallies_by_series(selection: Selection) -> dict[int, Tally]:
    return {cell.series: tally for cell, tally in tallies_of(selection, ["series"]).items()}


class Breakdown:
    """The selected calls by any of some labels, from one reading of the rollups. `seconds` parts them by time too."""

    def __init__(self, selection: Selection, labels: Sequence[str], seconds: int = 0) -> None:
        by = [label for label in labels if label in REPORT_ONLY_NAMES]
        self._series: dict[int, dict[str, Any]] = {}
        self._names: dict[int, str | None] = {}
        with snapshot():
            if by:
                named = Label.objects.filter(workspace__in=selection.workspaces, dimension__in=by)
                self._names = dict(named.values_list("id", "name"))
            if len(by) < len(labels):
                by.append("series")
                rows = selection.series().values_list("id", "workspace__slug", *PolicyTarget._fields)
                self._series = {row_id: dict(zip(SERIES_LABELS, values, strict=True)) for row_id, *values in rows}
            self._tallies = tallies_of(selection, by, seconds)
            self._prices = stored_prices()

    def _value(self, cell: Cell, label: str) -> Any:
        if label in REPORT_ONLY_NAMES:
            return self._names.get(getattr(cell, label))
        return self._series[cell.series][label]

    def summary(self, group_by: Sequence[str] = ()) -> Summary:
        return Summary(**self._fields(self._tallies, group_by))

    def groups(self, *labels: str) -> list[Group]:
        """A group for each combination of the labels' values, the one with the most calls first."""
        return self._groups(self._tallies_by_values(self._tallies, labels), labels)

    def periods(self, start_of: Callable[[int], datetime], group_by: Sequence[str] = ()) -> list[Period]:
        cells_by_start: dict[datetime, list[Cell]] = defaultdict(list)
        for cell in self._tallies:
            cells_by_start[start_of(cell.time)].append(cell)
        return [Period(**self._fields(cells, group_by), start=start) for start, cells in sorted(cells_by_start.items())]

    def all_tokens(self, *labels: str) -> Iterator[tuple[datetime, list[Any], Tokens]]:
        """Parts that add up to the tokens of calls and renewals, each with its time and its values of the labels."""
        for cell, tally in self._tallies.items():
            yield from_micros(cell.time), [self._value(cell, label) for label in labels], tally.all_tokens()

    def parts(self, key_of: Callable[[Mapping[str, Any]], Hashable]) -> Mapping[Hashable, "Breakdown"]:
        """The same for each set of series whose labels give one key. Any other key has no calls."""
        keys = {series_id: key_of(labels) for series_id, labels in self._series.items()}
        parts: dict[Hashable, Breakdown] = defaultdict(self._without_calls)
        for cell, tally in self._tallies.items():
            parts[keys[cell.series]]._tallies[cell] = tally
        return parts

    def _without_calls(self) -> "Breakdown":
        empty = copy(self)
        empty._tallies = {}
        return empty

    def _fields(self, cells: Iterable[Cell], group_by: Sequence[str]) -> dict[str, Any]:
        by_values = self._tallies_by_values(cells, group_by)
        groups = self._groups(by_values, group_by) if group_by else UNSET
        # The groups' tallies are summed by now, which makes the total quick.
        return Tally.of(by_values.values()).figures(self._prices) | {"groups": groups}

    def _tallies_by_values(self, cells: Iterable[Cell], labels: Sequence[str]) -> dict[tuple[Any, ...], Tally]:
        by_values: dict[tuple[Any, ...], Tally] = defaultdict(Tally)
        for cell in cells:
            by_values[tuple([self._value(cell, label) for label in labels])].merge(self._tallies[cell])
        return by_values

    def _groups(self, by_values: dict[tuple[Any, ...], Tally], labels: Sequence[str]) -> list[Group]:
        groups = [
            Group(**tally.figures(self._prices), **dict(zip(labels, values, strict=True)))
            for values, tally in by_values.items()
            if not tally.is_empty()
        ]
        return sorted(groups, key=lambda group: (-group.calls, [getattr(group, label) or "" for label in labels]))
