"""A span or a log record, cut down to what may be read of it."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from holacache_client.rules.errors import FieldError
from tenants.errors import TooLarge

# Both limits are a choice, far above a usual export: the Collector's batches hold 8,192 records, and the SDKs' 512.
MAX_RECORDS = 100_000
MAX_EXPORT_BYTES = 64 * 1024 * 1024
# OTLP's STATUS_CODE_ERROR.
STATUS_ERROR = 2
NANOSECONDS_PER_MICROSECOND = 1000
NANOSECONDS_PER_MILLISECOND = 1_000_000

# By the field names in `conventions.FIELDS`.
Attributes = dict[str, Any]


class Record(Struct, gc=False):
    """A span or a log record. The decoders fill it in by position, which is quicker than by name."""

    # The attributes of its sender.
    resource: Attributes
    attributes: Attributes
    # Gives the names of all its attributes, also of those that are not read.
    attribute_names: Callable[[], Iterable[str]]
    # Of the library that made it.
    scope_name: str
    # Of a span, or of a log's event. It is compared, and never stored.
    name: str
    # Ids are in lower-case hex.
    trace_id: str
    span_id: str
    # Nanoseconds since 1970. A log record has only a start.
    start: int
    end: int = 0
    parent_id: str = ""
    has_failed: bool = False


def too_many_records() -> TooLarge:
    detail = f"has too many parts; send at most {MAX_RECORDS:,} spans or log records at once"
    return TooLarge(FieldError("body", detail))
