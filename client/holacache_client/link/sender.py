"""Empties the outbox. An event leaves it only once the server has answered for it."""

import gzip
import math
import time
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import TYPE_CHECKING

import msgspec

from holacache_client.link.backoff import backoff_seconds, doubled, with_jitter
from holacache_client.link.server import Server, Unreachable, is_busy
from holacache_client.link.versions import for_server
from holacache_client.notices import Notices
from holacache_client.rules.bundle import Bundle
from holacache_client.state.call_log import CallLog
from holacache_client.state.database import Database, Unavailable

if TYPE_CHECKING:
    import httpx2

# These figures are choices.
# Between rounds of sending.
_PAUSE_SECONDS = 1
# Before another try at a busy state file, while somebody waits.
_BUSY_FILE_PAUSE_SECONDS = 0.01
# After a 429 or 5xx with no Retry-After. It doubles with each failure, up to `_PAUSE_SECONDS`.
_BUSY_SERVER_PAUSE_SECONDS = 0.1
_LONGEST_BACKOFF_SECONDS = 60
_LONGEST_RETRY_AFTER_SECONDS = 3600
_PRUNE_EVERY_SECONDS = 3600
_BATCH_SIZE = 500

# What every server says of a field that is newer than itself.
_UNKNOWN_FIELD = "is not a known field"

# Gives the bundle, and whether its lease holds.
CurrentBundle = Callable[[], tuple[Bundle | None, bool]]


class _Rejection(msgspec.Struct):
    field: str
    detail: str


class _IngestResult(msgspec.Struct):
    accepted: int
    rejected: list[_Rejection] = []


class Sender:
    def __init__(
        self, server: Server | None, database: Database, call_log: CallLog, notices: Notices, current: CurrentBundle
    ) -> None:
        self._current = current
        self._server = server
        self._database = database
        self._call_log = call_log
        self._notices = notices
        self._batch_size = _BATCH_SIZE
        self._failures = 0
        # By the monotonic clock: when our own backoff ends, when the server's Retry-After does, and when to prune.
        self._backoff_end = 0.0
        self._retry_after_end = 0.0
        self._next_prune = 0.0

    def work(self, deadline: float) -> float:
        """Write out the call log, send its events and tidy the file. Returns the pause until the next round.

        A finite deadline means that somebody waits. Then our own backoff is skipped, and a busy file is tried again.
        """
        is_awaited = deadline < math.inf
        while True:
            try:
                self._call_log.write_out()
                if self._server and (is_awaited or time.monotonic() >= self._backoff_end):
                    self._send_all(self._server, deadline)
                self._tidy()
            except Unavailable:
                if is_awaited and time.monotonic() < deadline:
                    time.sleep(_BUSY_FILE_PAUSE_SECONDS)
                    continue
            return _PAUSE_SECONDS

    def _send_all(self, server: Server, deadline: float) -> None:
        is_awaited = deadline < math.inf
        while True:
            wait = self._retry_after_end - time.monotonic()
            can_wait = is_awaited and self._retry_after_end < deadline
            if wait > 0 and not can_wait:
                return
            time.sleep(max(wait, 0))
            events = self._call_log.claim(self._batch_size, even_if_claimed=is_awaited)
            if not events:
                return
            may_go_on = self._send_batch(server, events, deadline)
            if not may_go_on:
                return

    def _send_batch(self, server: Server, events: dict[int, bytes], deadline: float) -> bool:
        """Post events, given by their ids in the outbox. Returns whether this round may send another batch."""
        ids = list(events)
        try:
            response = self._post_in_its_version(server, list(events.values()), deadline)
        except Unreachable as error:
            self._back_off(ids, f"the server cannot be reached ({error})")
            return False
        status = response.status_code

        dropped = self._count_refused(response, len(ids))
        if dropped is not None:
            self._failures = 0
            self._backoff_end = 0
            self._call_log.remove(ids, dropped)
            return True
        if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            # A proxy's limit may be lower than the server's.
            self._batch_size = len(ids) // 2
            self._call_log.release(ids)
            return True
        self._back_off(ids, f"the server answered {status}")
        if is_busy(response):
            self._retry_after_end = time.monotonic() + self._retry_after_seconds(response)
            return True
        return False

    def _post_in_its_version(self, server: Server, events: list[bytes], deadline: float) -> "httpx2.Response":
        bundle, _ = self._current()
        response = _post(server, for_server(server, bundle, events, deadline), deadline)
        result = _ingest_result(response)
        if result and any(rejection.detail == _UNKNOWN_FIELD for rejection in result.rejected):
            # The server has been downgraded since the bundle came. It ignores repeats of the events that it took.
            return _post(server, for_server(server, None, events, deadline), deadline)
        return response

    def _count_refused(self, response: "httpx2.Response", batch_size: int) -> int | None:
        """How many events the server will never take, or None if they are all to be sent again."""
        status = response.status_code
        is_problem = response.headers.get("Content-Type", "").startswith("application/problem+json")
        batch_is_invalid = status == HTTPStatus.BAD_REQUEST and is_problem
        event_is_too_large = status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE and batch_size == 1
        if batch_is_invalid or event_is_too_large:
            self._notices.once("batch", f"the server refused events ({status}), and they are dropped.")
            return batch_size
        result = _ingest_result(response)
        if result is None:
            return None
        for rejection in result.rejected:
            self._notices.once(rejection.field, f"the server rejected an event: {rejection.field} {rejection.detail}.")
        return len(result.rejected)

    def _retry_after_seconds(self, response: "httpx2.Response") -> float:
        asked = response.headers.get("Retry-After", "")
        if asked.isdecimal() and int(asked) > 0:
            return min(int(asked), _LONGEST_RETRY_AFTER_SECONDS)
        return min(doubled(_BUSY_SERVER_PAUSE_SECONDS, self._failures), _PAUSE_SECONDS)

    def _back_off(self, ids: list[int], problem: str) -> None:
        self._failures += 1
        pause = min(backoff_seconds(self._failures), _LONGEST_BACKOFF_SECONDS)
        self._backoff_end = time.monotonic() + with_jitter(pause)
        self._notices.once(f"events: {problem}", f"events are kept for later: {problem}.")
        self._call_log.release(ids)

    def _tidy(self) -> None:
        if time.monotonic() >= self._next_prune:
            self._call_log.prune()
            self._next_prune = time.monotonic() + _PRUNE_EVERY_SECONDS
        self._database.checkpoint()


def _ingest_result(response: "httpx2.Response") -> _IngestResult | None:
    """None for an error, and for a page that is not the server's."""
    if response.status_code != HTTPStatus.OK:
        return None
    try:
        return msgspec.json.decode(response.content, type=_IngestResult)
    except msgspec.DecodeError:
        return None


def _post(server: Server, events: Iterable[bytes], deadline: float) -> "httpx2.Response":
    # The outbox holds each event as JSON already.
    batch = b'{"events":[%s]}' % b",".join(events)
    body = gzip.compress(batch, compresslevel=1)
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    return server.ask("POST", "events", deadline, content=body, headers=headers)
