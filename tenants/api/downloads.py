"""Files that are made while they are sent, in memory that does not grow with them."""

import io
import time
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from django.http import StreamingHttpResponse
from django_scopes import get_scope, scope

# A choice: small pieces, such as lines, are gathered into chunks of about this size.
_CHUNK_BYTES = 64 * 1024


class Download(StreamingHttpResponse):
    """A streamed attachment, whose content is made in the scope of the current tenant."""

    media_type: ClassVar[str]

    def __init__(self, file_name: str, pieces: Iterable[bytes]) -> None:
        headers = {"Content-Disposition": f'attachment; filename="{file_name}"', "Cache-Control": "no-store"}
        chunks = _in_scope(get_scope()["tenant"], _chunks(pieces))
        super().__init__(chunks, self.media_type, headers=headers)


class JsonLines(Download):
    media_type = "application/x-ndjson"


class Archive(Download):
    """A zip file. Each of `files` is a name and the pieces of its content."""

    media_type = "application/zip"

    def __init__(self, file_name: str, files: Iterable[tuple[str, Iterable[bytes]]]) -> None:
        super().__init__(file_name, _zipped(files))


def _in_scope(tenant_id: int, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Make each chunk in the tenant's scope, since the view's own scope has ended by the time the body is read."""
    while True:
        with scope(tenant=tenant_id):
            chunk = next(chunks, None)
        if chunk is None:
            return
        yield chunk


def _chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    chunk = bytearray()
    for piece in pieces:
        chunk += piece
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    if chunk:
        yield bytes(chunk)


class _Pipe(io.RawIOBase):
    """A file that holds what is written to it until it is drained."""

    def __init__(self) -> None:
        self._held = bytearray()

    def write(self, data: Any) -> int:
        self._held += data
        return len(data)

    def drain(self) -> bytes:
        held = bytes(self._held)
        self._held.clear()
        return held


def _zipped(files: Iterable[tuple[str, Iterable[bytes]]]) -> Iterator[bytes]:
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for name, pieces in files:
            year_to_second = time.gmtime()[:6]
            entry = zipfile.ZipInfo(name, year_to_second)
            entry.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(entry, "w", force_zip64=True) as file:
                for chunk in _chunks(pieces):
                    file.write(chunk)
                    yield pipe.drain()
    yield pipe.drain()
