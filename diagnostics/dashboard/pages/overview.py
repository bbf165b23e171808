"""The overview: cached share and cost, how they moved over time, and where the cache was lost or bypassed."""

from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse

from diagnostics.dashboard.pages.gaps import earlier_calls, gap_notices, pending_words
from diagnostics.dashboard.pages.notices import amount_or_zero, ranked_notices
from diagnostics.reports.pages.cells import cost, keep_alive_words
from diagnostics.reports.pages.charts import METRICS, Change, change_in, over_time
from diagnostics.reports.pages.filters import FilteredPage
from diagnostics.reports.summary import SERIES_LABELS, Breakdown, Group, Summary, summarise
from diagnostics.storage.models.events import Series
from holacache_client.rules.dimensions import DIMENSIONS
from holacache_client.rules.reasons import BYPASSES, LOSSES
from tenants.web import formats
from tenants.web.onboarding import first_steps
from tenants.web.tables import Cell, Table, count, money, share

# The title of each label that has a ranking of its own.
_RANKED_BY = {dimension.name: dimension.title for dimension in DIMENSIONS if dimension.is_on_overview}
_RANKED_BY["workspace"] = "Workspace"
# A choice: how many rows a ranking shows before "Show all".
_ROWS_SHOWN = 9
# Choices: how many notices show at first, and how many about money there are at most.
_TOP_NOTICES = 3
_MOST_RANKED_NOTICES = 30


class Headline(NamedTuple):
    """One of the large figures, which is also a tab of the chart."""

    label: str
    figure: Cell
    change: Change
    url: str
    is_current: bool


