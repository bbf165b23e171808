"""The Spend page: what was spent and by whom, what caching saved, and what applied advice has saved."""

from collections import defaultdict
from decimal import Decimal
from typing import Any, NamedTuple

from diagnostics.advice.models import Advice
from diagnostics.advice.realised import realised_in_all
from diagnostics.advice.shares import best_advice, savings_by
from diagnostics.dashboard.pages.budgets import budgets_table
from diagnostics.reports.pages.cells import cost, keep_alive_words
from diagnostics.reports.pages.filters import FilteredPage
from diagnostics.reports.summary import SERIES_LABELS, Breakdown, Period, timeseries
from tenants.api.fields import Choice, Input
from tenants.web.base import NavLink
from tenants.web.formats import dollars
from tenants.web.tables import Cell, Table, count, money, share

_STACKED_BY = ("team", "model", "agent", "user", "release")
# The stylesheet has a colour for this many values, and one for all the others.
_COLOURS = 6
_NONE = "(none)"
_OTHERS = "Others"
# No report combines these two.
_EXCLUDED_BY_FILTER = {"user": "release", "release": "user"}


class _SpendQuery(Input):
    by = Choice(_STACKED_BY, default="team")


class _Section(NamedTuple):
    """A part of a month's bar. `x` and `width` are percentages of the longest bar."""

    colour: int
    title: str
    x: str
    width: str


class Spend(FilteredPage):
    section = "spend"
    title = "Spend"
    template = "diagnostics/dashboard/spend.html"

    def default_period(self) -> str:
        return "all"

    def context(self) -> dict[str, Any]:
        by = self.query(_SpendQuery)["by"]
        months = timeseries(self.selection, "month", [by])
        breakdown = Breakdown(self.selection, [*SERIES_LABELS, "team"])
        values = _values_by_cost(months, by)
        legend = values[:_COLOURS]
        total = breakdown.summary()
        return {
            "total": total,
            "keep_alive_words": keep_alive_words(total.keep_alive),
            "realised": self._realised(),
            "is_part_of_a_seat": self._is_part_of_a_seat,
            "by_tabs": self._by_tabs(by),
            "legend": [*legend, _OTHERS] if len(values) > _COLOURS else legend,
            "bars": _bars(months, by, legend),
            "months": self._months(months, by),
            "teams": self._teams(breakdown),
            "budgets": budgets_table(self),
            "new_budget_url": self.action("new-budget"),
        }

    def _by_tabs(self, by: str) -> list[NavLink]:
        excluded = {_EXCLUDED_BY_FILTER.get(name) for name in self.selection.labels}
        labels = [label for label in _STACKED_BY if label not in excluded]
        return [NavLink(label.capitalize(), self.here(by=label), label == by) for label in labels]

    @property
    def _is_part_of_a_seat(self) -> bool:
        return bool(self.selection.report_only_labels or self.selection.column_filters)

    def _realised(self) -> Decimal | None:
        """It is measured for a seat as a whole, so no team, user or release has a figure of its own."""
        if self._is_part_of_a_seat:
            return None
        selection = self.selection
        return realised_in_all(Advice.objects.filter(workspace__in=selection.workspaces, **selection.target_labels))

    def _months(self, months: list[Period], by: str) -> Table:
        headings = ["Month", by.capitalize(), "Calls", "Cached share", "Spent", "Saved by caching"]
        table = Table("By month", headings, hidden_on_phone=(2, 3, 5))
        for month in reversed(months):
            for group in sorted(month.groups or (), key=lambda group: -Decimal(group.cost_usd or 0)):
                table.add(
                    Cell(f"{month.start:%Y-%m}", f"{month.start:%b %Y}"),
                    self._filter_cell(by, getattr(group, by)),
                    count(group.calls),
                    share(group.cached_token_share),
                    cost(group),
                    money(group.savings_usd),
                )
        return table

    def _teams(self, breakdown: Breakdown) -> Table:
        to_be_had = savings_by(breakdown, best_advice(self.selection), "team")
        headings = ["Team", "Spent", "Cached share", "Saved by caching", "Still to be had (predicted)"]
        table = Table("Teams", headings, hidden_on_phone=(1, 3))
        for group in sorted(breakdown.groups("team"), key=lambda group: -to_be_had[group.team]):
            table.add(
                self._filter_cell("team", group.team),
                cost(group),
                share(group.cached_token_share),
                money(group.savings_usd),
                money(round(to_be_had[group.team], 2)),
            )
        return table

    def _filter_cell(self, label: str, value: str | None) -> Cell:
        if value is None:
            return Cell(None, _NONE)
        return Cell(value, url=self.here(**{label: value}))


def _values_by_cost(months: list[Period], by: str) -> list[str]:
    totals: dict[str, Decimal] = defaultdict(Decimal)
    for month in months:
        for group in month.groups or ():
            totals[getattr(group, by) or _NONE] += Decimal(group.cost_usd or 0)
    return sorted(totals, key=lambda value: -totals[value])


def _bars(months: list[Period], by: str, legend: list[str]) -> list[tuple[Period, list[_Section]]]:
    longest = max((Decimal(month.cost_usd or 0) for month in months), default=0) or 1
    bars = []
    for month in months:
        costs = {getattr(group, by) or _NONE: Decimal(group.cost_usd or 0) for group in month.groups or ()}
        amounts = [costs.pop(value, Decimal(0)) for value in legend]
        amounts.append(sum(costs.values(), Decimal(0)))
        sections = []
        left = Decimal(0)
        for colour, (value, amount) in enumerate(zip([*legend, _OTHERS], amounts, strict=True)):
            width = amount / longest * 100
            if amount:
                sections.append(_Section(colour, f"{value}: {dollars(amount)}", f"{left:.2f}", f"{width:.2f}"))
            left += width
        bars.append((month, sections))
    return bars
