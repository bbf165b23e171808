"""The period and the filters in a page's URL."""

from dataclasses import replace
from datetime import date, datetime, time, timedelta
from functools import cached_property
from typing import Any

from django.utils import timezone
from rest_framework.serializers import DateField

from diagnostics.reports.api import filter_fields
from diagnostics.storage.calls import END_OF_TIME, SECOND, to_micros
from diagnostics.storage.models.events import Series
from diagnostics.storage.models.rollups import DAY, HOUR
from diagnostics.storage.selection import Selection
from holacache_client.rules.dimensions import (
    DIMENSION_NAMES,
    DIMENSIONS,
)
from holacache_client.rules.errors import FieldError
from holacache_client.rules.reasons import BYPASSES, LOSSES
from tenants.api.fields import Choice, Input
from tenants.web.base import Page
from tenants.workspaces.models import Workspace

PERIODS = {"24h": "24 hours", "7d": "7 days", "30d": "30 days", "90d": "90 days", "all": "All time"}
_DATE = {"required": False, "error_messages": {"invalid": "must be a date, such as 2026-12-25"}}


class _Query(Input):
    reason = Choice(tuple(LOSSES), required=False)
    bypass = Choice(tuple(BYPASSES), required=False)
    period = Choice(tuple(PERIODS), required=False)
    day = DateField(**_DATE)  # type: ignore[arg-type]
    first = DateField(**_DATE)  # type: ignore[arg-type]
    last = DateField(**_DATE)  # type: ignore[arg-type]

    def get_fields(self) -> dict[str, Any]:
        return filter_fields(DIMENSIONS) | super().get_fields()


class FilteredPage(Page):
    # The dimensions that this page can filter by.
    dimension_names: tuple[str, ...] = DIMENSION_NAMES

    @cached_property
    def filters(self) -> dict[str, str]:
        query = self.query(_Query)
        query |= dict.fromkeys(("first", "last"), query["day"]) if "day" in query else {}
        first, last = query.get("first"), query.get("last")
        if any(day and not 1970 < day.year < 3000 for day in (first, last)) or (first and last and last < first):
            raise FieldError("The dates", "must be in order, and from 1971 to 2999")
        return {name: str(value) for name, value in query.items()}

    @cached_property
    def period(self) -> str:
        """Empty for a range of dates. With nothing recent, as after an import of old logs, all time is shown."""
        if self.filters.keys() & {"first", "last"}:
            return ""
        recent = Series.objects.filter(last_time__gte=to_micros(timezone.now() - timedelta(days=29)))
        return self.filters.get("period") or (
            "30d" if recent.filter(workspace__in=self._workspaces).exists() else "all"
        )

    @property
    def _workspaces(self) -> list[Workspace]:
        return [self.named_workspace] if self.named_workspace else self.workspaces

    @cached_property
    def selection(self) -> Selection:
        filters, start, end = self.filters, 0, END_OF_TIME
        if self.period == "24h":
            start = (to_micros(timezone.now()) // (HOUR * SECOND) - 23) * HOUR * SECOND
        elif self.period.endswith("d"):
            start = _midnight(timezone.localdate() - timedelta(days=int(self.period[:-1]) - 1))
        if "first" in filters:
            start = _midnight(date.fromisoformat(filters["first"]))
        if "last" in filters:
            end = _midnight(date.fromisoformat(filters["last"]) + timedelta(days=1))
        findings = {"reason": filters["reason"]} if "reason" in filters else {}
        findings |= {"outcome": "bypassed", "bypass_reason": filters["bypass"]} if "bypass" in filters else {}
        return Selection(
            self._workspaces,
            {name: filters[name] for name in self.dimension_names if name in filters},
            start,
            end,
            findings,
        )

    def previous_selection(self) -> Selection | None:
        """As far into the period before as we are into this one, so that an unfinished day is no drop."""
        current, day, hour = self.selection, DAY * SECOND, HOUR * SECOND
        end = min(current.end, -(-to_micros(timezone.now()) // hour) * hour)
        shift = (
            round((end - current.start) / day) * day if end == current.end else -((current.start - end) // day) * day
        )
        return (
            replace(current, start=max(current.start - shift, 0), end=end - shift) if 0 < current.start < end else None
        )

    @property
    def period_words(self) -> str:
        if "day" in self.filters:
            return "on {0.day} {0:%b %Y}".format(date.fromisoformat(self.filters["day"]))
        return {"": "in this period", "all": "so far"}.get(self.period) or f"in the last {PERIODS[self.period]}"

    @property
    def period_links(self) -> list[tuple[str, str, bool]]:
        cleared = dict.fromkeys(("day", "first", "last", "cursor"))
        return [(label, self.here(period=name, **cleared), name == self.period) for name, label in PERIODS.items()]

    @property
    def chips(self) -> list[tuple[str, str, str]]:
        names = [
            name for name in ("workspace", *self.dimension_names, "reason", "bypass") if self.request.GET.get(name)
        ]
        return [(name, self.request.GET.get(name, ""), self.here(**{name: None, "cursor": None})) for name in names]


def _midnight(day: date) -> int:
    return to_micros(datetime.combine(day, time.min, timezone.get_current_timezone()))
