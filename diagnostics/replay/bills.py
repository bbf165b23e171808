from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal, localcontext

from diagnostics.pipeline.lines import summed
from diagnostics.pricing.book import StoredPrice
from diagnostics.replay.simulator import Tokens, Verdict
from diagnostics.storage.calls import Call
from holacache.catalog.prices import EXACT, UNSTATED_TTL, cost_and_savings

KEEPS_THE_CALL = ("unchanged", "unjudged")


class Bill:
    """Whole tokens by price, tier and TTL. Money is worked out only at the end."""

    def __init__(self, parts: Iterable["Bill"] = ()) -> None:
        self._lines: dict[tuple[int | None, int | None, int], list[int]] = defaultdict(lambda: [0, 0, 0])
        self.verdicts: Counter[str] = Counter()
        for part in parts:
            self.verdicts += part.verdicts
            for key, line in part._lines.items():
                self._lines[key] = [*summed([self._lines[key], line])]

    def add(self, call: Call, result: Tokens | Verdict) -> None:
        if isinstance(result, str):
            self.verdicts[result] += 1
            if result not in KEEPS_THE_CALL:
                result = (call.total_input, 0, 0, UNSTATED_TTL)
            elif not call.write_split:
                ttl = call.ttl_seconds or UNSTATED_TTL
                result = (call.uncached or 0, call.cache_read or 0, call.cache_write or 0, ttl)
            else:
                for ttl, written in call.writes().items():
                    self._lines[call.price_id, call.tier, ttl][2] += written
                result = (call.uncached or 0, call.cache_read or 0, 0, UNSTATED_TTL)
        line = self._lines[call.price_id, call.tier, result[3]]
        line[0] += result[0]
        line[1] += result[1]
        line[2] += result[2]

    def tokens(self) -> list[int]:
        """Uncached, read and written."""
        return [sum(line[kind] for line in self._lines.values()) for kind in range(3)]

    def money(self, prices: Mapping[int, StoredPrice]) -> tuple[Decimal, Decimal] | None:
        """Cost and savings. None if no call was priced, or if a price has no rate for a write's TTL."""
        amounts = []
        for (price_id, tier, ttl), (uncached, read, written) in self._lines.items():
            if price_id:
                rates, writes = prices[price_id].price.rates(tier or 0), {ttl: written} if written else {}
                if not rates.prices_writes(writes):
                    return None
                amounts.append(cost_and_savings(rates, uncached, read, writes))
        with localcontext(EXACT):
            cost, savings = (sum((each[index] for each in amounts), Decimal()) for index in (0, 1))
        return (cost, savings) if amounts else None
