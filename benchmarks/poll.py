"""An unchanged, authenticated poll against an empty Django view on the same server."""

import selectors
import socket
import time
from contextlib import ExitStack

from benchmarks.harness import DATABASE, finish, installed, report

CONNECTIONS = 4
ROUNDS = 8
ROUND_SECONDS = 0.5
# From docs/performance.md.
TARGET = 0.7

# How each answer ends. A 304 has only a head. A 200's JSON body may come apart from its head, and in chunks.
_ENDINGS = {304: (b"\r\n\r\n",), 200: (b"}", b"\n0\r\n\r\n")}
_RECEIVE_BYTES = 4096


def get_request(path: str, *headers: str) -> bytes:
    lines = [f"GET {path} HTTP/1.1", *headers, "Host: localhost"]
    return ("\r\n".join(lines) + "\r\n\r\n").encode()


def count_answers(port: int, request: bytes, status: int) -> int:
    """Repeat a request for one round. It uses raw sockets, since an HTTP library would take longer than the server."""
    status_line = f"HTTP/1.1 {status}".encode()
    endings = _ENDINGS[status]
    answers = 0
    deadline = time.perf_counter() + ROUND_SECONDS
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        for _ in range(CONNECTIONS):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            selector.register(connection, selectors.EVENT_READ)
            connection.sendall(request)
        while time.perf_counter() < deadline:
            for ready, _ in selector.select(ROUND_SECONDS):
                connection = ready.fileobj
                data = connection.recv(_RECEIVE_BYTES)
                if data.startswith(b"HTTP"):
                    assert data.startswith(status_line), data
                # The newline lets a last chunk that arrives alone match its ending.
                if (b"\n" + data).endswith(endings):
                    answers += 1
                    connection.sendall(request)
    return answers


def main() -> None:
    polls = 0
    empty_views = 0
    with installed() as server:
        server.web()
        key = server.env["HOLACACHE_KEY"]
        etag = server.agent.get("policy").headers["ETag"]
        poll_request = get_request("/api/v1/policy", f"Authorization: Bearer {key}", f"If-None-Match: {etag}")
        empty_request = get_request("/healthz")
        # The two take turns, so that both meet the same noise.
        for _ in range(ROUNDS):
            polls += count_answers(server.port, poll_request, status=304)
            empty_views += count_answers(server.port, empty_request, status=200)
    poll_rate = polls / ROUNDS / ROUND_SECONDS
    empty_rate = empty_views / ROUNDS / ROUND_SECONDS
    detail = f"{poll_rate:,.0f} against {empty_rate:,.0f} requests/s."
    report(f"Poll over an empty view, {DATABASE}", poll_rate / empty_rate, detail, at_least=TARGET)


if __name__ == "__main__":
    main()
    finish()
