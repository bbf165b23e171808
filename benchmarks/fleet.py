"""Events as a busy fleet sends them. Every rate and size here is a choice."""

import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

_MODELS = ("claude-sonnet-4-6", "claude-opus-5-5")
_AGENTS = 100
_SEATS_AN_AGENT = 10
SERIES = _AGENTS * _SEATS_AN_AGENT * len(_MODELS)
_SESSIONS_AT_ONCE = 200
_NEW_SESSION_CHANCE = 0.05
_CACHE_LOSS_CHANCE = 0.04
_FIRST_PREFIX_TOKENS = 10_000


class _Session:
    """A conversation in a series that is chosen at random."""

    def __init__(self, rng: random.Random) -> None:
        self.id = f"{rng.getrandbits(128):032x}"
        series = rng.randrange(SERIES)
        seat_in_fleet, model = divmod(series, len(_MODELS))
        agent, seat = divmod(seat_in_fleet, _SEATS_AN_AGENT)
        self.labels = {"model": _MODELS[model], "agent": f"agent-{agent}", "seat": f"seat-{seat}"}
        self.cached_tokens = 0


def fleet(
    with_segments: bool = False, start: datetime = datetime(2026, 6, 1, tzinfo=UTC), pause: float = 0.1, seed: int = 1
) -> Iterator[dict[str, Any]]:
    """200 sessions at a time, of about 20 calls, over 2,000 series, with 32-character ids and Anthropic's usage.

    One call in 25 loses its cache. `pause` is the seconds between two events.
    """
    rng = random.Random(seed)
    # bits(n) is a number below 2**n. It is quicker than randrange, and millions are drawn.
    bits = rng.getrandbits
    clock = start
    step = timedelta(seconds=pause)
    sessions = [_Session(rng) for _ in range(_SESSIONS_AT_ONCE)]
    while True:
        clock += step
        slot = int(rng.random() * _SESSIONS_AT_ONCE)
        if rng.random() < _NEW_SESSION_CHANCE:
            sessions[slot] = _Session(rng)
        session = sessions[slot]
        read = session.cached_tokens
        if rng.random() <= _CACHE_LOSS_CHANCE:
            read = 0
        new_tokens = 1 + bits(11)
        session.cached_tokens = (session.cached_tokens or _FIRST_PREFIX_TOKENS) + new_tokens
        written = session.cached_tokens - read
        event: dict[str, Any] = {
            "id": f"msg_{bits(112):028x}",
            "time": clock.isoformat(),
            "provider": "anthropic",
            **session.labels,
            "run": session.id,
            "session": session.id,
            "requested": True,
            "ttl_seconds": 300,
            "latency_ms": bits(12),
            "policy_revision": 7,
            "usage_format": "anthropic",
            "usage": {
                "input_tokens": bits(7),
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": written,
                "cache_creation": {"ephemeral_5m_input_tokens": written, "ephemeral_1h_input_tokens": 0},
                "output_tokens": bits(10),
            },
        }
        if with_segments:
            last_turn = f"turn.{session.cached_tokens // 1000}"
            event["segments"] = [
                {"id": "tools", "hash": "1" * 16, "tokens": 3000, "marked": False},
                {"id": "system", "hash": "2" * 16, "tokens": 9000, "marked": True},
                {"id": last_turn, "hash": f"{bits(64):016x}", "tokens": session.cached_tokens, "marked": True},
            ]
        yield event
