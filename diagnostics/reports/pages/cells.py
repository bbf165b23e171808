"""The cell for a total cost."""

from typing import Protocol

from msgspec import Struct

from tenants.web.tables import Cell, money


class Costs(Protocol):
    cost_usd: str | None
    input_cost_usd: str | None
    output_cost_usd: str | None
    estimated_cost_usd: str | None


class CostParts(Struct):
    """`Costs`, for what has no report of its own."""

    cost_usd: str | None
    input_cost_usd: str | None
    output_cost_usd: str | None
    estimated_cost_usd: str | None


def cost(figures: Costs) -> Cell:
    """The page shows the total, and the CSV its parts too."""
    cell = money(figures.cost_usd)
    cell.parts = {
        "Cost of input": figures.input_cost_usd,
        "Cost of output": figures.output_cost_usd,
        "Estimated cost": figures.estimated_cost_usd,
    }
    return cell
