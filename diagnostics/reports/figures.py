"""From summed tokens to rates and money."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal, localcontext
from typing import Any, NamedTuple

from msgspec import UNSET, Struct, UnsetType

from diagnostics.pipeline.lines import RollupKey, RollupTotals, summed
from diagnostics.pricing.book import StoredPrice
from diagnostics.storage.models.rollups import RENEWAL, RENEWAL_OUTCOMES
from holacache.catalog.prices import EXACT, Rates, cost_and_savings, output_cost, plain_decimal
from holacache_client.rules.events import OUTCOMES, RATED_OUTCOMES, Outcome

# A choice: how many lines of one key a tally holds before it sums them, which bounds its memory.
_MOST_UNSUMMED = 1000
# The cost of a call with any other outcome is an estimate.
_BILLED_OUTCOMES = RATED_OUTCOMES | {RENEWAL}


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


class KeepAlive(Struct):
    """Renewals of cache entries. They are in no count of calls, outcome, rate or tokens."""

    calls: int
    # With their output. It is part of `input_cost_usd`, and has been taken off `savings_usd`.
    cost_usd: str | None
    # Those that have no price. It is left out if there are none.
    unpriced_calls: int | UnsetType = UNSET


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
    # The output of the calls in `input_cost_usd`.
    output_cost_usd: str | None
    # Failed, cancelled and unknown calls that reported tokens.
    estimated_cost_usd: str | None
    # The sum of the three costs.
    cost_usd: str | None
    keep_alive: KeepAlive
    # Of priced calls whose price has no rate for output. It is left out if there are none.
    unpriced_output_tokens: int | UnsetType = UNSET
    # The same for failed, cancelled and unknown calls that have no price.
    unestimated_tokens: int | UnsetType = UNSET


MONEY_FIELDS = ("cost_usd", "input_cost_usd", "output_cost_usd", "estimated_cost_usd", "savings_usd")


class Tally:
    """Collects rollup lines, each a `RollupKey` with its `RollupTotals`, and turns them into `Figures`."""

    def __init__(self, lines: Iterable[tuple[RollupKey, Sequence[int]]] = ()) -> None:
        # For speed, keys and totals may be plain slices of database rows, and are summed many at a time.
        self.lines: dict[tuple[Any, ...], list[Sequence[int]]] = defaultdict(list)
        self.pending = 0
        self.add(lines)

    @classmethod
    def of(cls, tallies: Iterable["Tally"]) -> "Tally":
        """One tally that holds all of these."""
        merged = cls()
        for tally in tallies:
            merged.merge(tally)
        return merged

    def merge(self, other: "Tally") -> None:
        self.pending += other.pending
        for key, unsummed in other.lines.items():
            self.lines[key] += unsummed

    def subtract(self, other: "Tally") -> None:
        for key, unsummed in other.lines.items():
            self.lines[key].append([-total for total in summed(unsummed)])

    def add(self, lines: Iterable[tuple[RollupKey, Sequence[int]]]) -> None:
        for key, totals in lines:
            unsummed = self.lines[key]
            unsummed.append(totals)
            if len(unsummed) > _MOST_UNSUMMED:
                unsummed[:] = [summed(unsummed)]

    def figures(self, prices: Mapping[int, StoredPrice]) -> dict[str, Any]:
        """The fields of `Figures`, as keyword arguments for it or for a subclass."""
        all_lines = self._sum_by_key()
        lines = {key: totals for key, totals in all_lines.items() if key.outcome not in RENEWAL_OUTCOMES}
        total = _sum(lines.values())
        known = _sum(totals for key, totals in lines.items() if key.outcome != "unknown")
        known_input = known.uncached + known.cache_read + known.cache_write
        calls_by_outcome = _calls_by("outcome", lines)
        outcomes = {outcome: calls_by_outcome.get(outcome, 0) for outcome in OUTCOMES}
        reasons = _calls_by("reason", lines)
        renewal_cost = _renewal_cost(all_lines, prices)
        money = _money(lines, prices, renewal_cost)
        return {
            "calls": total.calls,
            "pending": self.pending,
            "outcomes": outcomes,
            "rates": _outcome_rates(calls_by_outcome),
            "cached_token_share": _share(known.cache_read, known_input),
            "tokens": Tokens(total.uncached, total.cache_read, total.cache_write, total.output),
            "bypass_reasons": _calls_by("bypass_reason", lines),
            "invalidation_reasons": reasons,
            "unpriced_calls": total.unpriced,
            "invalidation_cost_usd": {reason: money.loss_by_reason.get(reason) for reason in reasons},
            "input_cost_usd": money.input_cost,
            "savings_usd": money.savings,
            "keep_alive": _keep_alive(all_lines, renewal_cost, money.input_cost),
            **_other_costs(all_lines, prices, money.input_cost),
        }

    def all_tokens(self) -> Tokens:
        """With those of renewals, as a provider counts them."""
        total = _sum(self._sum_by_key().values())
        return Tokens(total.uncached, total.cache_read, total.cache_write, total.output)

    def is_empty(self) -> bool:
        return not (self.pending or any(any(summed(unsummed)) for unsummed in self.lines.values()))

    def _sum_by_key(self) -> dict[RollupKey, RollupTotals]:
        lines = {}
        for key, unsummed in self.lines.items():
            totals = summed(unsummed)
            # The sum is kept, so that merging this tally into another does not repeat the work.
            unsummed[:] = [totals]
            # A line of zeros is what remains of calls that were repriced or merged.
            if any(totals):
                lines[RollupKey(*key)] = RollupTotals(*totals)
        return lines


def _sum(lines: Iterable[RollupTotals]) -> RollupTotals:
    columns = zip(*lines, strict=True)
    return RollupTotals(*map(sum, columns))


def _share(part: int, whole: int) -> float | None:
    if not whole:
        return None
    return part / whole


def _outcome_rates(calls_by_outcome: Mapping[str, int]) -> OutcomeRates:
    rated = sum(calls_by_outcome.get(outcome, 0) for outcome in RATED_OUTCOMES)
    return OutcomeRates(
        hit=_share(calls_by_outcome.get("hit", 0), rated),
        miss=_share(calls_by_outcome.get("miss", 0), rated),
        bypass=_share(calls_by_outcome.get("bypassed", 0), rated),
    )


def _calls_by(key_field: str, lines: Mapping[RollupKey, RollupTotals]) -> dict[str, int]:
    """The number of calls for each value of one field of `RollupKey`. An empty value means none, and is left out."""
    counts: Counter[str] = Counter()
    for key, totals in lines.items():
        counts[getattr(key, key_field)] += totals.calls
    return {value: calls for value, calls in sorted(counts.items()) if value}


class _Money(NamedTuple):
    """Exact decimal strings in US dollars. The first two are None if no line has a price."""

    input_cost: str | None
    savings: str | None
    # What the lost tokens cost beyond a cache read, by invalidation reason.
    loss_by_reason: dict[str, str]


def _renewal_cost(lines: Mapping[RollupKey, RollupTotals], prices: Mapping[int, StoredPrice]) -> Decimal | None:
    """None if no renewal has a price."""
    priced = {key: totals for key, totals in lines.items() if key.price_id and key.outcome == RENEWAL}
    if not priced:
        return None
    with localcontext(EXACT):
        return sum((_whole_cost(key, totals, prices) for key, totals in priced.items()), Decimal(0))


def _whole_cost(key: RollupKey, totals: RollupTotals, prices: Mapping[int, StoredPrice]) -> Decimal:
    rates = prices[key.price_id].price.rates(key.tier)
    cost, _ = cost_and_savings(rates, totals.uncached, totals.cache_read, {key.write_ttl: totals.cache_write})
    return EXACT.add(cost, output_cost(rates, totals.output))


def _keep_alive(lines: Mapping[RollupKey, RollupTotals], cost: Decimal | None, input_cost: str | None) -> KeepAlive:
    renewals = _sum(totals for key, totals in lines.items() if key.outcome in RENEWAL_OUTCOMES)
    if input_cost is None or (cost is None and renewals.unpriced):
        return KeepAlive(renewals.calls, None, renewals.unpriced or UNSET)
    return KeepAlive(renewals.calls, plain_decimal(cost or Decimal(0)), renewals.unpriced or UNSET)


def _money(
    lines: Mapping[RollupKey, RollupTotals], prices: Mapping[int, StoredPrice], renewal_cost: Decimal | None
) -> _Money:
    priced = {key: totals for key, totals in lines.items() if key.price_id and key.outcome in RATED_OUTCOMES}
    if not priced and renewal_cost is None:
        return _Money(input_cost=None, savings=None, loss_by_reason={})

    # Without caching there would be no renewals, so they save nothing by what they read.
    total_cost = renewal_cost or Decimal(0)
    total_savings = EXACT.subtract(0, total_cost)
    losses: dict[str, Decimal] = defaultdict(Decimal)
    with localcontext(EXACT):
        # Exact arithmetic is slow, so the lines that share their rates are priced together.
        by_rates: dict[tuple[int, int, int], list[RollupTotals]] = defaultdict(list)
        for key, totals in priced.items():
            by_rates[key.price_id, key.tier, key.write_ttl].append(totals)
            losses[key.reason] += _loss(prices[key.price_id].price.rates(key.tier), key.write_ttl, totals)
        for (price_id, tier, ttl), same_rates in by_rates.items():
            rates = prices[price_id].price.rates(tier)
            totals = _sum(same_rates)
            cost, savings = cost_and_savings(rates, totals.uncached, totals.cache_read, {ttl: totals.cache_write})
            total_cost += cost
            total_savings += savings
    return _Money(
        input_cost=plain_decimal(total_cost),
        savings=plain_decimal(total_savings),
        loss_by_reason={reason: plain_decimal(loss) for reason, loss in losses.items()},
    )


def _loss(rates: Rates, ttl: int, totals: RollupTotals) -> Decimal:
    """What the lost tokens cost beyond a cache read."""
    lost_tokens = totals.lost_uncached + totals.lost_written
    if not lost_tokens:
        return Decimal(0)
    cost_to_resend, _ = cost_and_savings(rates, totals.lost_uncached, 0, {ttl: totals.lost_written})
    cost_if_read, _ = cost_and_savings(rates, 0, lost_tokens, {})
    return EXACT.subtract(cost_to_resend, cost_if_read)


def _other_costs(
    lines: Mapping[RollupKey, RollupTotals], prices: Mapping[int, StoredPrice], input_cost: str | None
) -> dict[str, Any]:
    """The fields of `Figures` that complete the input's cost to the whole."""
    priced = {key: totals for key, totals in lines.items() if key.price_id}
    unestimated = _sum(
        totals for key, totals in lines.items() if not key.price_id and key.outcome not in _BILLED_OUTCOMES
    )
    output = estimated = Decimal(0)
    unpriced_output = 0
    with localcontext(EXACT):
        for key, totals in priced.items():
            rates = prices[key.price_id].price.rates(key.tier)
            if rates.output is None:
                unpriced_output += totals.output
            if key.outcome in RATED_OUTCOMES:
                output += output_cost(rates, totals.output)
            elif key.outcome not in _BILLED_OUTCOMES:
                estimated += _whole_cost(key, totals, prices)
        whole = Decimal(input_cost or 0) + output + estimated
    return {
        "output_cost_usd": None if input_cost is None else plain_decimal(output),
        "estimated_cost_usd": plain_decimal(estimated) if priced else None,
        "cost_usd": plain_decimal(whole) if priced else None,
        "unpriced_output_tokens": unpriced_output or UNSET,
        "unestimated_tokens": unestimated.tokens or UNSET,
    }
