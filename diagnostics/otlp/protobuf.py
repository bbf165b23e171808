"""Decodes the binary encoding."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from diagnostics.otlp.conventions import FIELDS, in_reading_order
from diagnostics.otlp.records import MAX_RECORDS, STATUS_ERROR, Attributes, Record, too_many_records
from diagnostics.otlp.wire import VARINT_CONTINUES, WireReader, not_protobuf

# Traces and logs have one envelope, with the same field numbers. An export holds groups, a group holds a resource
# and scopes, and a scope holds records.
_GROUPS_FIELD = 1
_RESOURCE_FIELD = 1
_SCOPES_FIELD = 2
_RECORDS_FIELD = 2
# A scope also describes its library, which has a name.
_LIBRARY_FIELD = 1
_NAME_FIELD = 1

# The first byte of an `AnyValue` that holds a `string_value`, and of one that holds an `int_value`.
_TEXT_TAG = 0x0A
_INTEGER_TAG = 0x18
# A short text has a tag, a length of one byte, and up to 127 bytes of its own.
_TEXT_HEADER_BYTES = 2
_LONGEST_SHORT_TEXT = _TEXT_HEADER_BYTES + 127
# A small number has a tag, and a varint of up to three bytes.
_LONGEST_SMALL_INTEGER = 4

_SCALAR_KINDS = frozenset(["string_value", "int_value", "double_value", "bool_value"])
_EMPTY_TEXT = AnyValue(string_value="")
# A status that is unset or plainly OK needs no decoding.
_USUAL_STATUSES = (b"", Status(code=Status.STATUS_CODE_OK).SerializeToString())


def _lean_message_class(full_class: Any, *field_names: str) -> Any:
    """A class that decodes only these fields of a message, and its attributes. Nested messages stay bytes.

    The attributes become a map of undecoded values. On the wire, a list of keys and values is the same as a map,
    and reading it as one is quicker.
    """
    full_fields = full_class.DESCRIPTOR.fields_by_name
    file = FileDescriptorProto(name="lean", syntax="proto3")
    message = file.message_type.add(name="Lean")

    entry = message.nested_type.add(name="AttributesEntry", options={"map_entry": True})
    entry.field.add(name="key", number=1, type=FieldDescriptorProto.TYPE_STRING)
    entry.field.add(name="value", number=2, type=FieldDescriptorProto.TYPE_BYTES)
    message.field.add(
        name="attributes",
        number=full_fields["attributes"].number,
        label="LABEL_REPEATED",
        type_name=".Lean.AttributesEntry",
    )

    for name in field_names:
        field = full_fields[name]
        field_type = field.type
        if field.message_type:
            field_type = FieldDescriptorProto.TYPE_BYTES
        message.field.add(name=name, number=field.number, type=field_type)

    file_descriptor = DescriptorPool().AddSerializedFile(file.SerializeToString())
    return GetMessageClass(file_descriptor.message_types_by_name["Lean"])


_Span = _lean_message_class(
    Span, "name", "trace_id", "span_id", "parent_span_id", "start_time_unix_nano", "end_time_unix_nano", "status"
)
_Log = _lean_message_class(
    LogRecord, "event_name", "body", "trace_id", "span_id", "time_unix_nano", "observed_time_unix_nano"
)
_Resource = _lean_message_class(Resource)


def read_spans(body: bytes) -> Iterator[Record]:
    try:
        for resource, scope_name, data in _records(body):
            span = _Span.FromString(data)
            has_failed = span.status not in _USUAL_STATUSES and Status.FromString(span.status).code == STATUS_ERROR
            yield Record(
                resource,
                _allowed_attributes(span.attributes),
                span.attributes.__iter__,
                scope_name,
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                span.parent_span_id.hex(),
                has_failed,
            )
    except (DecodeError, UnicodeError):
        raise not_protobuf() from None


def read_logs(body: bytes) -> Iterator[Record]:
    try:
        for resource, scope_name, data in _records(body):
            log = _Log.FromString(data)
            name = log.event_name or _scalar(log.body)
            if not isinstance(name, str):
                name = ""
            time = log.time_unix_nano or log.observed_time_unix_nano
            attributes = _allowed_attributes(log.attributes)
            names = log.attributes.__iter__
            yield Record(resource, attributes, names, scope_name, name, log.trace_id.hex(), log.span_id.hex(), time)
    except (DecodeError, UnicodeError):
        raise not_protobuf() from None


def _records(body: bytes) -> Iterator[tuple[Attributes, str, memoryview]]:
    """Each span or log record, still encoded, after its resource's attributes and its scope's name."""
    reader = WireReader()
    count = 0
    for group in reader.children(memoryview(body), _GROUPS_FIELD):
        resource = _resource_attributes(reader, group)
        for scope in reader.children(group, _SCOPES_FIELD):
            scope_name = _scope_name(reader, scope)
            for record in reader.children(scope, _RECORDS_FIELD):
                count += 1
                if count > MAX_RECORDS:
                    raise too_many_records()
                yield resource, scope_name, reader.safe_to_decode(record)


def _scope_name(reader: WireReader, scope: memoryview) -> str:
    for library in reader.children(scope, _LIBRARY_FIELD):
        for name in reader.children(library, _NAME_FIELD):
            return str(name, "utf-8", "replace")
    return ""


def _resource_attributes(reader: WireReader, group: memoryview) -> Attributes:
    attributes: Attributes = {}
    # In protobuf, a message that is sent more than once is the merge of its parts.
    for data in reader.children(group, _RESOURCE_FIELD):
        resource = _Resource.FromString(reader.safe_to_decode(data))
        attributes |= _allowed_attributes(resource.attributes)
    return attributes


def _allowed_attributes(encoded_values: Any) -> Attributes:
    """The attributes on the allow-list that have a plain value, by their fields. No other value is decoded."""
    allowed_names = frozenset(FIELDS.keys() & encoded_values)
    allowed = {}
    for name, field in in_reading_order(allowed_names):
        value = _scalar(encoded_values[name])
        if value is not None:
            allowed[field] = value
    return allowed


def _scalar(data: bytes) -> Any:
    """The text, number or bool in an encoded `AnyValue`. None for an empty text, and for any other kind of value."""
    size = len(data)
    # The commonest values skip the slower library: a short text, and a small number.
    if _TEXT_HEADER_BYTES < size <= _LONGEST_SHORT_TEXT and data[0] == _TEXT_TAG:
        stated_length = data[1]
        if stated_length == size - _TEXT_HEADER_BYTES:
            return data[_TEXT_HEADER_BYTES:].decode()
    if 1 < size <= _LONGEST_SMALL_INTEGER and data[0] == _INTEGER_TAG and data[-1] < VARINT_CONTINUES:
        # Drop the tag's byte. Then take seven bits from each of the varint's bytes, and close the gaps between them.
        varint = int.from_bytes(data, "little") >> 8
        low_bits = varint & 0x00007F
        middle_bits = (varint & 0x007F00) >> 1
        high_bits = (varint & 0x7F0000) >> 2
        return low_bits | middle_bits | high_bits

    value = AnyValue.FromString(data)
    kind = value.WhichOneof("value")
    if kind in _SCALAR_KINDS and value != _EMPTY_TEXT:
        return getattr(value, kind)
    return None
