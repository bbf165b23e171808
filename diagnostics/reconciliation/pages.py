"""The page that sets the providers' bills beside our figures."""

from typing import Any

from diagnostics.reconciliation.services import Comparison, reconcile, token_count, total_of, unreported_share_of
from diagnostics.reports.pages.filters import FilteredPage, Picker
from tenants.web import formats
from tenants.web.tables import Cell, Table, count, money, share


class Bill(FilteredPage):
    section = "spend"
    title = "Against the bill"
    template = "diagnostics/reconciliation/bill.html"
    # A provider knows no workspace, agent or team.
    dimension_names = ("provider",)
    pickers: list[Picker] = []

    def default_period(self) -> str:
        return "all"

    def context(self) -> dict[str, Any]:
        comparisons = reconcile(self.selection)
        closed = [each for each in comparisons if each.is_closed]
        figures = {
            "Billed": formats.dollars(total_of([each.billed_usd for each in closed])),
            "Our figure": formats.dollars(total_of([each.cost_usd for each in closed])),
            "Nobody reported": formats.percent(unreported_share_of(closed)),
            "Cached share": formats.percent(_cached_share(closed)),
            "Caching saved (est.)": formats.dollars(total_of([each.provider_savings_usd for each in closed])),
        }
        return {"figures": figures, "days": _table(comparisons)}


def _cached_share(comparisons: list[Comparison]) -> float | None:
    tokens = [each.provider_tokens for each in comparisons]
    input_tokens = sum(token_count(each) - each.output for each in tokens)
    return sum(each.cache_read for each in tokens) / input_tokens if input_tokens else None


def _table(comparisons: list[Comparison]) -> Table:
    headings = ["Day (UTC)", "Model", "Billed", "Our figure", "Tokens", "Unreported", "Cached share", "Saved"]
    table = Table(
        "By day and model", headings, "No day of this period has been imported.", hidden_on_phone=(3, 4, 6, 7)
    )
    for each in reversed(comparisons):
        table.add(
            Cell(each.day.isoformat(), note="" if each.is_closed else "Not closed"),
            Cell(each.model, each.model or "(no model)", note=each.provider),
            money(each.billed_usd),
            money(each.cost_usd),
            count(token_count(each.provider_tokens)),
            share(each.unreported_share),
            share(_cached_share([each])),
            money(each.provider_savings_usd),
        )
    return table
