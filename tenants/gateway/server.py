"""The application that Granian serves, by its RSGI interface."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from django.conf import settings
from django.db import close_old_connections
from django.urls import Resolver404, resolve
from granian.rsgi import HTTPProtocol, ProtocolClosed, Scope

# This import sets Django up, so it comes before those that need that.
from tenants.gateway.wsgi import Answer, environ_of, run_django  # isort: skip

from holacache.counters import count_shed
from tenants.api.problems import DATABASE_ERRORS, problem
from tenants.errors import RETRY_AFTER_SECONDS, Refused
from tenants.gateway import bodies, polls
from tenants.gateway.lanes import Lane, LaneFull, Result, Turn, interrupt
from tenants.keys.callers import identify

# Choices: how long a request may wait for its turn, and then run.
WAITING_SECONDS = 15
RUNNING_SECONDS = 60
# How often a waiting request looks whether its sender is still there.
_LOOK_SECONDS = 0.25
# How long a download may wait for its reader to take a chunk.
_STALLED_SECONDS = 30
# Choices: the slowest that a download may be read on average, and the size of `_tenant_by_authorization`.
_SLOWEST_BYTES_A_SECOND = 100_000
_MOST_KNOWN_KEYS = 10_000

# Each thread may hold a connection to the database. More would only queue for Python's one interpreter lock.
_LIVENESS = Lane("liveness", threads=1, share=1)
_POLLS = Lane("polls", threads=2, share=1)
_INGEST = Lane("ingest", threads=4, share=2)
_OTHERS = Lane("others", threads=4, share=2)
_DOWNLOADS = Lane("downloads", threads=2, share=1)
_LANE_BY_PATH = {
    "/healthz": _LIVENESS,
    "/readyz": _POLLS,
    polls.PATH: _POLLS,
    "/api/v1/events": _INGEST,
    "/v1/logs": _INGEST,
    "/v1/traces": _INGEST,
}
_tenant_in_page_path = re.compile(r"/t/([^/]+)/").match
# The owner of every request that names no tenant.
_ANYONE = ""
# The slug of the tenant of each Authorization header that has been valid. It only orders requests, and admits none.
_tenant_by_authorization: dict[str, str] = {}

logger = logging.getLogger(__name__)


class _Shed(Exception):
    """The request gets no turn. The argument is the cause, as the metrics name it."""


async def application(scope: Scope, protocol: HTTPProtocol) -> None:
    with suppress(ProtocolClosed):
        await _Request(scope, protocol).serve()


class _Request:
    def __init__(self, scope: Scope, protocol: HTTPProtocol) -> None:
        self._scope = scope
        self._protocol = protocol
        self._owner = _ANYONE

    async def serve(self) -> None:
        headers = self._scope.headers
        if headers.get("content-length", "0") == "0" and "transfer-encoding" not in headers:
            await self._answer(None)
            return
        chunks = bodies.chunks_of(self._protocol)
        if await self._answer(chunks):
            await bodies.discard(chunks)

    async def _answer(self, chunks: AsyncIterator[bytes] | None) -> bool:
        """Returns whether the rest of a body may still be on its way."""
        try:
            self._owner = await self._find_owner()
            if chunks is None:
                await self._pass_on(None, size=0)
                return False
            limit = self._body_limit()
            declared_size = int(self._scope.headers.get("content-length", 0))
            if declared_size > limit:
                # Django refuses it by its size alone.
                await self._pass_on(None, declared_size)
                return True
            with SpooledTemporaryFile(bodies.MOST_IN_MEMORY) as body:
                size = await bodies.receive(chunks, body, limit)
                if size < declared_size:
                    raise _Shed("abandoned")
                body.seek(0)
                await self._pass_on(body, size)
            return size > limit
        except TimeoutError:
            self._refuse("slow_body", HTTPStatus.REQUEST_TIMEOUT, "The body did not arrive in time.")
        except _Shed as shed:
            detail = "This tenant has too many requests under way. Try again shortly."
            self._refuse(str(shed), HTTPStatus.TOO_MANY_REQUESTS, detail)
        return False

    async def _find_owner(self) -> str:
        """The tenant whose share the request takes."""
        path = self._scope.path
        authorization = self._scope.headers.get("authorization")
        if page := _tenant_in_page_path(path):
            return page[1]
        if not authorization or not path.startswith(("/api/", "/v1/")):
            return _ANYONE
        if authorization not in _tenant_by_authorization:
            slug = await self._run(_POLLS, partial(_slug_of, authorization))
            if slug is None:
                return _ANYONE
            if len(_tenant_by_authorization) >= _MOST_KNOWN_KEYS:
                oldest = next(iter(_tenant_by_authorization))
                del _tenant_by_authorization[oldest]
            _tenant_by_authorization[authorization] = slug
        return _tenant_by_authorization[authorization]

    def _body_limit(self) -> int:
        """Only a sender with a key may send more than a page's form."""
        usual_limit: int = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        if self._owner == _ANYONE:
            return usual_limit
        try:
            view_class = getattr(resolve(self._scope.path).func, "view_class", None)
        except Resolver404:
            return usual_limit
        return getattr(view_class, "max_body_bytes", usual_limit)

    async def _pass_on(self, body: IO[bytes] | None, size: int) -> None:
        lane = _LANE_BY_PATH.get(self._scope.path, _OTHERS)
        run = polls.run_poll if self._scope.path == polls.PATH else run_django
        answer = await self._run(lane, partial(run, environ_of(self._scope, body, size)))
        if answer.chunks is None:
            self._protocol.response_bytes(answer.status, answer.headers, answer.content)
        else:
            loop = asyncio.get_running_loop()
            try:
                await self._run(_DOWNLOADS, partial(self._stream, answer, loop), seconds=float("inf"))
            except _Shed:
                await asyncio.to_thread(answer.chunks.close)
                raise

    def _stream(self, answer: Answer, loop: asyncio.AbstractEventLoop) -> None:
        """In one thread from start to end, since the chunks come from one connection to the database."""
        try:
            stream = self._protocol.response_stream(answer.status, answer.headers)

            async def send(chunk: bytes) -> None:
                await stream.send_bytes(chunk)

            # Each byte earns the reader a little more time, so that only a very slow one runs out.
            allowance = float(_STALLED_SECONDS)
            for chunk in answer.chunks:
                started = time.monotonic()
                asyncio.run_coroutine_threadsafe(send(chunk), loop).result(min(allowance, _STALLED_SECONDS))
                allowance += len(chunk) / _SLOWEST_BYTES_A_SECOND - (time.monotonic() - started)
        except TimeoutError:
            _note_shed("slow_reader")
        finally:
            answer.chunks.close()

    async def _run(self, lane: Lane, work: Callable[[], Result], seconds: float = RUNNING_SECONDS) -> Result:
        try:
            turn = lane.submit(self._owner, work)
        except LaneFull:
            raise _Shed("over_share") from None
        # Nearly every request has ended before this first fires, and costs no more than a timer.
        watcher = _Watcher(lane, turn, self._protocol, seconds)
        try:
            return await turn.done
        finally:
            watcher.stop()

    def _refuse(self, cause: str, status: int, detail: str) -> None:
        _note_shed(cause)
        response = problem(status, detail)
        response["Retry-After"] = RETRY_AFTER_SECONDS
        response["Connection"] = "close"
        answer = Answer.of(response)
        self._protocol.response_bytes(answer.status, answer.headers, answer.content)


