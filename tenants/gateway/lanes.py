"""A lane is a few threads for one kind of request. Tenants take turns in it, and none can have all of it."""

import asyncio
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from django.db import Error, connections

from tenants.database import cancel_statement

Result = TypeVar("Result")

# A choice: a tenant with this many requests waiting is told to come back later.
MOST_WAITING = 256
# Shorter than any restart of the database.
_LONG_REST_SECONDS = 0.2


class LaneFull(Exception):
    pass


class Turn(Generic[Result]):
    """One request's place in a lane. `done` belongs to the event loop that asked for it."""

    def __init__(self, owner: Hashable, work: Callable[[], Result]) -> None:
        self.owner = owner
        self.work = work
        self.done: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        # The database connection of the thread that is running it.
        self.database: Any = None


class Lane:
    def __init__(self, name: str, threads: int, share: int) -> None:
        self._name = name
        self._most_threads = threads
        self._share = share
        self._lock = threading.Lock()
        # By owner. The owner whose turn is next comes first.
        self._waiting: dict[Hashable, deque[Turn[Any]]] = {}
        self._running: Counter[Hashable] = Counter()
        self._threads = 0
        # A lock for each idle thread, which wakes it. The last to rest is the first to wake, so that a quiet server
        # uses one thread, and one connection to the database.
        self._idle: list[threading.Lock] = []

    def submit(self, owner: Hashable, work: Callable[[], Result]) -> Turn[Result]:
        turn = Turn(owner, work)
        with self._lock:
            waiting = self._waiting.setdefault(owner, deque())
            if len(waiting) >= MOST_WAITING:
                raise LaneFull
            waiting.append(turn)
            if self._running[owner] + len(waiting) <= self._share:
                self._wake_a_thread()
        return turn

    def withdraw(self, turn: Turn[Any]) -> bool:
        """Returns False if it has started already."""
        with self._lock:
            waiting = self._waiting.get(turn.owner, deque())
            if turn not in waiting:
                return False
            waiting.remove(turn)
            if not waiting:
                del self._waiting[turn.owner]
            return True

    def _wake_a_thread(self) -> None:
        if self._idle:
            self._idle.pop().release()
        elif self._threads < self._most_threads:
            self._threads += 1
            threading.Thread(target=self._serve, name=self._name, daemon=True).start()

    def _serve(self) -> None:
        alarm = threading.Lock()
        alarm.acquire()
        while True:
            with self._lock:
                turn = self._take_next()
                if turn is None:
                    self._idle.append(alarm)
            if turn is None:
                _rest(alarm)
            else:
                self._run(turn)

    def _take_next(self) -> Turn[Any] | None:
        for owner, waiting in self._waiting.items():
            if self._running[owner] < self._share:
                turn = waiting.popleft()
                del self._waiting[owner]
                if waiting:
                    self._waiting[owner] = waiting
                self._running[owner] += 1
                return turn
        return None

    def _run(self, turn: Turn[Any]) -> None:
        turn.database = connections["default"]
        settle: Callable[[Any], None]
        try:
            settle, outcome = turn.done.set_result, turn.work()
        except Exception as error:
            settle, outcome = turn.done.set_exception, error
        turn.database = None
        with self._lock:
            self._running[turn.owner] -= 1
            if not self._running[turn.owner]:
                del self._running[turn.owner]
        # The loop is closed once the server has stopped.
        with suppress(RuntimeError):
            turn.done.get_loop().call_soon_threadsafe(settle, outcome)


def _rest(alarm: threading.Lock) -> None:
    """Wait to be woken. The database may have restarted during a long rest, which must not fail the next request."""
    since = time.monotonic()
    alarm.acquire()
    database = connections["default"]
    if time.monotonic() - since > _LONG_REST_SECONDS and database.connection and not database.is_usable():
        with suppress(Error):
            database.close()


def interrupt(turn: Turn[Any]) -> None:
    """Make the statement that a turn is running fail, which ends its request with a 503."""
    with suppress(Exception):
        if turn.database is not None:
            cancel_statement(turn.database)