class Overview(FilteredPage):
    section = "overview"
    title = "Overview"
    template = "diagnostics/dashboard/overview.html"

    @cached_property
    def is_empty(self) -> bool:
        return not Series.objects.filter(workspace__in=self.selection.workspaces).exists()

    def get(self, request: HttpRequest, **path: Any) -> HttpResponse:
        if request.headers.get("HX-Request"):
            return self._answer_poll()
        return super().get(request, **path)

    def _answer_poll(self) -> HttpResponse:
        """A page with no figures polls until there are some, and is then told to reload."""
        total = summarise(self.selection)
        if self.is_empty or _awaits_first_figures(total):
            return HttpResponse(status=204)
        return HttpResponse(status=204, headers={"HX-Refresh": "true"})

    def context(self) -> dict[str, Any]:
        if self.is_empty:
            self.template = "tenants/web/first_steps.html"
            return first_steps(self)

        breakdown = Breakdown(self.selection, SERIES_LABELS)
        groups = {label: breakdown.groups(label) for label in _RANKED_BY}
        total = breakdown.summary()
        notices = [
            *ranked_notices(self, breakdown, groups["agent"])[:_MOST_RANKED_NOTICES],
            *gap_notices(self, total, groups),
        ]
        plotted = self.request.GET.get("plot", "")
        if plotted not in METRICS:
            plotted = "cached"
        headlines = self._headlines(total, plotted)
        chart, periods = over_time(self.selection, METRICS[plotted])
        rankings = {f"by_{label}": self._ranking(label, groups[label]) for label in _RANKED_BY}
        return {
            "total": total,
            "must_poll": _awaits_first_figures(total),
            "status": self._status(total),
            "savings_words": self._savings_words(total),
            "keep_alive_words": keep_alive_words(total.keep_alive),
            "top_notices": notices[:_TOP_NOTICES],
            "more_notices": notices[_TOP_NOTICES:],
            "pending_words": pending_words(self.selection, total.pending),
            "earlier_calls": earlier_calls(self),
            "headlines": headlines,
            "chart": chart,
            "outcome_counts": _outcome_counts(total),
            "periods": periods,
            "losses": self._losses(total),
            "bypasses": self._bypasses(total),
            "rankings": list(rankings.values()),
            # By name too, for their CSV links.
            **rankings,
        }

    def _status(self, total: Summary) -> str:
        """The sentence that heads the page."""
        period = self.period_words
        if _awaits_first_figures(total):
            return "The first figures are on their way."
        if not total.calls:
            return f"No calls match {period}."
        if total.savings_usd is None:
            return f"No call {period} could be priced."
        if self.selection.column_filters:
            amount = formats.dollars(total.input_cost_usd)
            calls = formats.counted(total.calls, "call")
            return f"The input of the {calls} with that reason cost an estimated {amount} {period}."
        cached = formats.percent(total.cached_token_share)
        return f"{cached} of input came from the cache, and calls cost an estimated {formats.dollars(total.cost_usd)}."

    def _savings_words(self, total: Summary) -> str:
        """The sentence under it."""
        if total.savings_usd is None or self.selection.column_filters:
            return ""
        period = self.period_words
        savings = Decimal(total.savings_usd)
        if savings < 0:
            return f"Caching cost an estimated {formats.dollars(-savings)} more than it saved {period}."
        sentence = f"Caching saved an estimated {formats.dollars(savings)} {period}"
        if not savings:
            return f"{sentence}."
        cost_without_caching = savings + amount_or_zero(total.input_cost_usd)
        return f"{sentence}, {savings / cost_without_caching:.0%} of the input bill."

    def _headlines(self, total: Summary, plotted: str) -> list[Headline]:
        previous_total = None
        if previous_selection := self.previous_selection():
            previous_total = summarise(previous_selection)
        return [
            Headline(
                label=metric.label,
                figure=metric.cell(total),
                change=change_in(metric, total, previous_total),
                url=self.here(plot=name),
                is_current=name == plotted,
            )
            for name, metric in METRICS.items()
        ]

    def _ranking(self, label: str, groups: list[Group]) -> Table:
        """The values of one label, ranked by what caching saved or lost."""
        title = _RANKED_BY[label]
        table = Table(f"{title}s", [title, "Calls", "Cached", "Cost", "Saved"], hidden_on_phone=(1,), shown=_ROWS_SHOWN)
        largest = max((_size_of_savings(group) for group in groups), default=0)
        # By size, so that a large loss is never among the rows that are folded away.
        for group in sorted(groups, key=lambda group: (-_size_of_savings(group), -group.calls)):
            value = getattr(group, label)
            url = ""
            if value:
                url = self.here(**{label: value})
            name_cell = Cell(
                value,
                value or "(none)",
                url,
                bar=_bar_length(_size_of_savings(group), largest),
                is_loss=amount_or_zero(group.savings_usd) < 0,
            )
            cached = share(group.cached_token_share)
            table.add(name_cell, count(group.calls), cached, cost(group), money(group.savings_usd))
        return table

    def _losses(self, total: Summary) -> Table:
        table = Table("Why the cache was lost", ["Reason", "Calls", "Cost"], "No cached tokens were lost.")
        costs = {reason: amount_or_zero(amount) for reason, amount in total.invalidation_cost_usd.items()}
        largest = max(costs.values(), default=0)
        for reason in sorted(costs, key=lambda reason: -costs[reason]):
            meaning = LOSSES[reason]
            url = self.here(reason=reason, bypass=None)
            table.add(
                Cell(reason, meaning.label, url, note=meaning.fix, bar=_bar_length(costs[reason], largest)),
                count(total.invalidation_reasons[reason]),
                money(total.invalidation_cost_usd[reason]),
            )
        return table

    def _bypasses(self, total: Summary) -> Table:
        table = Table("Why calls were bypassed", ["Reason", "Calls"], "No call was bypassed.")
        calls = total.bypass_reasons
        largest = max(calls.values(), default=0)
        for reason in sorted(calls, key=lambda reason: -calls[reason]):
            meaning = BYPASSES[reason]
            url = self.here(bypass=reason, reason=None)
            table.add(
                Cell(reason, meaning.label, url, note=meaning.fix, bar=_bar_length(calls[reason], largest)),
                count(calls[reason]),
            )
        return table


def _awaits_first_figures(total: Summary) -> bool:
    return bool(total.pending) and not total.calls


def _outcome_counts(total: Summary) -> str:
    """Such as "12 calls · 9 hit · 3 miss"."""
    counts = [f"{calls:,} {outcome}" for outcome, calls in total.outcomes.items() if calls]
    return " · ".join([formats.counted(total.calls, "call"), *counts])


def _size_of_savings(group: Group) -> Decimal:
    return abs(amount_or_zero(group.savings_usd))


def _bar_length(value: Decimal | int, largest: Decimal | int) -> float:
    """The value as a percentage of the largest."""
    if largest <= 0 or value <= 0:
        return 0
    return round(float(value) / float(largest) * 100, 1)
