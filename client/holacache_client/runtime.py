"""The parts behind a `Holacache`, and their life in the process: start, fork and exit."""

import atexit
import multiprocessing.util
import os
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from weakref import WeakSet

from holacache_client.calls.plan import Plan
from holacache_client.link.loop import Loop
from holacache_client.link.poller import Poller
from holacache_client.link.sender import Sender
from holacache_client.link.server import Server, Unreachable
from holacache_client.notices import Notices
from holacache_client.prefixes.watch import PrefixWatch
from holacache_client.renewals.keeper import Keeper
from holacache_client.rules.bundle import Bundle
from holacache_client.state.call_log import CallLog
from holacache_client.state.database import Database, Unavailable, state_folder
from holacache_client.state.leases import Leases

# The longest that the constructor or the exit waits, less a margin for the work around the wait.
WAIT_SECONDS = 1.8

_running: set["Runtime"] = set()
# The runtimes whose locks are held for the fork that is under way.
_forking: list["Runtime"] = []


class Runtime:
    """Owns the state file, the link to the server, and the loops that poll, send and keep the file small."""

    def __init__(
        self, url: str, key: str, state_dir: str | os.PathLike[str] | None, agent: str | None, threads: bool, limit: int
    ) -> None:
        deadline = time.monotonic() + WAIT_SECONDS
        self.notices = Notices()
        self.watch = PrefixWatch(self.notices)
        self.open_plans: WeakSet[Plan] = WeakSet()
        self._server = self._server_at(url, key)
        self._database = Database(state_folder(state_dir), self.notices)
        credential = self._server.credential if self._server else ""
        self.call_log = CallLog(self._database, self.notices, credential, agent, limit)

        # Each job has a thread, so that a slow upload delays neither a revocation nor the tidying.
        self._loops: list[Loop] = []
        self._poller: Poller | None = None
        self._polling: Loop | None = None
        self.keeper: Keeper | None = None
        # Not among `_loops`, which start again in a forked child.
        self._renewing: Loop | None = None
        if self._server:
            self._poller = Poller(self._server, Leases(self._database, credential), self.notices)
            self._polling = Loop("fetch the policy", self._poller.poll, self.notices, threads)
            self._loops.append(self._polling)
        sender = Sender(self._server, self._database, self.call_log, self.notices, self.current)
        self._sending = Loop("send events", sender.work, self.notices, threads)
        self._loops.append(self._sending)
        self._loops.append(Loop("tidy the state file", self._database.keep_log_small, self.notices, threads))

        _running.add(self)
        if self._polling and not self._has_lease():
            # There is no policy to start with, so wait for the first poll. The thread must not make one before it.
            self._polling.due = deadline
            self._start_loops()
            self._polling.run_now(deadline - time.monotonic())
        else:
            self._start_loops()

    def keep_entries_alive(self, limit_mb: float) -> None:
        """Start the keeper. Without threads it only notes, in each event, that the call cannot be renewed."""
        self.keeper = Keeper(self.call_log, self.notices, limit_mb, self._poll_if_overdue)
        self._renewing = Loop("keep entries alive", self.keeper.tick, self.notices, self._sending.threaded)
        self._renewing.start()
        self.keeper.is_running = self._renewing.threaded

    def _poll_if_overdue(self) -> None:
        if self._poller and self._polling and self._poller.is_overdue():
            self._polling.run_now(WAIT_SECONDS)

    def current(self) -> tuple[Bundle | None, bool]:
        """The bundle, and whether its lease holds."""
        if self._poller is None:
            return None, False
        return self._poller.current()

    def ready(self, seconds: float) -> bool:
        """Whether a lease holds, after a poll if one is needed."""
        if self._polling and (self._polling.is_waiting_to_be_run() or not self._has_lease()):
            self._polling.run_now(seconds)
        return self._has_lease()

    def flush(self, seconds: float) -> bool:
        """Send the events that wait. Returns whether none are left."""
        deadline = time.monotonic() + seconds
        self._sending.run_now(seconds)
        if self._polling and self._polling.is_waiting_to_be_run() and time.monotonic() < deadline:
            self._polling.run_now(deadline - time.monotonic())
        try:
            return self.call_log.counts().waiting == 0
        except Unavailable:
            return False

    def fetch_run_summary(self, run: str, deadline: float) -> dict[str, Any]:
        """The server's summary of a run, or an empty dict if it cannot be had."""
        if self._server is None:
            return {}
        with suppress(Unreachable, ValueError):
            response = self._server.ask("GET", f"runs/{run}", deadline)
            if response.status_code == HTTPStatus.OK:
                return dict(response.json())
        return {}

    def close(self, seconds: float) -> None:
        if self not in _running:
            return
        if self.keeper and self._renewing:
            self._renewing.stop()
            with self.notices.contained("stop renewing"):
                self.keeper.stop()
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

    def _has_lease(self) -> bool:
        _, is_leased = self.current()
        return is_leased

    def _start_loops(self) -> None:
        for loop in self._loops:
            loop.start()

    def _server_at(self, url: str, key: str) -> Server | None:
        """None, with a notice, if the URL or the key cannot be used."""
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
        self.watch.reset()
        if self.keeper:
            self.keeper.disown()
        for plan in list(self.open_plans):
            plan.disown()
        if self._server:
            self._server.forget_connections()
        self._start_loops()


def _before_fork() -> None:
    # In a fixed order, so that two threads that fork at once cannot deadlock.
    runtimes = sorted(_running, key=id)
    for runtime in runtimes:
        runtime._database.before_fork()
    _forking[:] = runtimes


def _after_fork(in_child: bool) -> None:
    runtimes = list(_forking)
    _forking.clear()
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


def _end_child() -> None:
    """Send what a child of multiprocessing has recorded. A forked one ends with `os._exit`, which skips `atexit`."""
    if multiprocessing.parent_process() is None:
        return
    other_threads = set(threading.enumerate()) - {threading.current_thread()}
    if all(thread.daemon for thread in other_threads):
        _close_all()
        return
    # The child has yet to wait for those threads, and their calls still need a policy.
    deadline = time.monotonic() + WAIT_SECONDS
    for runtime in list(_running):
        with runtime.notices.contained("send events"):
            runtime.flush(deadline - time.monotonic())


def _register_end_of_child(_: object = None) -> None:
    # A negative priority runs after the child's own children have ended.
    multiprocessing.util.Finalize(None, _end_child, exitpriority=-1)


# A child may import this module itself. One that inherits it has its finalisers cleared as it starts.
_register_end_of_child()
multiprocessing.util.register_after_fork(_end_child, _register_end_of_child)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(in_child=False),
        after_in_child=lambda: _after_fork(in_child=True),
    )
