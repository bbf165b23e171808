"""Claude Code's session logs. It writes a line for each content block, and each repeats the message's usage."""

import os
from pathlib import Path
from typing import Any

from holacache_client.importers.json_lines import JsonLines

_AGENT = "claude-code"
# The model of a message that Claude Code made up itself, with no call behind it.
_SYNTHETIC = "<synthetic>"
_PROVIDER_BY_ID_PREFIX = {"msg_bdrk_": "bedrock", "msg_vrtx_": "vertex"}


def default_folders() -> list[Path]:
    if configured := os.environ.get("CLAUDE_CONFIG_DIR"):
        return [Path(configured).expanduser() / "projects"]
    return [Path.home() / ".claude" / "projects"]


def open_log(path: Path) -> JsonLines:
    return JsonLines(path, _event_in)


def _event_in(line: dict[str, Any]) -> dict[str, Any] | None:
    """The fields of the line's event, or None if the line is not a call."""
    # A sub-agent's usage is repeated in a user line's `toolUseResult`, which is not a call.
    if line.get("type") != "assistant":
        return None
    message = line.get("message")
    if not isinstance(message, dict) or message.get("model") == _SYNTHETIC:
        return None
    usage = message.get("usage")
    if not isinstance(usage, dict):
        return None
    return {
        "id": message.get("id"),
        "provider_request_id": line.get("requestId"),
        "time": line.get("timestamp"),
        "provider": _provider(str(message.get("id"))),
        "model": message.get("model"),
        "agent": _AGENT,
        "run": line.get("sessionId"),
        "session": _session(line),
        "service_tier": _service_tier(usage),
        "usage_format": "anthropic",
        "usage": usage,
    }


def _provider(message_id: str) -> str:
    for prefix, provider in _PROVIDER_BY_ID_PREFIX.items():
        if message_id.startswith(prefix):
            return provider
    return "anthropic"


def _session(line: dict[str, Any]) -> Any:
    """Each sub-agent counts as a session of its own."""
    session = line.get("sessionId")
    sub_agent = line.get("agentId")
    if session and sub_agent:
        return f"{session}:{sub_agent}"
    return session


def _service_tier(usage: dict[str, Any]) -> Any:
    if usage.get("speed") == "fast":
        return "fast"
    return usage.get("service_tier")
