"""From a record to the event of its model call, if it is one."""

import hashlib
import re
from functools import lru_cache
from typing import Any

from diagnostics.otlp.conventions import FRAMEWORKS, MODEL_OPERATIONS
from diagnostics.otlp.records import Attributes, Record
from diagnostics.storage.calls import from_micros
from holacache.catalog.capabilities import SHIPPED_CATALOG
from holacache_client.rules.dimensions import REPORT_ONLY_DIMENSIONS
from holacache_client.rules.errors import FieldError
from holacache_client.rules.events import Event
from holacache_client.rules.labels import ID_LENGTH, MODEL_LENGTH, NAME_LENGTH, as_label, name_as_label
from holacache_client.rules.providers import provider_id
from holacache_client.rules.usage import COUNT_LIMIT, Usage, from_exclusive, from_inclusive

_NO_USAGE = Usage()
_CLAUDE_CODE_SPAN = "claude_code.llm_request"
_CLAUDE_CODE_EVENTS = {"api_request": False, "api_error": True}
_INFERENCE_EVENT = "gen_ai.client.inference.operation.details"
_MAIN_THREADS = ("repl_main_thread", "sdk", "main")
# Ollama numbers its replies from a small range, and instrumentations take it for OpenAI.
_is_reused_id = re.compile(r"chatcmpl-[0-9]{1,3}").fullmatch
_is_made_id = re.compile(r"[0-9a-f]{32}-[0-9a-f]{16}").fullmatch


def call_in_span(span: Record) -> Event | None:
    if span.name == _CLAUDE_CODE_SPAN:
        return _claude_code_call(span, span.has_failed or span.attributes.get("claude.success") in (False, "false"))
    return _call(span)


def call_in_log(log: Record) -> Event | None:
    name = str(log.attributes.get("event") or log.name)
    has_failed = _CLAUDE_CODE_EVENTS.get(name.removeprefix("claude_code."))
    if has_failed is not None and "claude.model" in log.attributes:
        # It is written when the reply has ended.
        duration = _duration(log.attributes.get("claude.duration_ms"))
        log.start, log.end = log.start and log.start - duration, log.start
        return _claude_code_call(log, has_failed)
    return _call(log) if name == _INFERENCE_EVENT else None


def _call(record: Record) -> Event | None:
    fields = record.attributes
    get = fields.get
    if (operation := get("operation")) is None:
        # The oldest conventions name no operation.
        if "input" not in fields or "model" not in fields or "agent_name" in fields:
            return None
    elif str(operation).lower() not in MODEL_OPERATIONS:
        return None
    if get("provider") in FRAMEWORKS:
        return None
    provider, model, reply_id = _provider(get("provider"), get("vendor")), _model(get("model")), _id(get("id"))
    if reply_id and _is_reused_id(reply_id) and not SHIPPED_CATALOG.find(provider, model):
        reply_id = None
    total, read, write = _count(fields, "input"), _count(fields, "read"), _count(fields, "write")
    split = None
    if "write_5m" in fields or "write_1h" in fields:
        split = {300: _count(fields, "write_5m"), 3600: _count(fields, "write_1h")}
    # The conventions include both in the input. An emitter that passes Claude's own count on gives itself away.
    is_exclusive = total is not None and (read or 0) + ((write or 0) if "claude" in model else 0) > total
    usage = (from_exclusive if is_exclusive else from_inclusive)(total, read, write, _count(fields, "output"), split)
    event = _event(record, reply_id, _id(get("request_id")), provider, model, usage)
    if record.has_failed or "error" in fields:
        event.status = "failed"
    if len(usage.cache_write_by_ttl or ()) == 1:
        # Another report's usage may win the merge, and have no split.
        event.ttl_seconds = min(usage.cache_write_by_ttl or {})
    if "service_tier" in fields:
        event.service_tier = as_label(str(fields["service_tier"]))
    return event


