"""The period and the filters in a page's URL."""

from dataclasses import replace
from datetime import date, datetime, time, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from django.db.models import Max
from django.utils import timezone
from rest_framework.serializers import DateField

from diagnostics.reports.api import filter_fields
from diagnostics.reports.pieces import round_down, round_up
from diagnostics.storage.calls import DAY_MICROS, END_OF_TIME, HOUR_MICROS, to_micros
from diagnostics.storage.models.events import Series
from diagnostics.storage.selection import Selection, labels_among
from holacache.months import first_of_next_month, first_of_previous_month, utc_midnight
from holacache_client.rules.dimensions import DIMENSION_NAMES, DIMENSIONS
from holacache_client.rules.errors import FieldError
from holacache_client.rules.reasons import BYPASSES, LOSSES
from tenants.api.fields import Choice, Input
from tenants.web.base import NavLink, Page
from tenants.workspaces.models import Workspace

PERIODS = {"24h": "24 hours", "7d": "7 days", "30d": "30 days", "90d": "90 days", "all": "All time"}
_DAYS_IN_PERIOD = {"7d": 7, "30d": 30, "90d": 90}
# The default period is today and the 29 days before, so an event of this age or less is always in it.
_RECENT = timedelta(days=29)
# Times are stored from 1970 in UTC, and a local day of that year may start earlier. The last year is a choice.
_FIRST_YEAR = 1971
_LAST_YEAR = 2999
# The dimensions that the toolbar has a picker for. A choice: how many of their latest values it offers.
_PICKED = ("agent", "model")
_MOST_OPTIONS = 200
# A choice.
_MONTHS_OFFERED = 3
_TIME_PARAMETERS = ("period", "month", "day", "first", "last")


def _date_field() -> DateField:
    return DateField(required=False, error_messages={"invalid": "must be a date, such as 2026-12-25"})


class _Query(Input):
    reason = Choice(tuple(LOSSES), required=False)
    bypass = Choice(tuple(BYPASSES), required=False)
    period = Choice(tuple(PERIODS), required=False)
    month = DateField(
        required=False, input_formats=["%Y-%m"], error_messages={"invalid": "must be a month, such as 2026-12"}
    )
    day = _date_field()
    first = _date_field()
    last = _date_field()

    def get_fields(self) -> dict[str, Any]:
        return filter_fields(DIMENSIONS) | super().get_fields()


class Chip(NamedTuple):
    """A filter in force, as the toolbar shows it."""

    name: str
    value: str
    remove_url: str


class Picker(NamedTuple):
    """A drop-down list in the toolbar."""

    name: str
    options: list[str]
    chosen: str


