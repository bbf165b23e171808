"""Prices every keep-alive horizon at every TTL from two histograms, since a trial for each would be slow."""

from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from math import ceil

from diagnostics.pricing.book import StoredPrice
from diagnostics.replay.behaviour import CacheBehaviour
from diagnostics.replay.callers import Caller
from diagnostics.replay.observer import CacheObservation
from diagnostics.replay.simulator import Scenario, renewed_entry, simulate
from diagnostics.replay.waits import Wait
from diagnostics.storage.calls import Call
from holacache.catalog.prices import cost_and_savings
from holacache_client.rules.keep_alive import most_renewals, renewal_interval
from holacache_client.rules.settings import LONGEST_KEEP_ALIVE_SECONDS

# A choice: advice gives horizons in steps of 5 minutes.
_STEP_SECONDS = 300


def horizons_for(ttl: int) -> list[int]:
    """The shortest horizon for each number of renewals, from none up."""
    by_renewals: dict[int, int] = {}
    for horizon in range(0, LONGEST_KEEP_ALIVE_SECONDS + 1, _STEP_SECONDS):
        by_renewals.setdefault(most_renewals(ttl, horizon), horizon)
    return list(by_renewals.values())


@lru_cache
def _by_renewals(scenario: Scenario, ttl: int) -> tuple[Scenario, ...]:
    """The scenario, by the most renewals that it sends. Most seats have the same settings, so they share these."""
    counts = range(most_renewals(ttl, LONGEST_KEEP_ALIVE_SECONDS) + 1)
    return tuple(scenario._replace(keep_alive_seconds=renewals * renewal_interval(ttl)) for renewals in counts)


class Horizons:
    """What a seat's first, second and further renewals after a call would read, and what they would save, at a TTL."""

    def __init__(self, scenario: Scenario, ttl: int, behaviour: CacheBehaviour, caller: Caller) -> None:
        self._ttl = ttl
        self._interval = renewal_interval(ttl)
        self._behaviour = behaviour
        self._caller = caller
        self._scenarios = _by_renewals(scenario, ttl)
        # Tokens that would be read and not written: by price, tier, and the renewals that it takes.
        self._bridged: Counter[tuple[int, int, int]] = Counter()
        # Tokens that renewals would read: by price, tier, and which renewals read them.
        self._renewed: Counter[tuple[int, int, range]] = Counter()

    def note_call(self, call: Call, observation: CacheObservation) -> None:
        if not (call.price_id and observation.possible_horizon):
            return
        candidates = observation.own_candidates + observation.shared_candidates
        long_pauses = [idle for _, idle in candidates if idle > self._ttl]
        if not long_pauses:
            return
        read = self._read(call, observation, 0)
        for renewals in sorted({ceil((idle - self._ttl) / self._interval) for idle in long_pauses}):
            if renewals >= len(self._scenarios):
                return
            longer_read = self._read(call, observation, renewals)
            self._bridged[call.price_id, call.tier or 0, renewals] += longer_read - read
            read = longer_read

    def _read(self, call: Call, observation: CacheObservation, renewals: int) -> int:
        result = simulate(call, observation, self._scenarios[renewals], self._behaviour, self._caller, tagged=None)
        if isinstance(result, str):
            return call.cache_read or 0
        _, read, _, _ = result
        return read

    def note_wait(self, wait: Wait) -> None:
        call = wait.call
        renewals = wait.renewals(self._ttl, LONGEST_KEEP_ALIVE_SECONDS)
        if not (renewals and call.price_id):
            return
        if entry := renewed_entry(wait, self._scenarios[0], self._behaviour, self._caller):
            self._renewed[call.price_id, call.tier or 0, renewals] += entry.tokens

    def extra_cost(self, horizon: int, prices: Mapping[int, StoredPrice]) -> Decimal:
        """How much more the calls would cost than with no keep-alives. It is negative where they pay."""
        most = most_renewals(self._ttl, horizon)
        reads: Counter[tuple[int, int]] = Counter()
        saved_writes: Counter[tuple[int, int]] = Counter()
        for (price_id, tier, renewals), tokens in self._renewed.items():
            reads[price_id, tier] += tokens * len(range(renewals.start, min(renewals.stop, most + 1)))
        for (price_id, tier, needed), tokens in self._bridged.items():
            if needed <= most:
                reads[price_id, tier] += tokens
                saved_writes[price_id, tier] += tokens
        extra = Decimal()
        for (price_id, tier), tokens in reads.items():
            rates = prices[price_id].price.rates(tier)
            if rates.has_write_rates([self._ttl]):
                cost, _ = cost_and_savings(rates, 0, tokens, {self._ttl: -saved_writes[price_id, tier]})
                extra += cost
        return extra
