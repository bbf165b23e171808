"""The last step of a replay: adding up the tokens of many calls, and pricing them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec import Struct

from diagnostics.pricing.book import StoredPrice
from diagnostics.replay.simulator import SimulatedTokens, Verdict
from diagnostics.storage.calls import Call
from holacache.catalog.prices import EXACT, cost_and_savings, output_cost
from holacache_client.rules.events import RATED_OUTCOMES
from holacache_client.rules.writes import UNSTATED_TTL

# With these verdicts a call is billed as it really was. Any other is a bypass reason.
KEEPS_THE_CALL = ("unchanged", "unjudged")

# The id of a price, its tier, and the TTL of the writes. It is a plain tuple for speed.
_LineKey = tuple[int | None, int | None, int]


class InputTokens(Struct, gc=False):
    uncached: int = 0
    read: int = 0
    written: int = 0

    @property
    def total(self) -> int:
        return self.uncached + self.read + self.written

    def add(self, other: "InputTokens") -> None:
        self.uncached += other.uncached
        self.read += other.read
        self.written += other.written


class Money(NamedTuple):
    cost: Decimal
    savings: Decimal


class _InputBill:
    """The input tokens of many calls, by price, tier and TTL. Money is worked out only at the end."""

    # Advice holds some thirty bills for each seat, so they are kept small.
    __slots__ = ("_lines", "verdicts")

    def __init__(self, bills: Iterable["_InputBill"]) -> None:
        """It starts as the sum of `bills`."""
        self._lines: dict[_LineKey, InputTokens] = defaultdict(InputTokens)
        self.verdicts: dict[str, int] = defaultdict(int)
        for bill in bills:
            for verdict, calls in bill.verdicts.items():
                self.verdicts[verdict] += calls
            for key, line in bill._lines.items():
                self._lines[key].add(line)

    def add(self, call: Call, result: SimulatedTokens | Verdict) -> None:
        """Bill one call, by what the simulator made of it."""
        # An estimated cost is no part of the input's cost, which a replay is about.
        price_id = call.price_id if call.outcome in RATED_OUTCOMES else None
        if not isinstance(result, str):
            uncached, read, written, ttl = result
        elif result in KEEPS_THE_CALL:
            self.verdicts[result] += 1
            uncached = call.uncached or 0
            read = call.cache_read or 0
            if call.write_split:
                # Each of its writes goes on the line of its own TTL.
                for write_ttl, tokens in call.writes().items():
                    self._lines[price_id, call.tier, write_ttl].written += tokens
                written = 0
                ttl = UNSTATED_TTL
            else:
                written = call.cache_write or 0
                ttl = call.ttl_seconds or UNSTATED_TTL
        else:
            self.verdicts[result] += 1
            uncached = call.total_input
            read = written = 0
            ttl = UNSTATED_TTL
        line = self._lines[price_id, call.tier, ttl]
        line.uncached += uncached
        line.read += read
        line.written += written

    def tokens(self) -> InputTokens:
        tokens = InputTokens()
        for line in self._lines.values():
            tokens.add(line)
        return tokens

    def has_rates(self, prices: Mapping[int, StoredPrice]) -> bool:
        """Whether every write that has a price has a rate for its TTL."""
        return all(
            prices[price_id].price.rates(tier or 0).has_write_rates([ttl])
            for (price_id, tier, ttl), line in self._lines.items()
            if price_id and line.written
        )

    def money(self, prices: Mapping[int, StoredPrice]) -> Money | None:
        """The cost and savings of the priced calls. None if there are none, or if a write's TTL has no rate."""
        if not self.has_rates(prices):
            return None
        total_cost = total_savings = Decimal()
        has_priced_calls = False
        for (price_id, tier, ttl), line in self._lines.items():
            if not price_id:
                continue
            rates = prices[price_id].price.rates(tier or 0)
            writes = {}
            if line.written:
                writes[ttl] = line.written
            cost, savings = cost_and_savings(rates, line.uncached, line.read, writes)
            total_cost = EXACT.add(total_cost, cost)
            total_savings = EXACT.add(total_savings, savings)
            has_priced_calls = True
        if not has_priced_calls:
            return None
        return Money(total_cost, total_savings)


class RenewalBill:
    """The keep-alives on a bill. All that they cost counts, even their output."""

    def __init__(self, parts: Sequence["RenewalBill"]) -> None:
        """It starts as the sum of `parts`."""
        self.count: int = sum(part.count for part in parts)
        self._input: _InputBill = _InputBill(part._input for part in parts)
        # By price and tier.
        self._output: Counter[tuple[int, int]] = sum((part._output for part in parts), Counter())

    def add_real(self, renewal: Call) -> None:
        self.count += 1
        self._input.add(renewal, "unchanged")
        if renewal.output and renewal.price_id and renewal.outcome in RATED_OUTCOMES:
            self._output[renewal.price_id, renewal.tier or 0] += renewal.output

    def add_simulated(self, call: Call, tokens: int, count: int) -> None:
        """Renewals that each read this much of the call's prompt."""
        self.count += count
        self._input.add(call, (0, tokens * count, 0, UNSTATED_TTL))

    def cost(self, prices: Mapping[int, StoredPrice]) -> Decimal | None:
        """None if none of them has a price."""
        money = self._input.money(prices)
        if money is None:
            return None
        cost = money.cost
        for (price_id, tier), tokens in self._output.items():
            cost = EXACT.add(cost, output_cost(prices[price_id].price.rates(tier), tokens))
        return cost


class Bill(_InputBill):
    """Calls and their renewals. As in a summary, the renewals are in the money and not in the tokens."""

    __slots__ = ("_renewals",)

    def __init__(self, bills: Iterable["Bill"] = ()) -> None:
        bills = list(bills)
        super().__init__(bills)
        parts = [bill._renewals for bill in bills if bill._renewals]
        self._renewals: RenewalBill | None = RenewalBill(parts) if parts else None

    @property
    def renewals(self) -> RenewalBill:
        """Made when it is first needed. Most bills never have one."""
        self._renewals = self._renewals or RenewalBill([])
        return self._renewals

    def money(self, prices: Mapping[int, StoredPrice]) -> Money | None:
        money = super().money(prices)
        renewal_cost = self._renewals.cost(prices) if self._renewals else None
        if renewal_cost is None or not self.has_rates(prices):
            return money
        cost, savings = money or Money(Decimal(), Decimal())
        return Money(EXACT.add(cost, renewal_cost), EXACT.subtract(savings, renewal_cost))
