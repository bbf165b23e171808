"""From summed tokens to rates and money."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal, localcontext
from typing import Any

from msgspec import Struct

from diagnostics.pipeline.lines import RollupKey, RollupTotals, summed
from diagnostics.pricing.book import StoredPrice
from holacache.catalog.prices import EXACT, cost_and_savings, plain_decimal
from holacache_client.rules.events import OUTCOMES, RATED_OUTCOMES, Outcome

_MOST_UNSUMMED = 1000


class OutcomeRates(Struct):
    """Shares of hit + miss + bypassed, and null when that is 0."""

    hit: float | None
    miss: float | None
    bypass: float | None


class Tokens(Struct):
    uncached: int
    cache_read: int
    cache_write: int
    output: int


class Figures(Struct, kw_only=True):
    """Money is an exact decimal string in US dollars, and null where no call was priced."""

    calls: int
    pending: int
    outcomes: dict[Outcome, int]
    rates: OutcomeRates
    cached_token_share: float | None
    tokens: Tokens
    bypass_reasons: dict[str, int]
    invalidation_reasons: dict[str, int]
    invalidation_cost_usd: dict[str, str | None]
    input_cost_usd: str | None
    savings_usd: str | None
    unpriced_calls: int


class Tally:
    def __init__(self, lines: Iterable[tuple[RollupKey, Sequence[int]]] = ()) -> None:
        # By `RollupKey`. They are summed many at a time, which is quicker than one by one.
        self.lines: dict[tuple[Any, ...], list[Sequence[int]]] = defaultdict(list)
        self.pending = 0
        self.add(lines)

    @classmethod
    def of(cls, parts: Iterable["Tally"]) -> "Tally":
        whole = cls()
        for part in parts:
            whole.pending += part.pending
            for kind, lines in part.lines.items():
                whole.lines[kind] += lines
        return whole

    def add(self, lines: Iterable[tuple[RollupKey, Sequence[int]]]) -> None:
        for kind, amounts in lines:
            (waiting := self.lines[kind]).append(amounts)
            if len(waiting) > _MOST_UNSUMMED:
                waiting[:] = [summed(waiting)]

    def figures(self, prices: Mapping[int, StoredPrice]) -> dict[str, Any]:
        """The fields of `Figures`."""
        for waiting in self.lines.values():
            waiting[:] = [summed(waiting)]
        # A line of zeros is what remains of calls that were repriced or merged.
        lines = {RollupKey(*kind): RollupTotals(*amounts) for kind, (amounts,) in self.lines.items() if any(amounts)}
        total = _sum(lines.values())
        known = _sum(amounts for kind, amounts in lines.items() if kind.outcome != "unknown")
        outcomes, reasons = _calls_by("outcome", lines), _calls_by("reason", lines)
        rated = sum(outcomes.get(outcome, 0) for outcome in RATED_OUTCOMES)
        return {
            "calls": total.calls,
            "pending": self.pending,
            "outcomes": {outcome: outcomes.get(outcome, 0) for outcome in OUTCOMES},
            "rates": OutcomeRates(*(_share(outcomes.get(name, 0), rated) for name in ("hit", "miss", "bypassed"))),
            "cached_token_share": _share(known.cache_read, known.uncached + known.cache_read + known.cache_write),
            "tokens": Tokens(total.uncached, total.cache_read, total.cache_write, total.output),
            "bypass_reasons": _calls_by("bypass_reason", lines),
            "invalidation_reasons": reasons,
            "unpriced_calls": total.unpriced,
            **_money(lines, reasons, prices),
        }


def _sum(lines: Iterable[RollupTotals]) -> RollupTotals:
    return RollupTotals(*map(sum, zip(*lines, strict=True)))


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _calls_by(field: str, lines: Mapping[RollupKey, RollupTotals]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for kind, amounts in lines.items():
        counts[getattr(kind, field)] += amounts.calls
    return {name: calls for name, calls in sorted(counts.items()) if name}


def _money(
    lines: Mapping[RollupKey, RollupTotals], reasons: Iterable[str], prices: Mapping[int, StoredPrice]
) -> dict[str, Any]:
    sums: dict[str, Decimal] = defaultdict(Decimal)
    with localcontext(EXACT):
        for kind, amounts in lines.items():
            if not kind.price_id:
                continue
            rates, ttl = prices[kind.price_id].price.rates(kind.tier), kind.write_ttl
            cost, savings = cost_and_savings(rates, amounts.uncached, amounts.cache_read, {ttl: amounts.cache_write})
            resent, _ = cost_and_savings(rates, amounts.lost_uncached, 0, {ttl: amounts.lost_written})
            if_read, _ = cost_and_savings(rates, 0, amounts.lost_uncached + amounts.lost_written, {})
            sums["cost"] += cost
            sums["savings"] += savings
            sums[kind.reason] += resent - if_read
    shown = {name: plain_decimal(amount) for name, amount in sums.items()}
    return {
        "invalidation_cost_usd": {reason: shown.get(reason) for reason in reasons},
        "input_cost_usd": shown.get("cost"),
        "savings_usd": shown.get("savings"),
    }
