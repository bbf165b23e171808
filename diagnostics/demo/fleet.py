"""Simulates the calls that the demo's agents make under a policy. Every rate and size here is a made-up choice."""

import hashlib
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from random import Random
from typing import Any, NamedTuple

from diagnostics.demo.seats import TEAMS, Seat
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.decision import resolve

# How likely a session is to start in each hour of the day.
_HOUR_WEIGHTS = [1, 1, 1, 1, 1, 2, 3, 5, 8, 10, 10, 9, 8, 9, 10, 10, 9, 7, 5, 4, 3, 2, 2, 1]
_SATURDAY = 5
_WEEKEND_LOAD = 0.55
_STATUS_WEIGHTS = {"ok": 985, "failed": 9, "cancelled": 6}
# For a call that caches under a decision with no TTL.
_FALLBACK_TTL_SECONDS = 600

_ENGINEERS = 8
_BREAK_CHANCE = 0.2
# An agent sometimes compacts a long history, and keeps only its first turns.
_LONG_HISTORY_TURNS = 30
_COMPACTION_CHANCE = 0.1
_TURNS_KEPT = 4
# An implicit cache sometimes misses for no reason, and its provider sometimes reports no usage.
_IMPLICIT_MISS_CHANCE = 0.06
_IMPLICIT_NO_USAGE_CHANCE = 0.02

# Each is the least and the most.
_DAILY_LOAD = (0.8, 1.2)
_QUESTION_SHARE_OF_TURN = (0.1, 0.3)
_ANSWER_SHARE_OF_TURN = (0.4, 1.2)
_OUTPUT_TOKENS = (60, 700)
_BASE_LATENCY_MS = (600, 2500)
# Uncached tokens add to the latency.
_UNCACHED_TOKENS_PER_MS = 20


def calls_of_day(
    seat: Seat, bundle: Bundle, midnight: datetime, growth: float, rng: Random
) -> Iterator[dict[str, Any]]:
    """A seat's events on the day that starts at `midnight`. `growth` scales its number of sessions."""
    load = growth * rng.uniform(*_DAILY_LOAD)
    if midnight.weekday() >= _SATURDAY:
        load *= _WEEKEND_LOAD
    sessions = round(seat.sessions_a_day * load)
    hours = rng.choices(range(24), _HOUR_WEIGHTS, k=sessions)
    starts = sorted(midnight + timedelta(hours=hour, seconds=rng.randrange(3600)) for hour in hours)
    for previous_start, start in pairwise([None, *starts]):
        assert start is not None
        yield from _Session(seat, bundle, start, previous_start, rng).calls()


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class _Segment(NamedTuple):
    id: str
    # What changes its hash.
    content: str
    # The tokens from the prompt's start to this segment's end.
    tokens: int


