"""What one call adds to the figures. Rollups and reports on raw events both use this, so they cannot disagree."""

from collections.abc import Sequence
from typing import NamedTuple

from diagnostics.storage.calls import Call
from diagnostics.storage.models.rollups import RENEWAL, UNRATED_RENEWAL
from holacache_client.rules.events import RATED_OUTCOMES
from holacache_client.rules.writes import UNSTATED_TTL


class RollupKey(NamedTuple):
    """What sets rollups of one time and series apart. 0 and "" stand for none."""

    price_id: int
    tier: int
    outcome: str
    bypass_reason: str
    reason: str
    write_ttl: int


class RollupTotals(NamedTuple):
    """What a rollup sums. `calls` and `unpriced` count events, and the rest count tokens."""

    calls: int = 0
    unpriced: int = 0
    uncached: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    # The lost tokens that were sent again, by how they were billed.
    lost_uncached: int = 0
    lost_written: int = 0

    @property
    def tokens(self) -> int:
        return self.uncached + self.cache_read + self.cache_write + self.output


def summed(lines: Sequence[Sequence[int]]) -> Sequence[int]:
    """The sum of each column."""
    if len(lines) == 1:
        return lines[0]
    # `zip` and `map` keep the loop out of Python, which matters since every call of a batch passes through here.
    columns = zip(*lines, strict=True)
    return list(map(sum, columns))


def has_a_cost(call: Call) -> bool:
    return call.outcome in RATED_OUTCOMES and call.reports_input


def has_an_estimated_cost(call: Call) -> bool:
    """Whether it failed, was cancelled or has no cache counts, and yet reported tokens."""
    return call.outcome not in RATED_OUTCOMES and bool(call.total_input or call.output)


def lines_of(call: Call) -> list[tuple[RollupKey, RollupTotals]]:
    """A line for each TTL that the call wrote at. The first also holds the call itself and its other tokens."""
    price_id = call.price_id or 0
    tier = call.tier or 0
    reason = call.reason or ""
    outcome: str = call.outcome
    if call.purpose:
        outcome = RENEWAL if outcome in RATED_OUTCOMES else UNRATED_RENEWAL
    bypass_reason = ""
    if outcome == "bypassed":
        bypass_reason = call.bypass_reason

    # Lost tokens are the start of the prompt: written before what is left uncached, and at the longest TTL first.
    lost = call.lost or 0
    writes = sorted(call.writes().items(), reverse=True)
    if not writes:
        writes = [(UNSTATED_TTL, 0)]
    uncached = call.uncached or 0
    lost_beyond_writes = max(lost - (call.cache_write or 0), 0)
    lost_uncached = min(lost_beyond_writes, uncached)

    lines: list[tuple[RollupKey, RollupTotals]] = []
    for ttl, written in writes:
        lost_written = min(lost, written)
        lost -= lost_written
        if lines:
            totals = RollupTotals(cache_write=written, lost_written=lost_written)
        else:
            calls = 1
            unpriced = int(call.price_id is None and has_a_cost(call))
            read = call.cache_read or 0
            output = call.output or 0
            # By position, which is quicker than by name.
            totals = RollupTotals(calls, unpriced, uncached, read, written, output, lost_uncached, lost_written)
        key = RollupKey(price_id, tier, outcome, bypass_reason, reason, ttl)
        lines.append((key, totals))
    return lines
