"""The part of a call's event that every kind of record gives alike."""

import hashlib
import re

from diagnostics.otlp.records import NANOSECONDS_PER_MICROSECOND, NANOSECONDS_PER_MILLISECOND, Record
from diagnostics.otlp.values import as_name, as_nanoseconds, as_session_id
from diagnostics.storage.calls import from_micros
from holacache_client.rules.dimensions import REPORT_ONLY_DIMENSIONS, REPORT_ONLY_NAMES
from holacache_client.rules.errors import FieldError
from holacache_client.rules.events import Event
from holacache_client.rules.labels import ID_LENGTH
from holacache_client.rules.merging import state_only_ttl
from holacache_client.rules.usage import COUNT_LIMIT, Usage

_NO_USAGE = Usage()
# OTLP's times are unsigned 64-bit numbers.
_TIME_LIMIT = 2**64
# A trace's id is 16 bytes.
_TRACE_ID_DIGITS = 32
# A choice: as long as a trace's id.
_HASHED_ID_DIGITS = 32
# Stored calls have ids that were made without these.
_NOT_IN_AN_ID = (*REPORT_ONLY_NAMES, "email", "policy_revision")
# The TTLs, in seconds, by which Anthropic splits a write.
FIVE_MINUTES = 300
ONE_HOUR = 3600

# What `_made_up_id` gives for a span.
_is_made_up_id = re.compile(r"[0-9a-f]{32}-[0-9a-f]{16}").fullmatch


def has_real_id(event: Event) -> bool:
    """False if the event is named after its span, for want of an id of the call's own."""
    return not _is_made_up_id(event.id)


def start_from_duration(log: Record) -> None:
    """For a record that is written when the reply has ended. A missing time stays missing."""
    log.end = log.start
    if log.start:
        log.start -= as_nanoseconds(log.attributes.get("tool.duration_ms"))


def new_event(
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
        state_only_ttl(event)
    for dimension in REPORT_ONLY_DIMENSIONS:
        if dimension.name in attributes:
            setattr(event, dimension.name, dimension.as_value(attributes[dimension.name]))
    return event


def _made_up_id(record: Record) -> str:
    """An id for a call that has none. It is the same when the export is sent again, in either encoding."""
    if record.span_id.strip("0"):
        return f"{record.trace_id}-{record.span_id}"[:ID_LENGTH]
    attributes = record.resource | record.attributes
    # As text, because JSON may give as text what protobuf gives as a number.
    attribute_texts = sorted((name, str(value)) for name, value in attributes.items() if name not in _NOT_IN_AN_ID)
    content = ascii((record.start, attribute_texts))
    return hashlib.sha256(content.encode()).hexdigest()[:_HASHED_ID_DIGITS]
