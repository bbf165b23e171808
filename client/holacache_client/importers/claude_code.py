"""Claude Code's session logs. It writes a line for each content block, and each repeats the message's usage."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from holacache_client.importers.json_lines import LOG_SUFFIXES, UNKNOWN_FORM, JsonLines, has_token_counts
from holacache_client.importers.sources import Format, Parsed, Report
from holacache_client.importers.store import Store, StoredDict, StoredSet
from holacache_client.rules.attempts import Refusals
from holacache_client.rules.claude_code import AGENT, MAIN_SEAT, SUBAGENT_SEAT
from holacache_client.rules.diagnoses import diagnosed_reason
from holacache_client.rules.dimensions import report_only_labels
from holacache_client.rules.labels import SHORTEST_UNIQUE_ID, made_up_id
from holacache_client.rules.providers import provider_of_model

# The model of a message that Claude Code made up itself, with no call behind it.
_SYNTHETIC = "<synthetic>"
_PROVIDER_BY_ID_PREFIX = {"msg_bdrk_": "bedrock", "msg_vrtx_": "vertex"}
# These lines may repeat the usage of a sub-agent's calls, or add up the session's. They are not calls.
_REPEATING_TYPES = ("user", "progress", "result", "attachment")
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def default_folders() -> list[Path]:
    if configured := os.environ.get("CLAUDE_CONFIG_DIR"):
        return [Path(configured).expanduser() / "projects"]
    return [Path.home() / ".claude" / "projects"]


class _Reply(NamedTuple):
    """What all the lines of one reply have in common."""

    message_id: str
    input_counts: str


class Logs(Format):
    """A call goes by its message's id, unless the logs show that a gateway gives that id to other replies too."""

    suffixes = LOG_SUFFIXES

    def __init__(self, store: Store | None = None) -> None:
        super().__init__(store)
        # By message id: the input counts and the request id of its first line.
        self._first_lines = StoredDict(self.store, "first_lines")
        self._reused_ids = StoredSet(self.store, "reused_ids")

    def open(self, path: Path) -> JsonLines:
        return JsonLines(path, _Log(self).read_line)

    def is_reused(self, reply: _Reply, request_id: object, start: object) -> bool:
        """`start` is the time of the reply's first line."""
        message_id = reply.message_id
        looks_unique = message_id.startswith("msg_") or len(message_id) >= SHORTEST_UNIQUE_ID
        if not looks_unique or message_id in self._reused_ids:
            return True
        facts = reply.input_counts
        if request_id is None and len(message_id) < SHORTEST_UNIQUE_ID:
            # No provider's id is this short. A copy keeps its time, and another reply with equal counts does not.
            facts += str(start)
        first_facts, first_request_id = self._first_lines.setdefault(message_id, (facts, request_id))
        is_same_request = request_id is not None and request_id == first_request_id
        if facts == first_facts or is_same_request:
            return False
        self._reused_ids.add(message_id)
        self.must_read_again = True
        return True


