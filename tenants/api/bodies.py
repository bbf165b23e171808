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

MAX_BODY_BYTES = 256 * 1024
_MOST_DISCARDED_BYTES = 16 * 1024 * 1024
_ESCAPES = re.compile(rb"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(?P<lone>u[dD][89a-fA-F]\w\w))")
_find_surrogate = re.compile(rb"\\u[dD][89a-fA-F]").search


def read_body(request: HttpRequest, limit: int) -> bytes:
    """The body after decompression."""
    too_large = TooLarge(FieldError("body", f"is larger than {limit // 1024} KiB, after decompression"))
    declared = request.headers.get("Content-Length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise too_large
    # Django takes a chunked body, which has no Content-Length, for an empty one.
    stream = request.META["wsgi.input"] if "chunked" in request.headers.get("Transfer-Encoding", "") else request
    body: bytes = stream.read(limit + 1)
    # After the read, since a body that is left unread ends the connection.
    encoding = request.headers.get("Content-Encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip"):
        raise Unsupported(FieldError("Content-Encoding", "must be gzip, or absent"))
    if encoding == "gzip" and len(body) <= limit:
        try:
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
        except (OSError, EOFError, zlib.error):
            raise Refused(FieldError("body", "is not whole gzip data, though Content-Encoding says so")) from None
    if len(body) > limit:
        raise too_large
    return body.removeprefix(codecs.BOM_UTF8)


def discard_body(request: HttpRequest) -> None:
    """A body that is left unread ends the connection, and then the sender may not see why it was refused."""
    declared = request.headers.get("Content-Length", "")
    if declared.isdecimal() and int(declared) <= _MOST_DISCARDED_BYTES:
        while request.read(64 * 1024):
            pass


def without_lone_surrogates(body: bytes) -> bytes:
    """JavaScript escapes half an emoji as one, for which msgspec would refuse the whole body."""
    if not _find_surrogate(body):
        return body
    return _ESCAPES.sub(lambda escape: rb"\ufffd" if escape["lone"] else escape[0], body)


def decode_json(body: bytes, shape: Any = Any) -> Any:
    """Lets msgspec's ValidationError through, for the caller to word."""
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.ValidationError:
        if shape is Any:
            raise Refused(FieldError("body", "holds a number that is out of range")) from None
        raise
    except msgspec.DecodeError as error:
        # The message gives the kind of fault and its position, never the text.
        raise Refused(FieldError("body", f"must be JSON in UTF-8 ({error})")) from None
    except UnicodeError:
        raise Refused(FieldError("body", "must be JSON in UTF-8")) from None
    except RecursionError:
        raise Refused(FieldError("body", "is nested too deeply")) from None
