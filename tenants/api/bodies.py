"""Reads a request's JSON, and refuses an oversized one without reading the rest."""

import codecs
import gzip
import io
import re
import zlib
from typing import Any

import msgspec
from django.http import HttpRequest

from holacache_client.rules.errors import FieldError
from tenants.errors import Refused, TooLarge, Unsupported

# A choice: the limit for every route that does not set its own.
MAX_BODY_BYTES = 256 * 1024

# The first two branches match what must be skipped, so that the third finds only true lone surrogates.
_ESCAPES = re.compile(
    rb"""
    \\(?:
        \\                                            # an escaped backslash
      | u[dD][89abAB]\w\w \\u[dD][c-fC-F]\w\w         # a whole surrogate pair
      | (?P<lone>u[dD][89a-fA-F]\w\w)                 # half of a pair
    )
    """,
    re.VERBOSE,
)
_find_surrogate = re.compile(rb"\\u[dD][89a-fA-F]").search


def read_body(request: HttpRequest, limit: int) -> bytes:
    """The body after decompression. One of more than `limit` bytes is refused."""
    too_large = TooLarge(FieldError("body", f"is larger than {limit // 1024} KiB, after decompression"))
    declared_length = request.headers.get("Content-Length", "")
    if declared_length.isdecimal() and int(declared_length) > limit:
        raise too_large

    # One byte more than the limit shows whether the body goes past it.
    body = request.read(limit + 1)
    encoding = request.headers.get("Content-Encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip"):
        raise Unsupported(FieldError("Content-Encoding", "must be gzip, or absent"))
    if encoding == "gzip" and len(body) <= limit:
        body = _gunzip(body, limit + 1)
    if len(body) > limit:
        raise too_large
    return body.removeprefix(codecs.BOM_UTF8)


def _gunzip(compressed: bytes, max_bytes: int) -> bytes:
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(compressed)).read(max_bytes)
    except (OSError, EOFError, zlib.error):
        raise Refused(FieldError("body", "is not whole gzip data, though Content-Encoding says so")) from None


def without_lone_surrogates(body: bytes) -> bytes:
    """Replace each escaped lone surrogate in JSON with U+FFFD.

    JavaScript writes half an emoji that way, and msgspec would refuse the whole body for it.
    """
    if not _find_surrogate(body):
        return body
    return _ESCAPES.sub(_replace_if_lone, body)


def _replace_if_lone(escape: re.Match[bytes]) -> bytes:
    if escape["lone"]:
        return rb"\ufffd"
    return escape[0]


def decode_json(body: bytes, expected_type: Any = Any) -> Any:
    """Parse JSON, or refuse it. A mismatch with `expected_type` stays a ValidationError, for the caller to word."""
    try:
        return msgspec.json.decode(body, type=expected_type)
    except msgspec.ValidationError:
        if expected_type is Any:
            raise Refused(FieldError("body", "holds a number that is out of range")) from None
        raise
    except msgspec.DecodeError as error:
        # The message gives the kind of error and its position, never the text.
        raise Refused(FieldError("body", f"must be JSON in UTF-8 ({error})")) from None
    except UnicodeError:
        raise Refused(FieldError("body", "must be JSON in UTF-8")) from None
    except RecursionError:
        raise Refused(FieldError("body", "is nested too deeply")) from None