class _Watcher:
    """Takes a turn out of its lane if its sender leaves or it waits too long, and stops one that runs too long."""

    def __init__(self, lane: Lane, turn: Turn[Any], protocol: HTTPProtocol, running_seconds: float) -> None:
        self._lane = lane
        self._turn = turn
        self._protocol = protocol
        self._running_seconds = running_seconds
        self._loop = asyncio.get_running_loop()
        self._started = self._loop.time()
        self._departure: asyncio.Future[None] | None = None
        self._timer = self._loop.call_later(_LOOK_SECONDS, self._look)

    def stop(self) -> None:
        self._timer.cancel()
        if self._departure:
            self._departure.cancel()

    def _look(self) -> None:
        self._timer = self._loop.call_later(_LOOK_SECONDS, self._look)
        if self._departure is None:
            self._departure = asyncio.ensure_future(self._protocol.client_disconnect())
        age = self._loop.time() - self._started
        has_left = self._departure.done()
        if (has_left or age > WAITING_SECONDS) and self._lane.withdraw(self._turn):
            self._turn.done.set_exception(_Shed("abandoned" if has_left else "over_share"))
        elif age > self._running_seconds:
            # On PostgreSQL, this waits for the server.
            self._loop.run_in_executor(None, interrupt, self._turn)


def _slug_of(authorization: str) -> str | None:
    """None if the key is not valid, or cannot be checked. Django then says why."""
    close_old_connections()
    with suppress(Refused, *DATABASE_ERRORS):
        return identify(authorization).tenant_slug
    return None


def _note_shed(cause: str) -> None:
    count_shed(cause)
    logger.warning("A request was dropped: %s.", cause)
