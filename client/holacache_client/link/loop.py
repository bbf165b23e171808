"""Repeats a job on a thread of its own or, without threads, only when it is asked to."""

import math
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import NamedTuple

from holacache_client.notices import Notices

# A choice: how long to wait after the job has raised.
_PAUSE_AFTER_ERROR_SECONDS = 5
# How long the thread waits for a request when the job is already due.
_SHORTEST_WAIT_SECONDS = 0.001


class _RunRequest(NamedTuple):
    """Asks the thread to run the job at once."""

    deadline: float
    done: threading.Event


class Loop:
    def __init__(self, name: str, job: Callable[[float], float], notices: Notices, threaded: bool) -> None:
        """`job` takes a deadline, which is infinite unless somebody waits, and returns the pause until its next run."""
        self._name = name
        self._job = job
        self._notices = notices
        self.threaded = threaded
        # None tells the thread to stop.
        self._requests: SimpleQueue[_RunRequest | None] = SimpleQueue()
        # When the job is next to run, by the monotonic clock.
        self.due = 0.0

    def start(self) -> None:
        """Start the thread. A child process calls this again, because a fork keeps no thread."""
        self._requests = SimpleQueue()
        if not self.threaded:
            return
        try:
            threading.Thread(target=self._repeat, name=f"holacache: {self._name}", daemon=True).start()
        except RuntimeError:
            self.threaded = False
            self._notices.once("threads", "cannot start a thread. Call ready() before model calls, and flush() after.")

    def is_waiting_to_be_run(self) -> bool:
        """Whether the job is due, and has no thread to run it."""
        return not self.threaded and time.monotonic() >= self.due

    def run_now(self, seconds: float) -> None:
        """Run the job, and wait for at most this long."""
        deadline = time.monotonic() + seconds
        if self.threaded:
            request = _RunRequest(deadline, threading.Event())
            self._requests.put(request)
            request.done.wait(max(seconds, 0))
        else:
            self._run(deadline)

    def stop(self) -> None:
        self._requests.put(None)
        self.threaded = False

    def _repeat(self) -> None:
        requests = self._requests
        while True:
            until_due = max(self.due - time.monotonic(), _SHORTEST_WAIT_SECONDS)
            try:
                request = requests.get(timeout=until_due)
            except Empty:
                self._run(math.inf)
                continue
            if request is None:
                return
            self._run(request.deadline)
            request.done.set()

    def _run(self, deadline: float) -> None:
        pause: float = _PAUSE_AFTER_ERROR_SECONDS
        with self._notices.contained(self._name):
            pause = self._job(deadline)
        self.due = time.monotonic() + pause