class _Log:
    """Reads one file. It remembers by session, since older logs have their sub-agents' lines among their own."""

    def __init__(self, logs: Logs) -> None:
        self._logs = logs
        self._sessions_with_calls: set[str] = set()
        self._compacted_sessions: set[str] = set()
        notes = Store()
        self._call_ids = StoredSet(notes, "call_ids")
        # The reply that is being written, and the time of its first line.
        self._open_replies: dict[str, tuple[_Reply, object]] = {}
        # For a line that is written twice: the time of its reply's first line.
        self._starts = StoredDict(notes, "starts")

    def read_line(self, line: dict[str, Any]) -> Iterator[Parsed]:
        line_type = line.get("type")
        session = str(_session(line))
        message = line.get("message")
        if not isinstance(message, dict):
            message = {}
        if line_type == "assistant" and isinstance(message.get("usage"), dict):
            if message.get("model") != _SYNTHETIC:
                yield from self._reports(line, message, session)
        elif line_type == "system" and line.get("subtype") == "compact_boundary":
            if session in self._sessions_with_calls:
                self._compacted_sessions.add(session)
        elif line_type == "user" and _is_prompt(message):
            self._open_replies.pop(session, None)
        elif line_type not in _REPEATING_TYPES and has_token_counts(line):
            yield UNKNOWN_FORM

    def _reports(self, line: dict[str, Any], message: dict[str, Any], session: str) -> Iterator[Parsed]:
        usage = message["usage"]
        if usage.keys().isdisjoint(_INPUT_COUNTS) and has_token_counts(usage):
            yield UNKNOWN_FORM
            return
        reason = diagnosed_reason(message)
        ids = self._ids(line, message, session)
        # A line of a reply from before the compaction may be written again after it.
        if session in self._compacted_sessions and ids["id"] not in self._call_ids:
            self._compacted_sessions.remove(session)
            reason = reason or "history"
        self._sessions_with_calls.add(session)
        self._call_ids.add(ids["id"])
        refusals = Refusals()
        refusals.take_message(message)
        fields = {
            **ids,
            "provider_request_id": line.get("requestId") or None,
            "time": line.get("timestamp"),
            "provider": _provider(message),
            "model": message.get("model"),
            "agent": AGENT,
            "seat": SUBAGENT_SEAT if _is_sub_agent(line) else MAIN_SEAT,
            **report_only_labels({"release": line.get("version")}),
            "run": _run(line),
            "session": _session(line),
            "service_tier": _service_tier(usage),
            "invalidation_reason": reason,
            "original": _is_original(line) or None,
            "usage_format": "anthropic",
            "usage": usage,
        }
        yield Report(fields, refusals)

    def _ids(self, line: dict[str, Any], message: dict[str, Any], session: str) -> dict[str, Any]:
        message_id = str(message.get("id") or "")
        input_counts = [message["usage"].get(name) or 0 for name in _INPUT_COUNTS]
        reply = _Reply(message_id, str(input_counts))
        time = line.get("timestamp")
        open_reply, start = self._open_replies.get(session, (None, None))
        if reply != open_reply:
            start = time
        start = self._starts.setdefault((reply, str(time)), start)
        self._open_replies[session] = (reply, start)
        if not self._logs.is_reused(reply, line.get("requestId"), start):
            return {"id": message_id}
        # It leaves out the session, so that a copy in another session gets the same id.
        return {"id": made_up_id("claude", [*reply, start]), "former_id": message_id or None}


def _is_prompt(message: dict[str, Any]) -> bool:
    """A tool's result is no prompt: it can stand between two lines of the reply that called several tools."""
    content = message.get("content")
    if not isinstance(content, list):
        return True
    return not any(isinstance(block, dict) and block.get("type") == "tool_result" for block in content)


def _is_original(line: dict[str, Any]) -> bool:
    """A branch copies its parent's lines and says so. A side question copies them as a sub-agent, and does not."""
    return not (line.get("forkedFrom") or _is_sub_agent(line))


def _is_sub_agent(line: dict[str, Any]) -> bool:
    return bool(line.get("isSidechain") or line.get("agentId"))


def _provider(message: dict[str, Any]) -> str:
    for prefix, provider in _PROVIDER_BY_ID_PREFIX.items():
        if str(message.get("id")).startswith(prefix):
            return provider
    return provider_of_model(str(message.get("model"))) or "anthropic"


def _run(line: dict[str, Any]) -> Any:
    """The session that made the call, as far as this line shows."""
    forked_from = line.get("forkedFrom")
    if isinstance(forked_from, dict) and forked_from.get("sessionId"):
        return forked_from["sessionId"]
    return line.get("sessionId")


def _session(line: dict[str, Any]) -> Any:
    """Each sub-agent counts as a session of its own."""
    run = _run(line)
    sub_agent = line.get("agentId")
    if run and sub_agent:
        return f"{run}:{sub_agent}"
    return run


def _service_tier(usage: dict[str, Any]) -> Any:
    if usage.get("speed") == "fast":
        return "fast"
    return usage.get("service_tier")
