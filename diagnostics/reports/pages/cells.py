"""The cell for a total cost."""

from diagnostics.reports.figures import Figures
from tenants.web.tables import Cell, money


def cost(figures: Figures) -> Cell:
    """The page shows the total, and the CSV its parts too."""
    cell = money(figures.cost_usd)
    cell.parts = {
        "Cost of input": figures.input_cost_usd,
        "Cost of output": figures.output_cost_usd,
        "Estimated cost": figures.estimated_cost_usd,
    }
    return cell
