"""From a record to the event of its model call, if it is one.

This runs for every record, so the long functions are divided by comments and not into further function calls.
"""

import hashlib
import re

from diagnostics.otlp.conventions import FRAMEWORKS, MODEL_OPERATIONS
from diagnostics.otlp.records import NANOSECONDS_PER_MICROSECOND, NANOSECONDS_PER_MILLISECOND, Record
from diagnostics.otlp.values import as_id, as_model, as_name, as_nanoseconds, as_provider, as_session_id, token_count
from diagnostics.storage.calls import from_micros
from holacache.catalog.capabilities import SHIPPED_CATALOG
from holacache_client.rules.dimensions import REPORT_ONLY_DIMENSIONS
from holacache_client.rules.errors import FieldError
from holacache_client.rules.events import Event
from holacache_client.rules.labels import ID_LENGTH, as_label
from holacache_client.rules.usage import COUNT_LIMIT, Usage, from_exclusive, from_inclusive

_NO_USAGE = Usage()
# OTLP's times are unsigned 64-bit numbers.
_TIME_LIMIT = 2**64
# A trace's id is 16 bytes.
_TRACE_ID_DIGITS = 32
# A choice: as long as a trace's id.
_HASHED_ID_DIGITS = 32
# The TTLs, in seconds, by which Anthropic splits a write.
_FIVE_MINUTES = 300
_ONE_HOUR = 3600

_INFERENCE_EVENT = "gen_ai.client.inference.operation.details"
_CLAUDE_CODE_SPAN = "claude_code.llm_request"
_CLAUDE_CODE_ERROR_EVENT = "api_error"
_CLAUDE_CODE_EVENTS = ("api_request", _CLAUDE_CODE_ERROR_EVENT)
# How Claude Code's `query_source` begins for the main conversation.
_MAIN_THREADS = ("repl_main_thread", "sdk", "main")

# Ollama numbers its replies from a small range, and instrumentations take it for OpenAI.
_is_reused_id = re.compile(r"chatcmpl-[0-9]{1,3}").fullmatch
# What `_made_up_id` gives for a span.
_is_made_up_id = re.compile(r"[0-9a-f]{32}-[0-9a-f]{16}").fullmatch


def call_in_span(span: Record) -> Event | None:
    if span.name == _CLAUDE_CODE_SPAN:
        has_failed = span.has_failed or span.attributes.get("claude.success") in (False, "false")
        return _claude_code_call(span, has_failed)
    return _conventional_call(span)


def call_in_log(log: Record) -> Event | None:
    name = str(log.attributes.get("event") or log.name)
    short_name = name.removeprefix("claude_code.")
    if short_name in _CLAUDE_CODE_EVENTS and "claude.model" in log.attributes:
        # Claude Code writes the record when the reply has ended. A missing time stays missing.
        log.end = log.start
        if log.start:
            log.start -= as_nanoseconds(log.attributes.get("claude.duration_ms"))
        return _claude_code_call(log, has_failed=short_name == _CLAUDE_CODE_ERROR_EVENT)
    if name == _INFERENCE_EVENT:
        return _conventional_call(log)
    return None


def has_real_id(event: Event) -> bool:
    """False if the event is named after its span, for want of an id of the call's own."""
    return not _is_made_up_id(event.id)


def _conventional_call(record: Record) -> Event | None:
    """The call in a record that follows one of the conventions in `conventions.py`."""
    attributes = record.attributes

    # Is it a model call at all?
    operation = attributes.get("operation")
    if operation is None:
        # The oldest conventions name no operation.
        looks_like_call = "input" in attributes and "model" in attributes and "agent_name" not in attributes
        if not looks_like_call:
            return None
    elif str(operation).lower() not in MODEL_OPERATIONS:
        return None
    host = attributes.get("provider")
    if host in FRAMEWORKS:
        return None

    # Which call is it?
    provider = as_provider(host, attributes.get("vendor"))
    model = as_model(attributes.get("model"))
    request_id = as_id(attributes.get("request_id"))
    reply_id = as_id(attributes.get("id"))
    if reply_id and _is_reused_id(reply_id) and not SHIPPED_CATALOG.find(provider, model):
        reply_id = None

    # What did it use?
    input_tokens = token_count(attributes, "input")
    read = token_count(attributes, "read")
    write = token_count(attributes, "write")
    output = token_count(attributes, "output")
    split = None
    if "write_5m" in attributes or "write_1h" in attributes:
        split = {_FIVE_MINUTES: token_count(attributes, "write_5m"), _ONE_HOUR: token_count(attributes, "write_1h")}
    # By the conventions, the input includes the read and the write. Some emitters pass on Claude's own count, which
    # leaves them out. That shows where they exceed the input.
    cached = read or 0
    if "claude" in model:
        cached += write or 0
    if input_tokens is not None and cached > input_tokens:
        usage = from_exclusive(input_tokens, read, write, output, split)
    else:
        usage = from_inclusive(input_tokens, read, write, output, split)

    event = _event(record, reply_id, request_id, provider, model, usage)
    if record.has_failed or "error" in attributes:
        event.status = "failed"
    if usage.cache_write_by_ttl and len(usage.cache_write_by_ttl) == 1:
        # The only TTL is stated on the event too: another report's usage may win the merge, and have no split.
        (event.ttl_seconds,) = usage.cache_write_by_ttl
    if "service_tier" in attributes:
        event.service_tier = as_label(str(attributes["service_tier"]))
    return event


