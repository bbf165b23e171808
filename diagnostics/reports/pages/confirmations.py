"""What a deletion takes from the figures, in words."""

from diagnostics.reports.figures import Figures
from tenants.web.formats import counted, dollars


def what_goes(figures: Figures) -> str:
    """Figures outlive their raw events, so there may be far more of them than of those."""
    sentence = f"The figures of {counted(figures.calls, 'call')} go from every report"
    if figures.savings_usd is None:
        return f"{sentence}."
    return f"{sentence}: {dollars(figures.cost_usd)} of cost, and {dollars(figures.savings_usd)} of savings."