class FilteredPage(Page):
    """A page about the calls that its URL selects, by period, labels and reasons."""

    passes_filters_on = True
    # The dimensions that this page can filter by.
    dimension_names: tuple[str, ...] = DIMENSION_NAMES

    @cached_property
    def filters(self) -> dict[str, str]:
        """The checked query parameters. `day` stands for both `first` and `last`."""
        query = self.query(_Query)
        _check_dates(query)
        if "day" in query:
            query["first"] = query["last"] = query["day"]
        return {name: str(value) for name, value in query.items()}

    @cached_property
    def period(self) -> str:
        """A key of `PERIODS`, or empty for a range of dates."""
        if not self.filters.keys().isdisjoint(("first", "last", "month")):
            return ""
        if "period" in self.filters:
            return self.filters["period"]
        return self.default_period()

    def default_period(self) -> str:
        recent_series = Series.objects.filter(last_time__gte=to_micros(timezone.now() - _RECENT))
        if recent_series.filter(workspace__in=self._selected_workspaces).exists():
            return "30d"
        # With nothing recent, as after an import of old logs, the usual period would be empty.
        return "all"

    @property
    def _selected_workspaces(self) -> list[Workspace]:
        if self.named_workspace:
            return [self.named_workspace]
        return self.workspaces

    @cached_property
    def selection(self) -> Selection:
        filters = self.filters
        labels = labels_among(filters, self.dimension_names)
        column_filters = {}
        if "reason" in filters:
            column_filters["reason"] = filters["reason"]
        if "bypass" in filters:
            column_filters["outcome"] = "bypassed"
            column_filters["bypass_reason"] = filters["bypass"]
        return Selection(self._selected_workspaces, labels, self._start(), self._end(), column_filters)

    @property
    def _month(self) -> date | None:
        """Its first day. A month is one of UTC, as the providers' bills and the budgets have it."""
        if "month" not in self.filters:
            return None
        return date.fromisoformat(self.filters["month"])

    def _start(self) -> int:
        """Where the selection starts. A period counts the current hour or day as one of its own."""
        if self._month:
            return to_micros(utc_midnight(self._month))
        if "first" in self.filters:
            return _midnight(date.fromisoformat(self.filters["first"]))
        if self.period == "24h":
            end_of_this_hour = round_down(to_micros(timezone.now()), HOUR_MICROS) + HOUR_MICROS
            return end_of_this_hour - DAY_MICROS
        if self.period in _DAYS_IN_PERIOD:
            earlier_days = _DAYS_IN_PERIOD[self.period] - 1
            return _midnight(timezone.localdate() - timedelta(days=earlier_days))
        return 0

    def _end(self) -> int:
        if self._month:
            return to_micros(utc_midnight(first_of_next_month(self._month)))
        if "last" in self.filters:
            return _midnight(date.fromisoformat(self.filters["last"]) + timedelta(days=1))
        return END_OF_TIME

    def previous_selection(self) -> Selection | None:
        """The period before this one, or None if this one has no start or has not begun.

        It goes as far into that period as we are into this one, so that an unfinished day does not look like a drop.
        """
        current = self.selection
        end = min(current.end, round_up(to_micros(timezone.now()), HOUR_MICROS))
        if not 0 < current.start < end:
            return None
        length = end - current.start
        is_over = end == current.end
        if self._month:
            start = to_micros(utc_midnight(first_of_previous_month(self._month)))
            if is_over:
                return replace(current, start=start, end=current.start)
            return replace(current, start=start, end=min(start + length, current.start))
        if is_over:
            # Whole local days, which are an hour longer or shorter if the clocks changed.
            shift = round(length / DAY_MICROS) * DAY_MICROS
        else:
            # The unfinished day counts as a whole one.
            shift = round_up(length, DAY_MICROS)
        return replace(current, start=max(current.start - shift, 0), end=end - shift)

    @property
    def period_words(self) -> str:
        """The period, as the end of a sentence."""
        if self._month:
            return f"in {self._month:%B %Y}"
        if "day" in self.filters:
            day = date.fromisoformat(self.filters["day"])
            return f"on {day.day} {day:%b %Y}"
        if not self.period:
            return "in this period"
        if self.period == "all":
            return "so far"
        return f"in the last {PERIODS[self.period]}"

    @property
    def period_links(self) -> list[NavLink]:
        links = []
        for period, label in PERIODS.items():
            url = self._here_in(period=period)
            links.append(NavLink(label, url, is_current=period == self.period))
        return links

    @property
    def month_links(self) -> list[NavLink]:
        months = [timezone.now().date().replace(day=1)]
        while len(months) < _MONTHS_OFFERED:
            months.append(first_of_previous_month(months[-1]))
        return [
            NavLink(f"{month:%B %Y}", self._here_in(month=f"{month:%Y-%m}"), month == self._month) for month in months
        ]

    def _here_in(self, **time_parameters: str) -> str:
        """This page's URL for another period, from its first rows."""
        removed = dict.fromkeys((*_TIME_PARAMETERS, "cursor"))
        return self.here(**removed | time_parameters)

    @property
    def dates_label(self) -> str:
        """The label of the menu for a range of dates."""
        if self.period:
            return "Dates"
        if self._month:
            return f"{self._month:%B %Y}"
        first = self.filters.get("first", "…")
        last = self.filters.get("last", "now")
        return f"{first} to {last}"

    @property
    def typed_days(self) -> dict[str, str]:
        """What the fields of the menu for dates hold, even if it was refused."""
        return self.filters | self.refused_query

    @property
    def chips(self) -> list[Chip]:
        """The filters in force that have no picker."""
        picked = [picker.name for picker in self.pickers]
        chips = []
        for name in ("workspace", *self.dimension_names, "reason", "bypass"):
            value = self.request.GET.get(name)
            if value and name not in picked:
                chips.append(Chip(name, value, remove_url=self.here(**{name: None}, cursor=None)))
        return chips

    @cached_property
    def pickers(self) -> list[Picker]:
        pickers = [self._picker(name, self.values_of(name)) for name in _PICKED]
        slugs = self.workspace_slugs()
        if len(slugs) > 1:
            pickers.insert(0, self._picker("workspace", slugs))
        return pickers

    def _picker(self, name: str, values: list[str]) -> Picker:
        chosen = self.request.GET.get(name, "")
        return Picker(name, sorted({*values, chosen} - {""}), chosen)

    def workspace_slugs(self) -> list[str]:
        return [workspace.slug for workspace in self.workspaces]

    def values_of(self, dimension: str) -> list[str]:
        """The values that were most recently in use."""
        series = Series.objects.filter(workspace__in=self._selected_workspaces, last_time__isnull=False)
        latest_first = series.values_list(dimension).annotate(latest=Max("last_time")).order_by("-latest")
        return [value for value, _ in latest_first[:_MOST_OPTIONS] if value]

    @property
    def query_beside_pickers(self) -> dict[str, str]:
        days = {name: self.filters[name] for name in ("first", "last") if name in self.filters}
        return self._query_without("day", *(picker.name for picker in self.pickers)) | days

    @property
    def query_beside_dates(self) -> dict[str, str]:
        return self._query_without(*_TIME_PARAMETERS)

    def _query_without(self, *names: str) -> dict[str, str]:
        """The rest of the query, for a form to send along. A new choice of calls starts at its first rows."""
        left_out = (*names, "cursor", "row")
        return {name: value for name, value in self.request.GET.dict().items() if value and name not in left_out}


def _check_dates(query: dict[str, Any]) -> None:
    for name in ("month", "day", "first", "last"):
        if name in query and not _FIRST_YEAR <= query[name].year <= _LAST_YEAR:
            raise FieldError(name, f"must be from {_FIRST_YEAR} to {_LAST_YEAR}")
    if query.get("first", date.min) > query.get("last", date.max):
        raise FieldError("last", "is before the first, but the dates must be in order")


def _midnight(day: date) -> int:
    """The start of a day in the viewer's time zone, in microseconds."""
    return to_micros(datetime.combine(day, time.min, timezone.get_current_timezone()))
