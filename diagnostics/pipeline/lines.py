"""What one call adds to the figures. Rollups and reports on raw events both use this, so they cannot disagree."""

from collections.abc import Sequence
from typing import NamedTuple

from diagnostics.storage.calls import Call
from holacache_client.rules.events import RATED_OUTCOMES
from holacache_client.rules.writes import UNSTATED_TTL


class RollupKey(NamedTuple):
    price_id: int
    tier: int
    outcome: str
    bypass_reason: str
    reason: str
    write_ttl: int


class RollupTotals(NamedTuple):
    calls: int = 0
    unpriced: int = 0
    uncached: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    # The lost tokens that were sent again, by how they were billed.
    lost_uncached: int = 0
    lost_written: int = 0


def summed(lines: Sequence[Sequence[int]]) -> Sequence[int]:
    return lines[0] if len(lines) == 1 else [*map(sum, zip(*lines, strict=True))]


def has_a_cost(call: Call) -> bool:
    return call.outcome in RATED_OUTCOMES and call.reports_input


def lines_of(call: Call) -> list[tuple[RollupKey, RollupTotals]]:
    """A line for each TTL that the call wrote at. The first also holds the call itself and its other tokens."""
    bypass_reason = call.bypass_reason if call.outcome == "bypassed" else ""
    kind = (call.price_id or 0, call.tier or 0, call.outcome, bypass_reason, call.reason or "")
    # Lost tokens are the start of the prompt: written before what is left uncached, and at the longest TTL first.
    lost, uncached = call.lost or 0, call.uncached or 0
    lost_uncached = min(max(lost - (call.cache_write or 0), 0), uncached)
    unpriced = int(call.price_id is None and has_a_cost(call))
    lines: list[tuple[RollupKey, RollupTotals]] = []
    for ttl, written in sorted(call.writes().items(), reverse=True) or [(UNSTATED_TTL, 0)]:
        lost_written = min(lost, written)
        lost -= lost_written
        if lines:
            amounts = RollupTotals(cache_write=written, lost_written=lost_written)
        else:
            read, output = call.cache_read or 0, call.output or 0
            amounts = RollupTotals(1, unpriced, uncached, read, written, output, lost_uncached, lost_written)
        lines.append((RollupKey(*kind, ttl), amounts))
    return lines
