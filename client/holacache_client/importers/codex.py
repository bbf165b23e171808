"""Codex's session logs. A call is a `token_count` whose running total has changed."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from holacache_client.importers.json_lines import JsonLines
from holacache_client.rules.providers import provider_id


def default_folders() -> list[Path]:
    home = Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()
    return [home / "sessions", home / "archived_sessions"]


def open_log(path: Path) -> JsonLines:
    return JsonLines(path, _Session().event_in)


class _Session:
    def __init__(self) -> None:
        self._meta: dict[str, Any] = {}
        self._turn: dict[str, Any] = {}
        self._total: Any = None
        # The latest input, and the one that the model has begun to answer. A request starts with its last input.
        self._latest_input: Any = None
        self._answered_input: Any = None

    def event_in(self, line: dict[str, Any]) -> dict[str, Any] | None:
        kind, payload = line.get("type"), line.get("payload")
        if not isinstance(payload, dict):
            return None
        if kind == "session_meta":
            # A fork goes on to repeat its parent's.
            self._meta = self._meta or {name: payload.get(name) for name in ("id", "model_provider")}
        elif kind == "turn_context":
            self._turn = {name: payload.get(name) for name in ("turn_id", "model")}
        elif kind == "response_item":
            if payload.get("role") in ("user", "developer") or str(payload.get("type")).endswith("_output"):
                self._latest_input = line.get("timestamp")
            else:
                self._answered_input = self._answered_input or self._latest_input
        elif payload.get("type") == "token_count" and isinstance(payload.get("info"), dict):
            return self._call(payload["info"], line.get("timestamp"))
        return None

    def _call(self, info: dict[str, Any], ended: Any) -> dict[str, Any] | None:
        total, usage = info.get("total_token_usage"), info.get("last_token_usage")
        if total == self._total or not isinstance(usage, dict) or not usage.get("input_tokens"):
            return None
        self._total, started, self._answered_input = total, self._answered_input, None
        # The logs have no id for a call. This one is the same where a fork repeats its parent's history.
        facts = json.dumps([self._turn.get("turn_id") or self._meta.get("id"), total, usage], sort_keys=True)
        cached = {
            "cached_tokens": usage.get("cached_input_tokens"),
            "cache_write_tokens": usage.get("cache_write_input_tokens"),
        }
        return {
            "id": f"codex_{hashlib.sha256(facts.encode()).hexdigest()[:32]}",
            "time": started or ended,
            "provider": provider_id(str(self._meta.get("model_provider") or "openai")),
            "model": self._turn.get("model"),
            "agent": "codex",
            "run": self._meta.get("id"),
            "session": self._meta.get("id"),
            "usage_format": "openai-responses",
            "usage": usage | {"input_tokens_details": cached},
        }
