"""Codex's session logs. A call is a `token_count` whose running total has changed."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from holacache_client.importers.json_lines import JsonLines
from holacache_client.rules.providers import provider_id

# How much of a hash makes a call's id. Another length would change the ids of calls that are already imported.
_ID_DIGITS = 32


def default_folders() -> list[Path]:
    home = Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()
    return [home / "sessions", home / "archived_sessions"]


def open_log(path: Path) -> JsonLines:
    return JsonLines(path, _Session().event_in)


class _Session:
    """Reads one log. A call's facts are spread over several lines, so it remembers the earlier ones."""

    def __init__(self) -> None:
        self._meta: dict[str, Any] = {}
        self._turn: dict[str, Any] = {}
        self._running_total: Any = None
        # A request starts with its last input. These are the times of the latest input, and of the one that the model
        # has begun to answer.
        self._latest_input_time: Any = None
        self._answered_input_time: Any = None

    def event_in(self, line: dict[str, Any]) -> dict[str, Any] | None:
        """The fields of the line's event, or None if the line is not a call."""
        line_type = line.get("type")
        payload = line.get("payload")
        if not isinstance(payload, dict):
            return None
        if line_type == "session_meta":
            # Only the first counts, because a fork goes on to repeat its parent's.
            if not self._meta:
                self._meta = {name: payload.get(name) for name in ("id", "model_provider")}
        elif line_type == "turn_context":
            self._turn = {name: payload.get(name) for name in ("turn_id", "model")}
        elif line_type == "response_item":
            if _is_input(payload):
                self._latest_input_time = line.get("timestamp")
            elif not self._answered_input_time:
                self._answered_input_time = self._latest_input_time
        elif payload.get("type") == "token_count" and isinstance(payload.get("info"), dict):
            return self._call(payload["info"], line.get("timestamp"))
        return None

    def _call(self, info: dict[str, Any], ended: Any) -> dict[str, Any] | None:
        total = info.get("total_token_usage")
        usage = info.get("last_token_usage")
        if total == self._running_total or not isinstance(usage, dict) or not usage.get("input_tokens"):
            return None
        self._running_total = total
        started = self._answered_input_time
        self._answered_input_time = None
        cached = {
            "cached_tokens": usage.get("cached_input_tokens"),
            "cache_write_tokens": usage.get("cache_write_input_tokens"),
        }
        return {
            "id": self._call_id(total, usage),
            "time": started or ended,
            "provider": provider_id(str(self._meta.get("model_provider") or "openai")),
            "model": self._turn.get("model"),
            "agent": "codex",
            "run": self._meta.get("id"),
            "session": self._meta.get("id"),
            "usage_format": "openai-responses",
            "usage": usage | {"input_tokens_details": cached},
        }

    def _call_id(self, total: Any, usage: dict[str, Any]) -> str:
        """The logs have no id for a call. This one is the same where a fork repeats its parent's history."""
        turn_id = self._turn.get("turn_id") or self._meta.get("id")
        facts = json.dumps([turn_id, total, usage], sort_keys=True)
        digest = hashlib.sha256(facts.encode()).hexdigest()
        return f"codex_{digest[:_ID_DIGITS]}"


def _is_input(item: dict[str, Any]) -> bool:
    """Whether the item goes to the model: a message to it, or a tool's output."""
    return item.get("role") in ("user", "developer") or str(item.get("type")).endswith("_output")