def _claude_code_call(record: Record, has_failed: bool) -> Event:
    """The call in one of Claude Code's spans or log records, which have attributes of their own."""
    attributes = record.attributes

    # The form of the model's id shows who served it.
    model = as_model(attributes.get("claude.model") or attributes.get("model"))
    if "anthropic." in model or model.startswith("arn:"):
        provider = "bedrock"
    elif "@" in model:
        provider = "vertex"
    else:
        provider = "anthropic"

    request_id = as_id(attributes.get("claude.request_id"))
    call_id = request_id
    # A failed attempt cannot go by the client's id, because its retry has the same one.
    if not call_id and not has_failed:
        call_id = as_id(attributes.get("claude.client_request_id"))
    if record.name != _CLAUDE_CODE_SPAN:
        # Many of its log records share one span, so the span's id cannot name the call.
        record.span_id = ""

    uncached = token_count(attributes, "claude.input_tokens")
    read = token_count(attributes, "claude.cache_read_tokens")
    write = token_count(attributes, "claude.cache_creation_tokens")
    output = token_count(attributes, "claude.output_tokens")

    event = _event(record, call_id, request_id, provider, model, Usage(uncached, read, write, output))
    event.agent = event.agent or "claude-code"
    if has_failed:
        event.status = "failed"
    if attributes.get("claude.speed") == "fast":
        event.service_tier = "fast"
    query_source = str(attributes.get("claude.query_source", "main"))
    if event.session and not query_source.startswith(_MAIN_THREADS):
        # A sub-agent or a side query has a prefix of its own.
        event.session = as_id(f"{event.session}:{query_source}")
    return event


def _event(
    record: Record, call_id: str | None, request_id: str | None, provider: str, model: str, usage: Usage
) -> Event:
    """A successful call's event, with the times and labels that every kind of record gives alike."""
    if not 0 < record.start < _TIME_LIMIT:
        raise FieldError("time", "is missing, or out of range")
    time = from_micros(record.start // NANOSECONDS_PER_MICROSECOND)
    event_id = call_id or request_id or _made_up_id(record)

    attributes = record.resource | record.attributes
    agent = as_name(attributes.get("agent") or attributes.get("agent_name") or attributes.get("service"))
    seat = as_name(attributes.get("seat"))
    session = as_session_id(attributes.get("session"))
    if stated_run := attributes.get("run"):
        run = as_name(stated_run, ID_LENGTH)
    elif session:
        run = session
    # An id of all zeros is OpenTelemetry's way to say that there is none.
    elif record.trace_id.strip("0"):
        run = record.trace_id[:_TRACE_ID_DIGITS]
    else:
        run = None

    # By position, which is quicker than by name. "ok" is the status, and "otlp" the source.
    event = Event(event_id, time, provider, model, agent, seat, run, session, "ok", "otlp", request_id)
    if record.end >= record.start:
        latency_ms = (record.end - record.start) // NANOSECONDS_PER_MILLISECOND
        event.latency_ms = min(latency_ms, COUNT_LIMIT - 1)
    if usage != _NO_USAGE:
        event.usage = usage
    for dimension in REPORT_ONLY_DIMENSIONS:
        setattr(event, dimension.name, as_name(attributes.get(dimension.name), dimension.length))
    return event


def _made_up_id(record: Record) -> str:
    """An id for a call that has none. It is the same when the export is sent again, in either encoding."""
    if record.span_id.strip("0"):
        return f"{record.trace_id}-{record.span_id}"[:ID_LENGTH]
    attributes = record.resource | record.attributes
    # As text, because JSON may give as text what protobuf gives as a number.
    attribute_texts = sorted((name, str(value)) for name, value in attributes.items())
    content = ascii((record.start, attribute_texts))
    return hashlib.sha256(content.encode()).hexdigest()[:_HASHED_ID_DIGITS]
