"""Which TTL each of a call's written tokens was written at."""

from collections.abc import Mapping

# Stands for the TTL of a write when neither the provider nor the event says what it was.
UNSTATED_TTL = 0


def writes_by_ttl(write: int | None, split: Mapping[int, int | None] | None, ttl_seconds: int | None) -> dict[int, int]:
    """A call's written tokens by TTL. What the provider did not split takes the event's TTL."""
    if not write:
        return {}
    event_ttl = ttl_seconds or UNSTATED_TTL
    if not split:
        return {event_ttl: write}
    writes = {ttl: tokens for ttl, tokens in split.items() if tokens}
    if rest := write - sum(writes.values()):
        writes[event_ttl] = writes.get(event_ttl, 0) + rest
    return writes
