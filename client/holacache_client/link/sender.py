"""Empties the outbox. An event leaves it only once the server has answered for it."""

import gzip
import math
import random
import time
from typing import TYPE_CHECKING

import msgspec

from holacache_client.link.server import Server, Unreachable
from holacache_client.notices import Notices
from holacache_client.state.call_log import CallLog
from holacache_client.state.database import Database, Unavailable

if TYPE_CHECKING:
    import httpx2

_PAUSE_SECONDS = 1
_LONGEST_BACKOFF_SECONDS = 60
_LONGEST_RETRY_AFTER_SECONDS = 3600
_PRUNE_EVERY_SECONDS = 3600
_BATCH_SIZE = 500


class _Rejection(msgspec.Struct):
    field: str
    detail: str


class _Answer(msgspec.Struct):
    accepted: int
    rejected: list[_Rejection] = []


class Sender:
    def __init__(self, server: Server | None, database: Database, call_log: CallLog, notices: Notices) -> None:
        self._server, self._database, self._ledger, self._notices = server, database, call_log, notices
        self._batch_size = _BATCH_SIZE
        self._failures = 0
        # By the monotonic clock: when our own backoff ends, and when the server's Retry-After does.
        self._backoff_end = self._embargo_end = self._next_prune = 0.0

    def work(self, deadline: float) -> float:
        """Returns the pause until the next round. With a deadline somebody waits, so only the server can hold it up."""
        while True:
            try:
                self._ledger.write_out()
                if self._server and (deadline < math.inf or time.monotonic() >= self._backoff_end):
                    self._send_all(self._server, deadline)
                self._tidy()
            except Unavailable:
                if time.monotonic() < deadline < math.inf:
                    time.sleep(0.01)
                    continue
            return _PAUSE_SECONDS

    def _send_all(self, server: Server, deadline: float) -> None:
        is_awaited = deadline < math.inf
        while True:
            wait = self._embargo_end - time.monotonic()
            if wait > 0 and (not is_awaited or self._embargo_end >= deadline):
                return None
            time.sleep(max(wait, 0))
            events = self._ledger.claim(self._batch_size, even_if_claimed=is_awaited)
            if not events:
                return None
            body = gzip.compress(b'{"events":[%s]}' % b",".join(events.values()), compresslevel=1)
            headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
            try:
                response = server.ask("POST", "events", deadline, content=body, headers=headers)
            except Unreachable as error:
                return self._back_off(list(events), f"the server cannot be reached ({error})")
            if (dropped := self._refused(response, len(events))) is not None:
                self._failures, self._backoff_end = 0, 0
                self._ledger.settle(list(events), dropped)
            elif response.status_code == 413:
                # A proxy's limit may be lower than the server's.
                self._batch_size = len(events) // 2
                self._ledger.hold(list(events), 0)
            else:
                self._back_off(list(events), f"the server answered {response.status_code}")
                if response.status_code != 429 and response.status_code < 500:
                    return None
                asked = response.headers.get("Retry-After", "")
                pause = min(int(asked), _LONGEST_RETRY_AFTER_SECONDS) if asked.isdecimal() else 0
                self._embargo_end = time.monotonic() + (
                    pause or min(0.1 * 2 ** min(self._failures, 10), _PAUSE_SECONDS)
                )

    def _refused(self, response: "httpx2.Response", count: int) -> int | None:
        """How many events the server will never take, or None if they are all to be sent again."""
        is_problem = response.headers.get("Content-Type", "").startswith("application/problem+json")
        if (response.status_code == 400 and is_problem) or (response.status_code == 413 and count == 1):
            self._notices.once("batch", f"the server refused events ({response.status_code}), and they are dropped.")
            return count
        try:
            answer = msgspec.json.decode(response.content, type=_Answer) if response.status_code == 200 else None
        except msgspec.DecodeError:
            return None
        for rejection in answer.rejected if answer else ():
            self._notices.once(rejection.field, f"the server rejected an event: {rejection.field} {rejection.detail}.")
        return len(answer.rejected) if answer else None

    def _back_off(self, ids: list[int], problem: str) -> None:
        self._failures += 1
        pause = min(2 ** min(self._failures - 1, 10), _LONGEST_BACKOFF_SECONDS) * random.uniform(0.75, 1)
        self._backoff_end = time.monotonic() + pause
        self._notices.once(f"events: {problem}", f"events are kept for later: {problem}.")
        self._ledger.hold(ids, 0)

    def _tidy(self) -> None:
        if time.monotonic() >= self._next_prune:
            self._ledger.prune()
            self._next_prune = time.monotonic() + _PRUNE_EVERY_SECONDS
        self._database.checkpoint()
