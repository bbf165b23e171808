"""The parts behind a `Holacache`, and their life in the process: start, fork and exit."""

import atexit
import os
import time
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from holacache_client.calls.plan import Plan
from holacache_client.link.loop import Loop
from holacache_client.link.poller import Poller
from holacache_client.link.sender import Sender
from holacache_client.link.server import Server, Unreachable
from holacache_client.notices import Notices
from holacache_client.rules.bundle import Bundle
from holacache_client.state.call_log import CallLog
from holacache_client.state.database import Database, Unavailable, state_folder
from holacache_client.state.leases import Leases

# The longest that the constructor or the exit waits, less a margin for the work around the wait.
WAIT_SECONDS = 1.8

_running: set["Runtime"] = set()
_forking: list["Runtime"] = []


class Runtime:
    def __init__(
        self, url: str, key: str, state_dir: str | os.PathLike[str] | None, agent: str | None, threads: bool, limit: int
    ) -> None:
        deadline = time.monotonic() + WAIT_SECONDS
        self.notices = Notices()
        self.open_plans: WeakSet[Plan] = WeakSet()
        self._server = self._server_at(url, key)
        self._database = Database(state_folder(state_dir), self.notices)
        credential = self._server.credential if self._server else ""
        self.call_log = CallLog(self._database, self.notices, credential, agent, limit)
        self._poller = self._server and Poller(self._server, Leases(self._database, credential), self.notices)
        sender = Sender(self._server, self._database, self.call_log, self.notices)
        # Two threads, so that a slow upload never delays a revocation.
        self._sending = Loop("send events", sender.work, self.notices, threads)
        self._polling = self._poller and Loop("fetch the policy", self._poller.poll, self.notices, threads)
        self._loops = [loop for loop in (self._polling, self._sending) if loop]
        _running.add(self)
        must_wait = self._polling is not None and not self.current()[1]
        if self._polling and must_wait:
            # The poll below is the first.
            self._polling.due = deadline
        for loop in self._loops:
            loop.start()
        if self._polling and must_wait:
            self._polling.run_now(deadline - time.monotonic())

    def current(self) -> tuple[Bundle | None, bool]:
        return self._poller.current() if self._poller else (None, False)

    def ready(self, seconds: float) -> bool:
        if polling := self._polling:
            is_due = not polling.threaded and time.monotonic() >= polling.due
            if is_due or not self.current()[1]:
                polling.run_now(seconds)
        return self.current()[1]

    def flush(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        self._sending.run_now(seconds)
        if self._polling and not self._polling.threaded and self._polling.due <= time.monotonic() < deadline:
            self._polling.run_now(deadline - time.monotonic())
        with suppress(Unavailable):
            return self.call_log.counts()[0] == 0
        return False

    def served_run(self, run: str, deadline: float) -> dict[str, Any]:
        with suppress(Unreachable, ValueError):
            response = self._server and self._server.ask("GET", f"runs/{run}", deadline)
            if response and response.status_code == 200:
                return dict(response.json())
        return {}

    def close(self, seconds: float) -> None:
        if self not in _running:
            return
        for plan in list(self.open_plans):
            if plan.is_streaming:
                plan.finish("cancelled")
        self._sending.run_now(seconds)
        _running.discard(self)
        for loop in self._loops:
            loop.stop()
        with suppress(Unavailable):
            self.call_log.write_out()
        self._database.release_file()
        if self._server:
            self._server.close()

    def _server_at(self, url: str, key: str) -> Server | None:
        if not url.startswith(("http://", "https://")):
            self.notices.once("url", "HOLACACHE_URL must be set, and start with http:// or https://.")
        elif not (key and key.isascii() and key.isprintable()):
            self.notices.once("key", "HOLACACHE_KEY must be set to an agent's key.")
        else:
            with self.notices.contained("prepare a connection to the server"):
                return Server(url, key)
        return None

    def _resume_in_child(self) -> None:
        self.call_log.forget_unwritten()
        for plan in list(self.open_plans):
            plan.disown()
        if self._server:
            self._server.forget_connections()
        for loop in self._loops:
            loop.start()


def _before_fork() -> None:
    runtimes = sorted(_running, key=id)
    for runtime in runtimes:
        runtime._database.before_fork()
    _forking[:] = runtimes


def _after_fork(in_child: bool) -> None:
    runtimes, _forking[:] = list(_forking), []
    for runtime in runtimes:
        runtime._database.after_fork()
        if in_child:
            runtime._resume_in_child()


@atexit.register
def _close_all() -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    for runtime in list(_running):
        with runtime.notices.contained("close"):
            runtime.close(deadline - time.monotonic())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _after_fork(False), after_in_child=lambda: _after_fork(True)
    )
