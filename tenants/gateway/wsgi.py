"""Runs one request through Django."""

import io
import sys
from typing import IO, Any, NamedTuple

from granian.rsgi import Scope

from holacache.wsgi import application

Headers = list[tuple[str, str]]


class Answer(NamedTuple):
    status: int
    headers: Headers
    content: bytes
    # For a download, in place of `content`. Whoever reads it must close it.
    chunks: Any = None

    @classmethod
    def of(cls, response: Any) -> "Answer":
        return cls(response.status_code, list(response.items()), response.content)


def environ_of(scope: Scope, body: IO[bytes] | None, size: int) -> dict[str, Any]:
    host, _, port = scope.server.rpartition(":")
    environ: dict[str, Any] = {}
    for name, value in scope.headers.items():
        # Such a name would pass for the one with a hyphen.
        if "_" in name:
            continue
        key = f"HTTP_{name.upper().replace('-', '_')}"
        if key in environ:
            separator = "; " if name == "cookie" else ","
            value = environ[key] + separator + value
        environ[key] = value
    if scope.authority:
        environ.setdefault("HTTP_HOST", scope.authority)
    environ.pop("HTTP_CONTENT_LENGTH", None)
    environ.pop("HTTP_TRANSFER_ENCODING", None)
    return environ | {
        "REQUEST_METHOD": scope.method,
        # WSGI passes bytes as Latin-1.
        "PATH_INFO": scope.path.encode().decode("latin-1"),
        "QUERY_STRING": scope.query_string,
        "CONTENT_TYPE": environ.pop("HTTP_CONTENT_TYPE", ""),
        "CONTENT_LENGTH": str(size),
        "REMOTE_ADDR": scope.client.rpartition(":")[0].strip("[]"),
        "SERVER_NAME": host,
        "SERVER_PORT": port,
        "wsgi.url_scheme": scope.scheme,
        "wsgi.input": body or io.BytesIO(),
        "wsgi.errors": sys.stderr,
    }


def run_django(environ: dict[str, Any]) -> Answer:
    started: list[tuple[str, Headers]] = []

    def start_response(status: str, headers: Headers, exc_info: object = None) -> Any:
        started.append((status, headers))

    response: Any = application(environ, start_response)
    ((status_line, headers),) = started
    status = int(status_line.partition(" ")[0])
    # A static file has a length, and is small.
    if response.streaming and not response.has_header("Content-Length"):
        return Answer(status, headers, b"", response)
    try:
        return Answer(status, headers, b"".join(response))
    finally:
        response.close()
