"""What a conversation of the public traces truly costs with keep-alives, block by block.

It is the replay's reference, so it shares no code with it, nor with the client's schedule.
"""

from typing import NamedTuple

from benchmarks.traces import WRITE_RATES, Request

# A renewal is sent this long before its entry would expire.
_MARGIN_SECONDS = 30


class Tokens(NamedTuple):
    uncached: int
    read: int
    written: int
    renewed: int

    def cost(self, read_rate: float, ttl: int) -> float:
        """In plain input tokens."""
        return self.uncached + read_rate * (self.read + self.renewed) + WRITE_RATES[ttl] * self.written


def billed_tokens(requests: list[Request], ttl: int, horizon: int) -> tuple[Tokens, Tokens]:
    """What is billed if renewals go on after the conversation's last request, and if `end_session` stops them."""
    interval = ttl - _MARGIN_SECONDS
    end = max((request.seconds for request in requests), default=0)
    uncached = read = written = renewed = renewed_after_end = 0
    for model in {request.model for request in requests}:
        own = [request for request in requests if request.model == model]
        next_times = [*(request.seconds for request in own[1:]), float("inf")]
        expiries: dict[int, float] = {}
        for request, next_time in zip(own, next_times, strict=True):
            now = request.seconds
            found = _longest_live_prefix(request, expiries)
            read += found
            written += request.cached_tokens - found
            uncached += request.tokens - request.cached_tokens

            renewals = [now + after for after in range(interval, horizon + 1, interval) if now + after < next_time]
            renewed += len(renewals) * request.cached_tokens
            renewed_after_end += sum(time > end for time in renewals) * request.cached_tokens
            last_use = max(renewals, default=now)
            expiries.update((block, last_use + ttl) for block, _ in request.blocks)
    return Tokens(uncached, read, written, renewed), Tokens(uncached, read, written, renewed - renewed_after_end)


def _longest_live_prefix(request: Request, expiries: dict[int, float]) -> int:
    for block, tokens in reversed(request.blocks):
        if expiries.get(block, -1) >= request.seconds:
            return tokens
    return 0
