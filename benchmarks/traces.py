"""The public traces of prefix blocks, and the events that they would have produced."""

import gzip
import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from diagnostics.replay.prefixes import Prefixes, readable

# The prices that the traces' own figures use, as multiples of a plain token's. A write's depends on its TTL.
READ_RATE = 0.1
WRITE_RATES = {300: 1.25, 3600: 2}
START = datetime(2026, 6, 1, tzinfo=UTC)
# The size of a block in each trace's format.
_WEKA_BLOCK_TOKENS = 64
_MOONCAKE_BLOCK_TOKENS = 512


class Request(NamedTuple):
    conversation: str
    model: str
    seconds: float
    tokens: int
    # Each block's id, and the tokens up to its end.
    blocks: list[tuple[int, int]]

    @property
    def cached_tokens(self) -> int:
        """The tokens that its blocks cover, which are either read or written."""
        if not self.blocks:
            return 0
        _block_id, tokens = self.blocks[-1]
        return tokens


def _lines(path: Path) -> Iterator[Any]:
    with gzip.open(path) as file:
        for line in file:
            yield json.loads(line)


def weka(data: Path) -> Iterator[list[Request]]:
    """The requests of each conversation, without its sub-agents."""
    for trace in _lines(data / "traces/weka_claude_code.jsonl.gz"):
        requests = []
        for record in trace["requests"]:
            if record["type"] == "subagent":
                continue
            block_ids = []
            for first, last in record["hash_runs"]:
                block_ids.extend(range(first, last + 1))
            blocks = [(block_id, number * _WEKA_BLOCK_TOKENS) for number, block_id in enumerate(block_ids, 1)]
            requests.append(Request(trace["id"], record["model"], record["t"], record["in"], blocks))
        yield requests


def mooncake(data: Path) -> Iterator[Request]:
    """Every request. The trace names no conversation and no model."""
    for record in _lines(data / "traces/mooncake_conversation.jsonl.gz"):
        tokens = record["input_length"]
        blocks = []
        for number, block_id in enumerate(record["hash_ids"], 1):
            # The last block may be partial.
            blocks.append((block_id, min(number * _MOONCAKE_BLOCK_TOKENS, tokens)))
        seconds = record["timestamp"] / 1000
        yield Request("all", "all", seconds, tokens, blocks)


def reads(requests: list[Request]) -> dict[int, list[int]]:
    """What each request reads, by TTL, with its blocks fed to the simulator's cache directly."""
    longest_ttl = max(WRITE_RATES)
    cache = Prefixes(longest_ttl)
    reads_by_ttl = {ttl: [] for ttl in WRITE_RATES}
    for request in requests:
        for ttl, tokens in reads_by_ttl.items():
            tokens.append(readable(cache.find(request.model, reversed(request.blocks), request.seconds), ttl))
        cache.use(request.model, (block for block, _ in request.blocks), request.seconds)
    return reads_by_ttl


def cost(requests: list[Request], read: list[int], ttl: int) -> float:
    """What the requests cost at a TTL, in plain input tokens, given what each of them reads."""
    cached = sum(request.cached_tokens for request in requests)
    uncached = sum(request.tokens for request in requests) - cached
    written = cached - sum(read)
    return uncached + READ_RATE * sum(read) + WRITE_RATES[ttl] * written


def events(requests: list[Request], read: list[int]) -> Iterator[dict[str, Any]]:
    """The requests as events at a TTL of 5 minutes, with no hashes. Each conversation is a seat."""
    for number, (request, tokens) in enumerate(zip(requests, read, strict=True)):
        cached = request.cached_tokens
        yield {
            "id": f"{request.conversation}-{number:05}",
            "time": (START + timedelta(seconds=request.seconds)).isoformat(),
            "provider": "anthropic",
            "model": request.model,
            "agent": "weka",
            "seat": request.conversation,
            "session": request.conversation,
            "ttl_seconds": 300,
            "usage": {"uncached": request.tokens - cached, "cache_read": tokens, "cache_write": cached - tokens},
        }
