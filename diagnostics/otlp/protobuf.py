"""Decodes the binary encoding."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from diagnostics.otlp.conventions import FIELDS, allowed_among
from diagnostics.otlp.records import MAX_RECORDS, STATUS_ERROR, Attributes, Record, too_many_records
from holacache_client.rules.errors import FieldError
from tenants.errors import Refused

# A decoded message can take many times its size, so the library is never given more than this at once.
_LARGEST_DECODED = 64 * 1024
# No field that we read is longer.
_LONGEST_FIELD = 1024
_MOST_SHORT_FIELDS, _MOST_FIELDS = 10_000, 10 * MAX_RECORDS
_SCALARS = frozenset(["string_value", "int_value", "double_value", "bool_value"])
_EMPTY_TEXT = AnyValue(string_value="")
_OK = Status(code=Status.STATUS_CODE_OK).SerializeToString()


def _lean(whole: Any, *names: str) -> Any:
    """A twin of a message with only these fields, whose attributes are a map of undecoded values.

    On the wire, a list of keys and values is a map. Reading it as one is quicker.
    """
    file = FileDescriptorProto(name="lean", syntax="proto3")
    message = file.message_type.add(name="Lean")
    entry = message.nested_type.add(name="AttributesEntry", options={"map_entry": True})
    entry.field.add(name="key", number=1, type=FieldDescriptorProto.TYPE_STRING)
    entry.field.add(name="value", number=2, type=FieldDescriptorProto.TYPE_BYTES)
    fields = whole.DESCRIPTOR.fields_by_name
    message.field.add(
        name="attributes", number=fields["attributes"].number, label="LABEL_REPEATED", type_name=".Lean.AttributesEntry"
    )
    for field in map(fields.get, names):
        kind = FieldDescriptorProto.TYPE_BYTES if field.message_type else field.type
        message.field.add(name=field.name, number=field.number, type=kind)
    return GetMessageClass(DescriptorPool().AddSerializedFile(file.SerializeToString()).message_types_by_name["Lean"])


_Span = _lean(
    Span, "name", "trace_id", "span_id", "parent_span_id", "start_time_unix_nano", "end_time_unix_nano", "status"
)
_Log = _lean(LogRecord, "event_name", "body", "trace_id", "span_id", "time_unix_nano", "observed_time_unix_nano")
_Resource = _lean(Resource)


def read_spans(body: bytes) -> Iterator[Record]:
    try:
        for resource, data in _records(body):
            span = _Span.FromString(data)
            yield Record(
                resource,
                _allowed(span.attributes),
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                span.parent_span_id.hex(),
                span.status not in (b"", _OK) and Status.FromString(span.status).code == STATUS_ERROR,
            )
    except (DecodeError, UnicodeError):
        raise _damaged() from None


def read_logs(body: bytes) -> Iterator[Record]:
    try:
        for resource, data in _records(body):
            log = _Log.FromString(data)
            name, time = log.event_name or _scalar(log.body) or "", log.time_unix_nano or log.observed_time_unix_nano
            yield Record(resource, _allowed(log.attributes), name, log.trace_id.hex(), log.span_id.hex(), time)
    except (DecodeError, UnicodeError):
        raise _damaged() from None


def _allowed(attributes: Any) -> Attributes:
    return {
        field: value
        for name, field in allowed_among(frozenset(FIELDS.keys() & attributes))
        if (value := _scalar(attributes[name])) is not None
    }


def _scalar(data: bytes) -> Any:
    size = len(data)
    # The commonest values skip the slower library: a short text, and a number of one, two or three bytes.
    if 2 < size < 130 and data[0] == 0x0A and data[1] == size - 2:
        return data[2:].decode()
    if 1 < size < 5 and data[0] == 0x18 and data[-1] < 0x80:
        bits = int.from_bytes(data, "little") >> 8
        return bits & 0x7F | bits >> 1 & 0x3F80 | bits >> 2 & 0x1FC000
    holder = AnyValue.FromString(data)
    kind = holder.WhichOneof("value")
    return getattr(holder, kind) if kind in _SCALARS and holder != _EMPTY_TEXT else None


def _records(body: bytes) -> Iterator[tuple[Attributes, memoryview]]:
    """Traces and logs have one envelope: groups (1) of a resource (1) and scopes (2), which hold records (2)."""
    wire, count = _Wire(), 0
    for group in wire.children(memoryview(body), 1):
        resource: Attributes = {}
        for data in wire.children(group, 1):
            resource |= _allowed(_Resource.FromString(wire.slimmed(data)).attributes)
        for scope in wire.children(group, 2):
            for record in wire.children(scope, 2):
                if (count := count + 1) > MAX_RECORDS:
                    raise too_many_records()
                yield resource, wire.slimmed(record)


class _Wire:
    """Finds where fields begin and end, without decoding them."""

    def __init__(self) -> None:
        self._walked = 0

    def children(self, message: memoryview, number: int) -> Iterator[memoryview]:
        wanted = number << 3 | 2
        return (message[content:end] for tag, _, content, end in self._fields(message) if tag == wanted)

    def slimmed(self, message: memoryview) -> memoryview:
        if len(message) <= _LARGEST_DECODED:
            return message
        short = (message[start:end] for _, start, _, end in self._fields(message) if end - start <= _LONGEST_FIELD)
        kept = list(islice(short, _MOST_SHORT_FIELDS + 1))
        if len(kept) > _MOST_SHORT_FIELDS:
            raise too_many_records()
        return memoryview(b"".join(kept))

    def _fields(self, message: memoryview) -> Iterator[tuple[int, int, int, int]]:
        """Each field's tag, start, start of content, and end."""
        end = 0
        while (start := end) < len(message):
            self._walked += 1
            if self._walked > _MOST_FIELDS:
                raise too_many_records()
            tag, content = (message[start], start + 1) if message[start] < 0x80 else _varint(message, start)
            if tag & 7 == 2:
                length, content = _varint(message, content)
                end = content + length
            elif tag & 7 == 0:
                end = _varint(message, content)[1]
            else:
                end = content + {1: 8, 5: 4}.get(tag & 7, len(message) + 1)
            if end > len(message) or tag < 8:
                raise _damaged()
            yield tag, start, content, end


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    value = shift = 0
    for byte in data[position : position + 10]:
        value |= (byte & 0x7F) << shift
        position, shift = position + 1, shift + 7
        if byte < 0x80:
            return value, position
    raise _damaged()


def _damaged() -> Refused:
    return Refused(FieldError("body", "is not an OTLP export in protobuf, though Content-Type says so"))
