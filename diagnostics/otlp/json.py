"""Decodes the JSON encoding. Its ids are hex, where protobuf's own parser would expect base64."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from diagnostics.otlp.conventions import FIELDS, allowed_among
from diagnostics.otlp.records import MAX_RECORDS, STATUS_ERROR, Attributes, Record, too_many_records
from holacache_client.rules.errors import FieldError, field_error_from
from tenants.api.bodies import decode_json, without_lone_surrogates
from tenants.errors import Refused

# Each object that is decoded takes about 100 bytes, although it can be sent in 3.
_MOST_OBJECTS = 20 * MAX_RECORDS
_Nanoseconds = Annotated[int, Meta(ge=0)] | Annotated[str, Meta(pattern="^[0-9]{1,20}$")] | None
_Id = Annotated[str, Meta(pattern="^[0-9a-fA-F]{0,32}$")] | None


class _Message(Struct, rename="camel", gc=False):
    pass


class _Value(_Message):
    string_value: str | None = None
    int_value: int | float | str | None = None
    double_value: float | str | None = None
    bool_value: bool | None = None


class _Attribute(_Message):
    key: str | None = None
    value: _Value | None = None


class _Described(_Message):
    attributes: list[_Attribute] | None = None


class _Status(_Message):
    # The specification asks for numbers, but protobuf's own printer writes names.
    code: int | str | None = None


class _Span(_Described):
    trace_id: _Id = None
    span_id: _Id = None
    parent_span_id: _Id = None
    name: str | None = None
    start_time_unix_nano: _Nanoseconds = None
    end_time_unix_nano: _Nanoseconds = None
    status: _Status | None = None


class _Log(_Described):
    trace_id: _Id = None
    span_id: _Id = None
    event_name: str | None = None
    body: _Value | None = None
    time_unix_nano: _Nanoseconds = None
    observed_time_unix_nano: _Nanoseconds = None


class _Scope(_Message):
    spans: list[_Span] | None = None
    log_records: list[_Log] | None = None


class _Group(_Message):
    resource: _Described | None = None
    scope_spans: list[_Scope] | None = None
    scope_logs: list[_Scope] | None = None


class _Export(_Message):
    resource_spans: list[_Group] | None = None
    resource_logs: list[_Group] | None = None


def read_spans(body: bytes) -> Iterator[Record]:
    for resource, span in _records(body, "resource_spans", "scope_spans", "spans"):
        yield Record(
            resource,
            _allowed(span),
            span.name or "",
            (span.trace_id or "").lower(),
            (span.span_id or "").lower(),
            int(span.start_time_unix_nano or 0),
            int(span.end_time_unix_nano or 0),
            (span.parent_span_id or "").lower(),
            span.status is not None and span.status.code in (STATUS_ERROR, "STATUS_CODE_ERROR"),
        )


def read_logs(body: bytes) -> Iterator[Record]:
    for resource, log in _records(body, "resource_logs", "scope_logs", "log_records"):
        name = log.event_name or (log.body and log.body.string_value) or ""
        time = int(log.time_unix_nano or 0) or int(log.observed_time_unix_nano or 0)
        yield Record(resource, _allowed(log), name, (log.trace_id or "").lower(), (log.span_id or "").lower(), time)


def _records(body: bytes, groups: str, scopes: str, records: str) -> list[tuple[Attributes, Any]]:
    if body.count(b"{") > _MOST_OBJECTS:
        raise too_many_records()
    try:
        export = decode_json(without_lone_surrogates(body) or b"{}", _Export)
    except msgspec.ValidationError as error:
        field_error = field_error_from(error, dict.fromkeys(("traceId", "spanId", "parentSpanId"), "hex digits"))
        raise Refused(FieldError(field_error.field or "body", field_error.detail)) from None
    found = []
    for group in getattr(export, groups) or ():
        resource = _allowed(group.resource or _Described())
        found += [(resource, each) for scope in getattr(group, scopes) or () for each in getattr(scope, records) or ()]
    if len(found) > MAX_RECORDS:
        raise too_many_records()
    return found


def _allowed(holder: _Described) -> Attributes:
    values = {
        each.key: each.value for each in holder.attributes or () if each.key and each.key in FIELDS and each.value
    }
    return {
        field: scalar
        for name, field in allowed_among(frozenset(values))
        for value in [values[name]]
        for scalar in (value.string_value, value.int_value, value.double_value, value.bool_value)
        if scalar is not None and scalar != ""
    }
