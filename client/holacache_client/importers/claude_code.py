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
    """A sub-agent's usage is repeated in a user line's `toolUseResult`, which is no call."""
    message = line.get("message")
    if line.get("type") != "assistant" or not isinstance(message, dict) or message.get("model") == _SYNTHETIC:
        return None
    usage, session, sub_agent = message.get("usage"), line.get("sessionId"), line.get("agentId")
    if not isinstance(usage, dict):
        return None
    return {
        "id": message.get("id"),
        "provider_request_id": line.get("requestId"),
        "time": line.get("timestamp"),
        "provider": _PROVIDER_BY_ID_PREFIX.get(str(message.get("id"))[: len("msg_bdrk_")], "anthropic"),
        "model": message.get("model"),
        "agent": _AGENT,
        "run": session,
        "session": f"{session}:{sub_agent}" if session and sub_agent else session,
        "service_tier": "fast" if usage.get("speed") == "fast" else usage.get("service_tier"),
        "usage_format": "anthropic",
        "usage": usage,
    }
