"""Decodes the JSON encoding. Its ids are hex, where protobuf's own parser would expect base64."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from diagnostics.otlp.conventions import FIELDS, in_reading_order
from diagnostics.otlp.records import MAX_RECORDS, STATUS_ERROR, Attributes, Record, too_many_records
from holacache_client.rules.errors import FieldError, field_error_from
from tenants.api.bodies import decode_json, without_lone_surrogates
from tenants.errors import Refused

# Objects are counted before decoding: each then takes about 100 bytes, although it can be sent in 3.
# 20 for each record is a choice.
_MOST_OBJECTS = 20 * MAX_RECORDS
# A 64-bit number may be sent as text, of up to 20 digits.
_Nanoseconds = Annotated[int, Meta(ge=0)] | Annotated[str, Meta(pattern="^[0-9]{1,20}$")] | None
_Id = Annotated[str, Meta(pattern="^[0-9a-fA-F]{0,32}$")] | None
# What an error says that a bad id must be.
_EXPECTED = {"traceId": "hex digits", "spanId": "hex digits", "parentSpanId": "hex digits"}


class _Message(Struct, rename="camel", gc=False):
    """The classes below are OTLP's messages, with only the fields that are read."""


class _Value(_Message):
    string_value: str | None = None
    int_value: int | float | str | None = None
    double_value: float | str | None = None
    bool_value: bool | None = None


class _Attribute(_Message):
    key: str | None = None
    value: _Value | None = None


class _HasAttributes(_Message):
    attributes: list[_Attribute] | None = None

    def attribute_names(self) -> list[str]:
        return [attribute.key or "" for attribute in self.attributes or ()]


class _Status(_Message):
    # The specification asks for numbers, but protobuf's own printer writes names.
    code: int | str | None = None


class _Span(_HasAttributes):
    trace_id: _Id = None
    span_id: _Id = None
    parent_span_id: _Id = None
    name: str | None = None
    start_time_unix_nano: _Nanoseconds = None
    end_time_unix_nano: _Nanoseconds = None
    status: _Status | None = None


class _Log(_HasAttributes):
    trace_id: _Id = None
    span_id: _Id = None
    event_name: str | None = None
    body: _Value | None = None
    time_unix_nano: _Nanoseconds = None
    observed_time_unix_nano: _Nanoseconds = None


class _Library(_Message):
    name: str | None = None


class _Scope(_Message):
    scope: _Library | None = None
    spans: list[_Span] | None = None
    log_records: list[_Log] | None = None


class _ResourceGroup(_Message):
    resource: _HasAttributes | None = None
    scope_spans: list[_Scope] | None = None
    scope_logs: list[_Scope] | None = None


class _Export(_Message):
    resource_spans: list[_ResourceGroup] | None = None
    resource_logs: list[_ResourceGroup] | None = None


def read_spans(body: bytes) -> Iterator[Record]:
    for resource, scope_name, span in _records(body, "resource_spans", "scope_spans", "spans"):
        attributes = _allowed_attributes(span)
        name = span.name or ""
        trace_id = (span.trace_id or "").lower()
        span_id = (span.span_id or "").lower()
        parent_id = (span.parent_span_id or "").lower()
        start = int(span.start_time_unix_nano or 0)
        end = int(span.end_time_unix_nano or 0)
        has_failed = span.status is not None and span.status.code in (STATUS_ERROR, "STATUS_CODE_ERROR")
        names = span.attribute_names
        yield Record(
            resource, attributes, names, scope_name, name, trace_id, span_id, start, end, parent_id, has_failed
        )


def read_logs(body: bytes) -> Iterator[Record]:
    for resource, scope_name, log in _records(body, "resource_logs", "scope_logs", "log_records"):
        name = log.event_name
        if not name and log.body is not None:
            name = log.body.string_value
        trace_id = (log.trace_id or "").lower()
        span_id = (log.span_id or "").lower()
        time = int(log.time_unix_nano or 0)
        if not time:
            time = int(log.observed_time_unix_nano or 0)
        yield Record(
            resource, _allowed_attributes(log), log.attribute_names, scope_name, name or "", trace_id, span_id, time
        )


def _records(
    body: bytes, groups_field: str, scopes_field: str, records_field: str
) -> list[tuple[Attributes, str, Any]]:
    """Each span or log record, after its resource's attributes and its scope's name. Traces and logs nest alike."""
    export = _decode_export(body)
    records = []
    for group in getattr(export, groups_field) or ():
        resource = _allowed_attributes(group.resource or _HasAttributes())
        for scope in getattr(group, scopes_field) or ():
            scope_name = (scope.scope or _Library()).name or ""
            for record in getattr(scope, records_field) or ():
                records.append((resource, scope_name, record))
    if len(records) > MAX_RECORDS:
        raise too_many_records()
    return records


def _decode_export(body: bytes) -> _Export:
    if body.count(b"{") > _MOST_OBJECTS:
        raise too_many_records()
    try:
        # An empty body is an empty export.
        export: _Export = decode_json(without_lone_surrogates(body) or b"{}", _Export)
    except msgspec.ValidationError as error:
        field_error = field_error_from(error, _EXPECTED)
        raise Refused(FieldError(field_error.field or "body", field_error.detail)) from None
    return export


def _allowed_attributes(message: _HasAttributes) -> Attributes:
    """The attributes on the allow-list that have a plain value, by their fields."""
    values = {}
    for attribute in message.attributes or ():
        if attribute.key and attribute.key in FIELDS and attribute.value:
            values[attribute.key] = attribute.value
    allowed = {}
    for name, field in in_reading_order(frozenset(values)):
        value = values[name]
        for scalar in (value.string_value, value.int_value, value.double_value, value.bool_value):
            if scalar is not None and scalar != "":
                allowed[field] = scalar
    return allowed
