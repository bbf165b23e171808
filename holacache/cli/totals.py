"""What imported calls cost and saved at list prices, worked out with no server."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

from holacache.catalog.adjustments import adjustment_of
from holacache.catalog.prices import EXACT, cost_and_savings, output_cost, scaled
from holacache.catalog.shipped_prices import list_price
from holacache_client.rules.events import RATED_OUTCOMES, Event
from holacache_client.rules.usage import Usage
from holacache_client.rules.writes import writes_by_ttl


class Totals:
    """Running sums over calls. The cost and savings are None until a call has a price."""

    def __init__(self) -> None:
        self.calls = 0
        # Of the calls that say what they read.
        self._input_tokens = 0
        self._read_tokens = 0
        self.unpriced = 0
        # Of all tokens, and of the input alone.
        self.spend: Decimal | None = None
        self.cost: Decimal | None = None
        self.savings: Decimal | None = None

    @property
    def cached_share(self) -> float | None:
        if not self._input_tokens:
            return None
        return self._read_tokens / self._input_tokens

    def add(self, event: Event) -> None:
        is_call = event.purpose is None
        self.calls += is_call
        if event.usage is None:
            return
        if is_call and event.outcome != "unknown":
            self._input_tokens += event.usage.total_input
            self._read_tokens += event.usage.cache_read or 0
        is_rated = event.outcome in RATED_OUTCOMES
        amounts = _amounts(event, event.usage)
        if amounts is None:
            self.unpriced += is_rated
            return
        cost, savings, output = amounts
        self.spend = EXACT.add(self.spend or 0, EXACT.add(cost, output))
        if not is_call:
            # A keep-alive saves nothing by what it reads.
            cost = EXACT.add(cost, output)
            savings = EXACT.minus(cost)
        if is_rated:
            self.cost = EXACT.add(self.cost or 0, cost)
            self.savings = EXACT.add(self.savings or 0, savings)


def totals_by_model(events: Iterable[Event]) -> tuple[dict[str, Totals], Totals]:
    """Each model's totals, and those of all."""
    by_model: dict[str, Totals] = defaultdict(Totals)
    overall = Totals()
    for event in events:
        by_model[event.model].add(event)
        overall.add(event)
    return by_model, overall


def _amounts(event: Event, usage: Usage) -> tuple[Decimal, Decimal, Decimal] | None:
    """The input's cost, the savings, and the output's cost."""
    price = list_price(event.provider, event.model, event.time, event.service_tier)
    if price is None:
        return None
    if adjustment := adjustment_of(event.provider, event.model, event):
        price = scaled(price, adjustment.factor)
    rates = price.rates(price.tier_for(usage.total_input))
    writes = writes_by_ttl(usage.cache_write, usage.cache_write_by_ttl, event.ttl_seconds)
    if not rates.has_write_rates(writes):
        return None
    cost, savings = cost_and_savings(rates, usage.uncached or 0, usage.cache_read or 0, writes)
    return cost, savings, output_cost(rates, usage.output or 0)
