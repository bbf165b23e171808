"""The page that sets the providers' bills beside our figures."""

from collections import defaultdict
from datetime import date
from typing import Any

from diagnostics.reconciliation.services import Comparison, reconcile, token_count, total_of, unreported_share_of
from diagnostics.reports.pages.cells import CostParts, cost
from diagnostics.reports.pages.filters import FilteredPage, Picker
from tenants.web import formats
from tenants.web.tables import Cell, Table, count, money, share

# A choice.
_ROWS_SHOWN = 25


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
        return {
            "figures": figures,
            "unpriced_models": _unpriced_models(closed),
            "months": _months(closed),
            "days": _days(comparisons),
        }


def _cached_share(comparisons: list[Comparison]) -> float | None:
    tokens = [each.provider_tokens for each in comparisons]
    input_tokens = sum(token_count(each) - each.output for each in tokens)
    return sum(each.cache_read for each in tokens) / input_tokens if input_tokens else None


def _unpriced_models(comparisons: list[Comparison]) -> list[str]:
    """Those whose reads or writes are missing from the savings."""
    cached = [each for each in comparisons if each.provider_tokens.cache_read or each.provider_tokens.cache_write]
    return sorted({each.model for each in cached if each.model and each.provider_savings_usd is None})


def _months(closed: list[Comparison]) -> Table:
    """A row for each invoice."""
    by_invoice: dict[tuple[date, str], list[Comparison]] = defaultdict(list)
    for each in closed:
        by_invoice[each.day.replace(day=1), each.provider].append(each)
    headings = ["Month (UTC)", "Closed days", "Billed", "Our figure", "Unreported", "Cached share", "Saved"]
    table = Table(
        "By month and provider", headings, "The provider has closed no day yet.", hidden_on_phone=(1, 4, 5, 6)
    )
    for (month, provider), comparisons in sorted(by_invoice.items(), reverse=True):
        table.add(
            Cell(f"{month:%Y-%m}", f"{month:%b %Y}", note=provider),
            count(len({each.day for each in comparisons})),
            money(total_of([each.billed_usd for each in comparisons])),
            cost(_our_costs(comparisons)),
            share(unreported_share_of(comparisons)),
            share(_cached_share(comparisons)),
            money(total_of([each.provider_savings_usd for each in comparisons])),
        )
    return table


def _our_costs(comparisons: list[Comparison]) -> CostParts:
    amounts = {name: [getattr(each, name) for each in comparisons] for name in CostParts.__struct_fields__}
    return CostParts(**{name: total_of(each) for name, each in amounts.items()})


def _days(comparisons: list[Comparison]) -> Table:
    headings = [
        "Day (UTC)",
        "Provider",
        "Model",
        "Billed",
        "Our figure",
        "Tokens",
        "Unreported",
        "Cached share",
        "Saved",
    ]
    empty = "No day of this period has been imported."
    table = Table("By day and model", headings, empty, hidden_on_phone=(1, 5, 6, 7, 8), shown=_ROWS_SHOWN)
    for each in reversed(comparisons):
        table.add(
            Cell(each.day.isoformat(), note="" if each.is_closed else "Not closed"),
            each.provider,
            Cell(each.model, each.model or "(no model)"),
            money(each.billed_usd),
            cost(each),
            count(token_count(each.provider_tokens)),
            share(each.unreported_share),
            share(_cached_share([each])),
            money(each.provider_savings_usd),
        )
    return table
