"""Finds where the fields of a protobuf message begin and end, without decoding them.

The format is at https://protobuf.dev/programming-guides/encoding/. A field is a tag and its content. The tag is a
varint that holds the field's number and, in its lowest bits, the wire type, which says how long the content is.
"""

from collections.abc import Iterator

from diagnostics.otlp.records import MAX_RECORDS, too_many_records
from holacache_client.rules.errors import FieldError
from tenants.errors import Refused

_WIRE_TYPE_BITS = 3
_WIRE_TYPE_MASK = 0b111
# The wire types. OTLP uses no others.
_VARINT = 0
_LENGTH_DELIMITED = 2
_FIXED_64 = 1
_FIXED_32 = 5
_BYTES_BY_FIXED_TYPE = {_FIXED_64: 8, _FIXED_32: 4}
# Field numbers start at 1.
_SMALLEST_TAG = 1 << _WIRE_TYPE_BITS

# Each byte of a varint holds seven bits of the number, the lowest first. Its top bit says that another byte follows.
VARINT_CONTINUES = 0x80
_VARINT_BITS = 7
_VARINT_MASK = 0x7F
_LONGEST_VARINT = 10

# A decoded message can take many times its size, so a larger one loses its long fields before the library sees it.
_LARGEST_DECODED = 64 * 1024
# No field that we read is longer.
_LONGEST_FIELD = 1024
# These two are a choice. They bound the memory that one large message takes, and the time that one export takes.
_MOST_SHORT_FIELDS = 10_000
_MOST_FIELDS = 10 * MAX_RECORDS


class WireReader:
    """Walks the messages of one export, and refuses an export that has too many fields."""

    def __init__(self) -> None:
        self._fields_walked = 0

    def children(self, message: memoryview, field_number: int) -> Iterator[memoryview]:
        """The messages that are nested in this field, still encoded."""
        wanted_tag = (field_number << _WIRE_TYPE_BITS) | _LENGTH_DELIMITED
        for tag, _, content_start, end in self._fields(message):
            if tag == wanted_tag:
                yield message[content_start:end]

    def safe_to_decode(self, message: memoryview) -> memoryview:
        """The message itself or, if it is large, only its short fields."""
        if len(message) <= _LARGEST_DECODED:
            return message
        short_fields = []
        for _, start, _, end in self._fields(message):
            if end - start <= _LONGEST_FIELD:
                short_fields.append(message[start:end])
                if len(short_fields) > _MOST_SHORT_FIELDS:
                    raise too_many_records()
        return memoryview(b"".join(short_fields))

    def _fields(self, message: memoryview) -> Iterator[tuple[int, int, int, int]]:
        """Each field's tag, start, start of content, and end. A plain tuple, since every record is a field."""
        start = 0
        while start < len(message):
            self._fields_walked += 1
            if self._fields_walked > _MOST_FIELDS:
                raise too_many_records()

            # Nearly every tag is one byte, and reading that here saves a function call.
            tag = message[start]
            content_start = start + 1
            if tag >= VARINT_CONTINUES:
                tag, content_start = _read_varint(message, start)

            wire_type = tag & _WIRE_TYPE_MASK
            if wire_type == _LENGTH_DELIMITED:
                length, content_start = _read_varint(message, content_start)
                end = content_start + length
            elif wire_type == _VARINT:
                _, end = _read_varint(message, content_start)
            elif wire_type in _BYTES_BY_FIXED_TYPE:
                end = content_start + _BYTES_BY_FIXED_TYPE[wire_type]
            else:
                raise not_protobuf()
            if end > len(message) or tag < _SMALLEST_TAG:
                raise not_protobuf()

            yield tag, start, content_start, end
            start = end


def not_protobuf() -> Refused:
    return Refused(FieldError("body", "is not an OTLP export in protobuf, though Content-Type says so"))


def _read_varint(data: memoryview, position: int) -> tuple[int, int]:
    """The number at this position, and the position after it."""
    value = 0
    shift = 0
    for byte in data[position : position + _LONGEST_VARINT]:
        value |= (byte & _VARINT_MASK) << shift
        shift += _VARINT_BITS
        position += 1
        if byte < VARINT_CONTINUES:
            return value, position
    raise not_protobuf()
