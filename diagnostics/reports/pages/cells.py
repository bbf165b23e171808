"""How pages show a total cost, and the part of it that keep-alives are."""

from typing import Protocol

from msgspec import Struct

from diagnostics.reports.figures import KeepAlive
from tenants.web.formats import counted, dollars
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


def keep_alive_words(keep_alive: KeepAlive) -> str:
    """Empty if there were none."""
    if not keep_alive.calls:
        return ""
    renewals = counted(keep_alive.calls, "keep-alive")
    if keep_alive.cost_usd is None:
        return f"The amounts leave out {renewals}, for want of a price."
    words = f"Savings are net of {dollars(keep_alive.cost_usd)} for {renewals}"
    if keep_alive.unpriced_calls:
        words += f", {keep_alive.unpriced_calls:,} of them with no price"
    return f"{words}."
