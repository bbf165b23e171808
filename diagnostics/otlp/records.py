"""A span or a log record, cut down to what may be read of it."""

from typing import Any

from msgspec import Struct

from holacache_client.rules.errors import FieldError
from tenants.errors import TooLarge

# The Collector's batches hold 8,192, and the SDKs' 512.
MAX_RECORDS = 100_000
MAX_EXPORT_BYTES = 64 * 1024 * 1024
STATUS_ERROR = 2

# By the names in `conventions.FIELDS`.
Attributes = dict[str, Any]


class Record(Struct, gc=False):
    resource: Attributes
    attributes: Attributes
    # Of a span, or of a log's event. It is compared, and never stored.
    name: str
    trace_id: str
    span_id: str
    # Nanoseconds since 1970. A log record has only the first.
    start: int
    end: int = 0
    parent_id: str = ""
    has_failed: bool = False


def too_many_records() -> TooLarge:
    return TooLarge(
        FieldError("body", f"has too many parts; send at most {MAX_RECORDS:,} spans or log records at once")
    )
