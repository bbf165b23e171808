"""Events as our own client sends them in long conversations.

One conversation is really held, through the client and the Anthropic SDK. The others repeat it with new ids and hashes.
"""

import gzip
import json
import random
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

import anthropic

from holacache_client import Holacache
from tests.client.fakes.control import Control
from tests.client.fakes.provider import Provider

# Choices.
CALLS = 120
_SESSIONS_AT_ONCE = 200
_AGENTS = 50
_CACHE_LOSS_CHANCE = 0.04


class _Recorder(Control):
    """Keeps the events as they were on the wire."""

    def __init__(self) -> None:
        super().__init__()
        self.sent: list[dict[str, Any]] = []

    def answer(self, path: str, headers: Any, content: bytes) -> Any:
        if content:
            self.sent += json.loads(gzip.decompress(content))["events"]
        return super().answer(path, headers, content)


@cache
def _real_conversation() -> list[dict[str, Any]]:
    tools = [{"name": "search", "description": "Finds things. " * 400, "input_schema": {"type": "object"}}]
    messages: list[Any] = []
    with tempfile.TemporaryDirectory() as folder, _Recorder() as server, Provider() as provider:
        with Holacache("agent", url=server.url, key="key", state_dir=folder, threads=False) as client:
            sdk = anthropic.Anthropic(api_key="fake", base_url=provider.url)
            claude = client.wrap(sdk, seat="chat", session="session", run="run")
            for number in range(CALLS):
                messages.append({"role": "user", "content": f"Question {number}. " * 100})
                claude.messages.create(
                    model="claude-sonnet-4-6", max_tokens=9, system="Be brief. " * 800, tools=tools, messages=messages
                )
                messages.append({"role": "assistant", "content": f"Answer {number}. " * 100})
        return server.sent


class _Session:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self.calls = iter(_real_conversation())
        self._hashes: dict[str, str] = {}
        session = self._digits(32)
        agent = f"agent-{rng.randrange(_AGENTS)}"
        self._fields = {"agent": agent, "run": session, "session": session, "reuse_key": self._digits(64)}

    def _digits(self, count: int) -> str:
        return f"{self._rng.getrandbits(4 * count):0{count}x}"

    def own_copy(self, event: dict[str, Any], time: datetime) -> dict[str, Any]:
        segments = []
        for segment in event["segments"]:
            if segment["hash"] not in self._hashes:
                self._hashes[segment["hash"]] = self._digits(len(segment["hash"]))
            segments.append(segment | {"hash": self._hashes[segment["hash"]]})
        usage = event["usage"]
        if self._rng.random() < _CACHE_LOSS_CHANCE:
            written = usage["cache_read"] + usage["cache_write"]
            usage = usage | {"cache_read": 0, "cache_write": written, "cache_write_by_ttl": {"300": written}}
        # As long as Anthropic's.
        ids = {"id": f"msg_{self._digits(24)}", "provider_request_id": f"req_{self._digits(24)}"}
        return event | self._fields | ids | {"time": time.isoformat(), "segments": segments, "usage": usage}


def conversations(start: datetime = datetime(2026, 6, 1, tzinfo=UTC), pause: float = 0.1) -> Iterator[dict[str, Any]]:
    """200 conversations at a time. From its sixteenth call on, each event has 32 segments."""
    rng = random.Random(1)
    sessions = [_Session(rng) for _ in range(_SESSIONS_AT_ONCE)]
    clock = start
    while True:
        slot = rng.randrange(_SESSIONS_AT_ONCE)
        event = next(sessions[slot].calls, None)
        if event is None:
            sessions[slot] = _Session(rng)
        else:
            clock += timedelta(seconds=pause)
            yield sessions[slot].own_copy(event, clock)
