"""The likeliest reason why a seat's caching does badly, in words for an alert."""

from decimal import Decimal

from diagnostics.reports.figures import Figures
from holacache_client.rules.reasons import BYPASSES, LOSSES


def main_cause(figures: Figures) -> str:
    """The commonest bypass reason if it outnumbers every invalidation reason, and otherwise the costliest of those."""
    bypasses = figures.bypass_reasons
    losses = figures.invalidation_reasons
    if bypasses:
        commonest = max(bypasses, key=lambda reason: bypasses[reason])
        if bypasses[commonest] > max(losses.values(), default=0):
            return f"{BYPASSES[commonest].label}. {BYPASSES[commonest].fix}"
    if losses:
        costs = figures.invalidation_cost_usd
        costliest = max(losses, key=lambda reason: (Decimal(costs[reason] or 0), losses[reason]))
        return f"{LOSSES[costliest].label}. {LOSSES[costliest].fix}"
    return "No later call reads what it writes. Its sessions may be one call long."
