"""The filters of a report, and the queries that apply them to events and rollups."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import starmap
from typing import Any, TypeVar

from django.db.models import BigIntegerField, ExpressionWrapper, F, OuterRef, QuerySet, Value

from diagnostics.database import IndexKey, in_index_order
from diagnostics.storage.calls import COLUMNS, END_OF_TIME, Call, to_micros
from diagnostics.storage.models.events import EventRow, Series, SeriesOwned
from diagnostics.storage.models.labels import Label
from holacache_client.rules.dimensions import DIMENSION_NAMES, REPORT_ONLY_NAMES, PolicyTarget
from tenants.workspaces.models import Workspace

# A choice: how many events are held in memory at once.
_PAGE = 2000

Rows = TypeVar("Rows", bound=SeriesOwned)


@dataclass(frozen=True)
class Selection:
    """Which calls a report is about. `start` is inclusive and `end` exclusive, in microseconds."""

    workspaces: list[Workspace]
    # The value that each filtered dimension must have, by its name.
    labels: dict[str, str] = field(default_factory=dict)
    start: int = 0
    end: int = END_OF_TIME
    # Filters on the columns that events and rollups share: `outcome`, `bypass_reason` and `reason`.
    column_filters: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, filters: dict[str, Any]) -> "Selection":
        """From a request's filters. What they leave out is not filtered."""
        if "workspace" in filters:
            workspaces = [filters["workspace"]]
        else:
            workspaces = list(Workspace.objects.order_by("id"))
        start = 0
        if "from" in filters:
            start = max(to_micros(filters["from"]), 0)
        end = END_OF_TIME
        if "to" in filters:
            end = max(to_micros(filters["to"]), 0)
        return cls(workspaces, labels_among(filters, DIMENSION_NAMES), start, end)

    @property
    def target_labels(self) -> dict[str, str]:
        """The filters that also apply to series, advice and findings, which are kept by `PolicyTarget`."""
        return {name: value for name, value in self.labels.items() if name in PolicyTarget._fields}

    @property
    def report_only_labels(self) -> dict[str, str]:
        """The filters by team, user and release. Of all tables, `narrow` applies them to the events alone."""
        return {name: value for name, value in self.labels.items() if name in REPORT_ONLY_NAMES}

    def label_ids(self, dimension: str) -> QuerySet[Label, Any]:
        """Those of one of `report_only_labels`. Each workspace has its own."""
        labels = Label.objects.filter(workspace__in=self.workspaces, dimension=dimension, name=self.labels[dimension])
        return labels.values("id")

    def series(self) -> QuerySet[Series]:
        return Series.objects.filter(workspace__in=self.workspaces, **self.target_labels)

    def narrow(self, rows: QuerySet[Rows]) -> QuerySet[Rows]:
        """Apply every filter."""
        return self.of_any_time(rows).filter(time__gte=self.start, time__lt=self.end)

    def of_any_time(self, rows: QuerySet[Rows]) -> QuerySet[Rows]:
        """Apply every filter but `start` and `end`."""
        if rows.model is EventRow:
            rows = rows.filter(**{f"{name}_id__in": self.label_ids(name) for name in self.report_only_labels})
            if self.column_filters:
                # A renewal has no outcome or reason in the rollups.
                rows = rows.filter(purpose=None)
        if self.target_labels:
            # Not a join, which would tempt the planner to start at the series, where the rows have no index.
            rows = rows.filter(series__in=self.series())
        else:
            rows = rows.exclude(series__in=Series.deleted_in(self.workspaces))
        return self.of_any_series_or_time(rows)

    def of_any_series_or_time(self, rows: QuerySet[Rows]) -> QuerySet[Rows]:
        """For rollups, a quicker `of_any_time` where `hides_series` is false."""
        return rows.filter(workspace__in=self.workspaces, **self.column_filters)

    def events(self) -> QuerySet[EventRow]:
        return self.narrow(EventRow.objects.all())

    def events_of_runs(self, *runs: str | OuterRef, is_brief: bool = False) -> QuerySet[EventRow]:
        """The selected events of these runs, found through the index of runs.

        With `is_brief`, only the selected time is read, which suits a short part of a long run.
        """
        names = [_as_expression(run) for run in runs]
        index_keys = [IndexKey(name) for name in names]
        # Adding 0 hides the index of times. Without statistics, PostgreSQL would take it for the better one.
        unindexed_time = ExpressionWrapper(F("time") + 0, BigIntegerField())
        events: QuerySet[Any] = EventRow.objects.alias(key=IndexKey("run"), unindexed_time=unindexed_time)
        events = events.filter(key__in=index_keys, run__in=names, run__isnull=False)
        if is_brief:
            return self.narrow(events)
        return self.of_any_time(events).filter(unindexed_time__gte=self.start, unindexed_time__lt=self.end)

    def hides_series(self) -> bool:
        """Whether some series are left out, so that the sums of whole workspaces will not do."""
        return bool(self.target_labels) or Series.deleted_in(self.workspaces).exists()

    def pages(self) -> Iterator[list[Call]]:
        """One workspace's events in the order of their times, with no transaction held open."""
        events = self.events().order_by("time", "seq")
        while page := first_calls(events, _PAGE):
            yield page
            last = page[-1]
            # The start is replaced, not added to: with two lower bounds, SQLite might start from the earlier one.
            remaining = replace(self, start=last.time).events().order_by("time", "seq")
            events = remaining.exclude(time=last.time, seq__lte=last.seq)


def labels_among(filters: Mapping[str, Any], dimension_names: Iterable[str]) -> dict[str, str]:
    """A request's filters on these dimensions, with their values as they are stored."""
    labels = {name: filters[name] for name in dimension_names if name in filters}
    if "provider" in labels:
        labels["provider"] = labels["provider"].lower()
    return labels


def calls_in(events: QuerySet[EventRow]) -> Iterator[Call]:
    return starmap(Call, events.values_list(*COLUMNS))


def first_calls(ordered: QuerySet[EventRow], limit: int) -> list[Call]:
    """The first calls of a query that is ordered as an index is."""
    with in_index_order():
        return list(calls_in(ordered[:limit]))


def _as_expression(run: str | OuterRef) -> Value | OuterRef:
    if isinstance(run, str):
        return Value(run)
    return run
