"""The last step of a replay: adding up the tokens of many calls, and pricing them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import NamedTuple

from msgspec import Struct

from diagnostics.pricing.book import StoredPrice
from diagnostics.replay.simulator import SimulatedTokens, Verdict
from diagnostics.storage.calls import Call
from holacache.catalog.prices import EXACT, cost_and_savings
from holacache_client.rules.events import RATED_OUTCOMES
from holacache_client.rules.writes import UNSTATED_TTL

# With these verdicts a call is billed as it really was. Any other is a bypass reason.
KEEPS_THE_CALL = ("unchanged", "unjudged")

# The id of a price, its tier, and the TTL of the writes. It is a plain tuple for speed.
_LineKey = tuple[int | None, int | None, int]


class InputTokens(Struct):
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


class Bill:
    """The input tokens of many calls, by price, tier and TTL. Money is worked out only at the end."""

    def __init__(self, bills: Iterable["Bill"] = ()) -> None:
        """It starts as the sum of `bills`."""
        self._lines: dict[_LineKey, InputTokens] = defaultdict(InputTokens)
        self.verdicts: Counter[str] = Counter()
        for bill in bills:
            self.verdicts += bill.verdicts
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
