"""Codex's session logs. A call is a `token_usage_record`, a `token_count` whose running total has changed, or both."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from holacache_client.importers.codex_forks import LoggedCall, Thread, Threads, seconds_of
from holacache_client.importers.json_lines import LOG_SUFFIXES, UNKNOWN_FORM, JsonLines, has_token_counts
from holacache_client.importers.sources import Format, Parsed, Report
from holacache_client.importers.store import Store, StoredDict
from holacache_client.rules import codex
from holacache_client.rules.capabilities import Capabilities
from holacache_client.rules.dimensions import report_only_labels
from holacache_client.rules.labels import SHORTEST_UNIQUE_ID, made_up_id

_COUNTS = ("input_tokens", "cached_input_tokens", "output_tokens")
# These may hold a tool's output or repeat a total. They are not calls.
_REPEATING_TYPES = ("response_item", "compacted")


def default_folders() -> list[Path]:
    home = Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()
    return [home / "sessions", home / "archived_sessions"]


class Logs(Format):
    suffixes = LOG_SUFFIXES

    def __init__(self, catalog: Capabilities, store: Store | None = None) -> None:
        super().__init__(store)
        self.catalog = catalog
        self.threads = Threads(self.store)

    def open(self, path: Path) -> JsonLines:
        return JsonLines(path, _Log(self).read_line)


class _Recorded(NamedTuple):
    """A call that has had its record, and whose `token_count` may follow."""

    counts: list[Any]
    fields: dict[str, Any]


class _Log:
    """Reads one file. A call's facts are spread over several lines, so it remembers the earlier ones."""

    def __init__(self, logs: Logs) -> None:
        self._logs = logs
        self._thread = Thread()
        self._has_meta = False
        self._provider_name = "openai"
        self._turn_id: Any = None
        self._model: Any = None
        self._service_tier: str | None = None
        self._running_total: Any = None
        self._recorded: _Recorded | None = None
        # In a store, since one log may be of any length.
        notes = Store()
        self._counts_by_response = StoredDict(notes, "counts_by_response")
        self._shared_ids = codex.SharedIds(StoredDict(notes, "occurrences", default=0))
        self._has_calls = False
        self._was_compacted = False
        self._labels: dict[str, str] = {}
        # A request starts with its last input. These are the times of the latest input, and of the one that the model
        # has begun to answer.
        self._latest_input_time: Any = None
        self._answered_input_time: Any = None

    def read_line(self, line: dict[str, Any]) -> Iterator[Parsed]:
        line_type = line.get("type")
        time = line.get("timestamp")
        payload = line.get("payload")
        if not isinstance(payload, dict):
            payload = {}
        if line_type == "token_usage_record" and isinstance(payload.get("usage"), dict):
            yield self._take_record(payload, time)
        elif payload.get("type") == "token_count" and isinstance(payload.get("info"), dict):
            yield from self._take_token_count(payload["info"], time)
        elif line_type in _REPEATING_TYPES or not has_token_counts(line):
            self._take_context(line_type, payload, time)
        else:
            yield UNKNOWN_FORM

    def _take_context(self, line_type: object, payload: dict[str, Any], time: object) -> None:
        if line_type == "session_meta":
            self._take_meta(payload, time)
        elif line_type == "turn_context":
            self._turn_id = payload.get("turn_id")
            self._model = payload.get("model")
        elif line_type == "compacted":
            self._was_compacted = self._has_calls
            # The compaction request gets no `token_count`.
            self._recorded = None
        elif line_type == "response_item":
            if _is_input(payload):
                self._latest_input_time = time
            elif not self._answered_input_time:
                self._answered_input_time = self._latest_input_time
        elif payload.get("type") == "thread_settings_applied" and isinstance(payload.get("thread_settings"), dict):
            self._service_tier = codex.service_tier(payload["thread_settings"].get("service_tier"))

    def _take_meta(self, meta: dict[str, Any], time: object) -> None:
        if self._has_meta:
            # A fork goes on to repeat its ancestors'.
            self._thread.add_ancestor(meta.get("id"))
            self._logs.threads.add(self._thread)
            return
        self._has_meta = True
        self._labels = report_only_labels({"release": meta.get("cli_version")})
        self._thread = Thread.of(meta, time)
        self._provider_name = str(meta.get("model_provider") or "openai")
        if self._logs.threads.add(self._thread):
            self._logs.must_read_again = True

    def _take_record(self, record: dict[str, Any], time: object) -> Report:
        maker_id = record.get("thread_id") or self._thread.maker_of_turn(record.get("turn_id")) or self._thread.id
        model = record.get("model") or self._model
        fields = self._new_call(self._record_id(record), model, record["usage"], time, maker_id)
        self._recorded = _Recorded(_counts_in(record["usage"]), fields)
        return Report(fields)

    def _record_id(self, record: dict[str, Any]) -> str:
        """The response's id, unless a proxy or a local server seems to give it to other responses too."""
        response_id = str(record.get("response_id") or "")
        counts = _counts_in(record["usage"])
        is_repeated = self._counts_by_response.setdefault(response_id, counts) != counts
        if response_id.startswith("resp_") and len(response_id) >= SHORTEST_UNIQUE_ID and not is_repeated:
            return response_id
        facts = [record.get(name) for name in ("turn_id", "response_id", "thread_token_usage", "usage")]
        return made_up_id("codex", [record.get("thread_id") or self._thread.id, *facts])

    def _take_token_count(self, info: dict[str, Any], time: object) -> Iterator[Parsed]:
        total = info.get("total_token_usage")
        usage = info.get("last_token_usage") or _growth(self._running_total, total)
        if not isinstance(usage, dict) or "input_tokens" not in usage:
            if has_token_counts(info):
                yield UNKNOWN_FORM
            return
        if total == self._running_total or not usage["input_tokens"]:
            return
        self._running_total = total
        # The id of a call that has no record. It must stay as it is, or a second import would count the call again.
        own_id = made_up_id("codex", [self._turn_id or self._thread.id, total, usage])
        counts = json.dumps([total, usage], sort_keys=True)
        recorded, self._recorded = self._recorded, None
        if recorded and recorded.counts == _counts_in(usage):
            report = Report(recorded.fields | {"former_id": own_id})
        else:
            report = self._unrecorded_call(own_id, total, usage, counts, time)
        self._logs.threads.add_call(self._thread, counts, LoggedCall(seconds_of(time), report.fields))
        yield report

    def _unrecorded_call(self, own_id: str, total: Any, usage: dict[str, Any], counts: str, time: object) -> Report:
        """A call that this log has only a `token_count` for. It may be a copy of an ancestor's call."""
        thread = self._thread
        threads = self._logs.threads
        maker_id = thread.maker_of_turn(self._turn_id)
        if thread.ancestor_ids and maker_id != thread.id:
            if original := threads.original_of(thread, counts):
                self._start_next_call()
                return Report(original.fields, id_of_copy=own_id)
            if maker_id is None and not threads.has_parent_of(thread):
                maker_id = thread.likely_maker(seconds_of(time))
        maker_id = maker_id or thread.id
        call_id = made_up_id("codex", [self._turn_id or maker_id, total, usage])
        return Report(self._new_call(call_id, self._model, usage, time, maker_id), id_of_copy=own_id)

    def _new_call(
        self, call_id: str, model: Any, usage: dict[str, Any], ended: object, maker_id: Any
    ) -> dict[str, Any]:
        cached = {
            "cached_tokens": usage.get("cached_input_tokens"),
            "cache_write_tokens": usage.get("cache_write_input_tokens"),
        }
        fields = {
            "id": call_id,
            "time": self._answered_input_time or ended,
            "provider": codex.provider(self._provider_name, str(model), self._logs.catalog),
            "model": model,
            "agent": codex.AGENT,
            **self._labels,
            "run": maker_id,
            "session": maker_id,
            "service_tier": self._service_tier,
            "usage_format": "openai-responses",
            "usage": usage | {"input_tokens_details": cached},
        }
        if maker_id == self._thread.id:
            fields["original"] = True
            fields["provider_request_id"] = self._shared_ids.next_for(maker_id, *_counts_in(usage))
        if self._was_compacted:
            fields["invalidation_reason"] = "history"
        self._start_next_call()
        return fields

    def _start_next_call(self) -> None:
        self._has_calls = True
        self._was_compacted = False
        self._answered_input_time = None


def _counts_in(usage: dict[str, Any]) -> list[Any]:
    return [usage.get(name) or 0 for name in _COUNTS]


def _growth(before: Any, total: Any) -> dict[str, int] | None:
    """For a line that has only the running total: what it has grown by."""
    if not isinstance(total, dict):
        return None
    if not isinstance(before, dict):
        before = {}
    counts = {name: count for name, count in total.items() if type(count) is int and type(before.get(name, 0)) is int}
    return {name: count - before.get(name, 0) for name, count in counts.items()}


def _is_input(item: dict[str, Any]) -> bool:
    """Whether the item goes to the model: a message to it, or a tool's output."""
    return item.get("role") in ("user", "developer") or str(item.get("type")).endswith("_output")