class _Session:
    """One conversation, and what the provider's cache holds of it."""

    def __init__(
        self, seat: Seat, bundle: Bundle, start: datetime, previous_start: datetime | None, rng: Random
    ) -> None:
        """`previous_start` is that of the seat's session before, on the same day."""
        self._seat = seat
        self._rng = rng
        self._id = f"{rng.getrandbits(40):010x}"
        self._time = start
        self._policy_revision = bundle.revision
        self._decision = resolve(
            bundle,
            seat.provider,
            seat.model,
            now=start,
            agent=seat.agent,
            seat=seat.seat,
            prefix_tokens=seat.static_tokens,
        )
        self._is_implicit = self._decision.marker == "gemini"
        # None if the session does not cache.
        self._ttl_seconds: int | None = None
        if self._decision.emit_markers:
            self._ttl_seconds = self._decision.ttl_seconds or _FALLBACK_TTL_SECONDS
        self._turn_tokens: list[int] = []
        self._compactions = 0
        self._cached_tokens = 0
        self._cache_used_at = start
        if self._decision.share_instructions and previous_start:
            self._cached_tokens = seat.static_tokens
            self._cache_used_at = previous_start

    def calls(self) -> Iterator[dict[str, Any]]:
        seat = self._seat
        rng = self._rng
        for number in range(rng.randint(*seat.calls_a_session)):
            if len(self._turn_tokens) > _LONG_HISTORY_TURNS and rng.random() < _COMPACTION_CHANCE:
                self._compact_history()
            if self._loses_cache():
                self._cached_tokens = 0
            prefix_tokens = seat.static_tokens + sum(self._turn_tokens)
            question_tokens = round(seat.turn_tokens * rng.uniform(*_QUESTION_SHARE_OF_TURN))
            event = self._event(number, prefix_tokens, question_tokens)
            yield event
            if event["usage"]:
                self._cached_tokens = prefix_tokens
                self._cache_used_at = self._time
                answer_tokens = round(seat.turn_tokens * rng.uniform(*_ANSWER_SHARE_OF_TURN))
                self._turn_tokens.append(question_tokens + answer_tokens)
            self._time += timedelta(seconds=self._pause_seconds())

    def _pause_seconds(self) -> int:
        seat = self._seat
        if seat.break_seconds and self._rng.random() < _BREAK_CHANCE:
            return self._rng.randint(*seat.break_seconds)
        return self._rng.randint(*seat.pause_seconds)

    def _compact_history(self) -> None:
        self._turn_tokens = self._turn_tokens[:_TURNS_KEPT]
        self._cached_tokens = min(self._cached_tokens, self._seat.static_tokens)
        self._compactions += 1

    def _loses_cache(self) -> bool:
        if self._seat.has_clock:
            return True
        idle = self._time - self._cache_used_at
        if self._ttl_seconds and idle > timedelta(seconds=self._ttl_seconds):
            return True
        return self._is_implicit and self._rng.random() < _IMPLICIT_MISS_CHANCE

    def _event(self, number: int, prefix_tokens: int, question_tokens: int) -> dict[str, Any]:
        seat = self._seat
        input_usage = self._input_usage(prefix_tokens, question_tokens)
        (status,) = self._rng.choices(list(_STATUS_WEIGHTS), list(_STATUS_WEIGHTS.values()))
        usage = None
        if status == "ok" and not self._omits_usage():
            usage = input_usage | {"output": self._rng.randint(*_OUTPUT_TOKENS)}
        latency_ms = self._rng.uniform(*_BASE_LATENCY_MS) + input_usage["uncached"] / _UNCACHED_TOKENS_PER_MS
        stated_ttl_seconds = None if self._is_implicit else self._ttl_seconds
        return {
            "id": f"msg_{self._id}{number:04}",
            "time": self._time,
            "agent": seat.agent,
            "seat": seat.seat,
            "provider": seat.provider,
            "model": seat.model,
            **self._labels(),
            "run": f"{seat.agent}-{self._id[:6]}",
            "session": self._id,
            "status": status,
            "usage": usage,
            "requested": self._decision.emit_markers,
            "bypass_reason": self._decision.bypass_reason,
            "ttl_seconds": stated_ttl_seconds,
            "prefix_tokens": prefix_tokens,
            "latency_ms": round(latency_ms),
            "policy_revision": self._policy_revision,
            "reuse_key": _short_hash(self._id) if self._ttl_seconds else None,
            "segments": self._reported_segments(),
        }

    def _labels(self) -> dict[str, str]:
        """The team, the user and the release. There is a release each week, and only coding agents have users."""
        labels = {"team": TEAMS[self._seat.agent], "release": self._seat.release or f"{self._time:%G.%V}"}
        if self._seat.agent == "coder":
            engineer = int(self._id, 16) % _ENGINEERS
            labels["user"] = f"engineer-{engineer + 1}"
            if engineer % 2:
                labels["team"] = "product"
        return labels

    def _omits_usage(self) -> bool:
        return self._is_implicit and self._rng.random() < _IMPLICIT_NO_USAGE_CHANCE

    def _input_usage(self, prefix_tokens: int, question_tokens: int) -> dict[str, int]:
        total = prefix_tokens + question_tokens
        read = 0
        written = 0
        if self._ttl_seconds:
            read = self._cached_tokens
            written = prefix_tokens - read
        if self._is_implicit:
            # An implicit cache reports no writes.
            return {"uncached": total - read, "cache_read": read}
        return {"uncached": total - read - written, "cache_read": read, "cache_write": written}

    def _reported_segments(self) -> list[dict[str, Any]]:
        """The segments as an event holds them. A call that caches marks its system prompt and its last segment."""
        segments = self._segments()
        marked_ids = set()
        if self._ttl_seconds:
            marked_ids = {"system", segments[-1].id}
        reported = []
        for segment in segments:
            digest = _short_hash(f"{self._seat.agent} {self._seat.seat} {segment.id} {segment.content}")
            is_marked = segment.id in marked_ids
            reported.append({"id": segment.id, "hash": digest, "tokens": segment.tokens, "marked": is_marked})
        return reported

    def _segments(self) -> list[_Segment]:
        """The tools, the system prompt, the first turn and the last two."""
        seat = self._seat
        clock = ""
        if seat.has_clock:
            clock = str(self._time)
        segments = []
        if seat.tool_tokens:
            segments.append(_Segment("tools", "", seat.tool_tokens))
        segments.append(_Segment("system", clock, seat.static_tokens))
        history = f"{clock}{self._id} {self._compactions}"
        tokens = seat.static_tokens
        for turn, turn_tokens in enumerate(self._turn_tokens):
            tokens += turn_tokens
            if turn == 0 or turn >= len(self._turn_tokens) - 2:
                segments.append(_Segment(f"turn.{turn}", history, tokens))
        return segments