def _claude_code_call(record: Record, has_failed: bool) -> Event:
    fields = record.attributes
    model = _model(fields.get("claude.model") or fields.get("model"))
    provider = "bedrock" if "anthropic." in model or model.startswith("arn:") else "vertex" if "@" in model else None
    counts = (_count(fields, f"claude.{name}_tokens") for name in ("input", "cache_read", "cache_creation", "output"))
    request_id = _id(fields.get("claude.request_id"))
    # A retry has the same id from the client as the attempt that failed.
    own_id = request_id or (None if has_failed else _id(fields.get("claude.client_request_id")))
    # Many of its logs share one span.
    record.span_id = record.span_id if record.name == _CLAUDE_CODE_SPAN else ""
    event = _event(record, own_id, request_id, provider or "anthropic", model, Usage(*counts))  # type: ignore[arg-type]
    event.agent = event.agent or "claude-code"
    event.status = "failed" if has_failed else "ok"
    event.service_tier = "fast" if fields.get("claude.speed") == "fast" else None
    source = str(fields.get("claude.query_source", "main"))
    if event.session and not source.startswith(_MAIN_THREADS):
        # A sub-agent or a side query has a prefix of its own.
        event.session = _id(f"{event.session}:{source}")
    return event


def _event(
    record: Record, reply_id: str | None, request_id: str | None, provider: str, model: str, usage: Usage
) -> Event:
    get = (record.resource | record.attributes).get
    if not 0 < record.start < 2**64:
        raise FieldError("time", "is missing, or out of range")
    session, run = _session(get("session")), get("run")
    event = Event(
        reply_id or request_id or _made_id(record),
        from_micros(record.start // 1000),
        provider,
        model,
        _name(get("agent") or get("agent_name") or get("service")),
        _name(get("seat")),
        (_name(run, ID_LENGTH) if run else session or (record.trace_id[:32] if record.trace_id.strip("0") else None)),
        session,
        "ok",
        "otlp",
        request_id,
        latency_ms=min((record.end - record.start) // 10**6, COUNT_LIMIT - 1) if record.end >= record.start else None,
        usage=None if usage == _NO_USAGE else usage,
    )
    for dimension in REPORT_ONLY_DIMENSIONS:
        setattr(event, dimension.name, _name(get(dimension.name), dimension.length))
    return event


def has_real_id(event: Event) -> bool:
    return not _is_made_id(event.id)


def _made_id(record: Record) -> str:
    """The same when the export is sent again, in either encoding."""
    if record.span_id.strip("0"):
        return f"{record.trace_id}-{record.span_id}"[:ID_LENGTH]
    facts = (record.start, sorted((name, str(value)) for name, value in (record.resource | record.attributes).items()))
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


@lru_cache(maxsize=256)
def _provider(host: Any, vendor: Any) -> str:
    provider, maker = provider_id(str(host or vendor or "unknown")), provider_id(str(vendor or ""))
    # OpenInference calls both of Google's APIs google.
    return "vertex" if provider == "google" and maker in ("vertex", "anthropic") else as_label(provider) or "unknown"


def _model(value: Any) -> str:
    if value is None:
        raise FieldError("model", "is missing")
    return as_label(str(value), MODEL_LENGTH) or ""


def _id(value: Any) -> str | None:
    # Nearly every id is new, so the cache would only slow this down.
    return as_label.__wrapped__(str(value), ID_LENGTH) if value else None


_session = lru_cache(maxsize=4096)(_id)


@lru_cache(maxsize=1024)
def _name(value: Any, limit: int = NAME_LENGTH) -> str | None:
    if not value:
        return None
    text = str(value).strip()
    return text if as_label(text, limit) == text else name_as_label(text)


def _count(fields: Attributes, name: str) -> int | None:
    value = fields.get(name)
    if value is None or (type(value) is int and 0 <= value < COUNT_LIMIT):
        return value
    number = _number(value)
    if not (0 <= number < COUNT_LIMIT and number.is_integer()):
        raise FieldError("usage", "has a count that is not a whole number from 0 to 2^31")
    return int(number)


def _duration(milliseconds: Any) -> int:
    number = _number(milliseconds)
    return int(number * 10**6) if 0 <= number < COUNT_LIMIT else 0


def _number(value: Any) -> float:
    """JSON has 64-bit numbers as text, and so do some of Claude Code's attributes."""
    try:
        return float(str(value))
    except ValueError:
        return -1.0
