from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import starmap
from typing import Any, TypeVar

from django.db.models import BigIntegerField, ExpressionWrapper, F, OuterRef, QuerySet, Value

from diagnostics.database import IndexKey, in_index_order
from diagnostics.storage.calls import COLUMNS, END_OF_TIME, Call, to_micros
from diagnostics.storage.models.events import EventRow, Series, SeriesOwned
from holacache_client.rules.dimensions import DIMENSION_NAMES, PolicyTarget
from tenants.workspaces.models import Workspace

_PAGE = 2000

Rows = TypeVar("Rows", bound=SeriesOwned)


@dataclass(frozen=True)
class Selection:
    """Which calls a report is about. `start` is inclusive and `end` exclusive, in microseconds."""

    workspaces: list[Workspace]
    labels: dict[str, str] = field(default_factory=dict)
    start: int = 0
    end: int = END_OF_TIME
    # Columns that events and rollups share: `outcome`, `bypass_reason` and `reason`.
    findings: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, filters: dict[str, Any]) -> "Selection":
        return cls(
            [filters["workspace"]] if "workspace" in filters else list(Workspace.objects.order_by("id")),
            {name: filters[name] for name in DIMENSION_NAMES if name in filters},
            max(to_micros(filters["from"]), 0) if "from" in filters else 0,
            to_micros(filters["to"]) if "to" in filters else END_OF_TIME,
        )

    @property
    def target_labels(self) -> dict[str, str]:
        """The filters that also apply to advice and findings, which are kept by `PolicyTarget`."""
        return {name: value for name, value in self.labels.items() if name in PolicyTarget._fields}

    def series(self) -> QuerySet[Series]:
        return Series.objects.filter(workspace__in=self.workspaces, **self.labels)

    def narrow(self, rows: QuerySet[Rows]) -> QuerySet[Rows]:
        return self.of_any_time(rows).filter(time__gte=self.start, time__lt=self.end)

    def of_any_time(self, rows: QuerySet[Rows]) -> QuerySet[Rows]:
        if self.labels:
            # Not a join, which would tempt the planner to start at the series, where the rows have no index.
            rows = rows.filter(series__in=self.series())
        return rows.filter(workspace__in=self.workspaces, **self.findings)

    def events(self) -> QuerySet[EventRow]:
        return self.narrow(EventRow.objects.all())

    def events_of_runs(self, *runs: str | OuterRef) -> QuerySet[EventRow]:
        names = [Value(run) if isinstance(run, str) else run for run in runs]
        # Without statistics, PostgreSQL would take the index of times for the better one.
        time = ExpressionWrapper(F("time") + 0, BigIntegerField())
        events: QuerySet[Any] = EventRow.objects.alias(key=IndexKey("run"), unindexed_time=time)
        events = events.filter(key__in=list(map(IndexKey, names)), run__in=names, run__isnull=False)
        return self.of_any_time(events).filter(unindexed_time__gte=self.start, unindexed_time__lt=self.end)

    def pages(self) -> Iterator[list[Call]]:
        """One workspace's events in the order of their times, with no transaction held open."""
        events = self.events().order_by("time", "seq")
        while page := first_calls(events, _PAGE):
            yield page
            # With two lower bounds, SQLite might start each page from the earlier one.
            rest = replace(self, start=page[-1].time).events().order_by("time", "seq")
            events = rest.exclude(time=page[-1].time, seq__lte=page[-1].seq)


def calls_in(events: QuerySet[EventRow]) -> Iterator[Call]:
    return starmap(Call, events.values_list(*COLUMNS))


def first_calls(ordered: QuerySet[EventRow], limit: int) -> list[Call]:
    with in_index_order():
        return list(calls_in(ordered[:limit]))
