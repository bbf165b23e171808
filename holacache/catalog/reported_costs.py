"""Compares a call's cost with Claude Code's own estimate, which reflects things that its telemetry does not name."""

from collections.abc import Mapping
from decimal import Decimal

from holacache.catalog.prices import Rates, cost_and_savings

_MICROS_PER_DOLLAR = 1_000_000
# The estimate is a float, rounded to a millionth of a dollar.
_ROUNDING_MICROS = 2


def cost_micros(rates: Rates, uncached: int, read: int, writes: Mapping[int, int], output: int) -> Decimal | None:
    """The whole cost of a call, in millionths of a dollar. None if a rate is missing."""
    if rates.output is None or not rates.has_write_rates(writes):
        return None
    input_cost, _ = cost_and_savings(rates, uncached, read, writes)
    # A rate for a million tokens is also the millionths for one.
    return input_cost * _MICROS_PER_DOLLAR + output * rates.output


def agree(reported_micros: int, our_micros: Decimal) -> bool:
    return abs(reported_micros - our_micros) <= _ROUNDING_MICROS
