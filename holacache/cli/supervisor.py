"""Keeps the child processes of `serve` running, and leaves none of them behind."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException

from holacache.errors import SetupError

# The variable that tells a child that it has a supervisor.
_SUPERVISED = "HOLACACHE_SUPERVISED"
# From SIGTERM to SIGKILL. It is longer than the web server gives its requests in flight.
_GRACE_SECONDS = 25
# Choices: how often to look at the children before and after the server is ready, and how long a probe may take.
_STARTING_POLL_SECONDS = 0.05
_RUNNING_POLL_SECONDS = 0.2
_PROBE_TIMEOUT_SECONDS = 2
# A child that dies younger than this would only die again.
_HEALTHY_AGE_SECONDS = 5


class _Child:
    """A `holacache` command, running in a process group of its own."""

    def __init__(self, arguments: list[str]) -> None:
        self.started = time.monotonic()
        self.process = subprocess.Popen(
            # -P keeps the current folder, which may have its own `tenants` or `celery`, off the import path.
            [sys.executable, "-P", "-m", "holacache", *arguments],
            # Nothing is written to it. The child sees it close when the supervisor dies.
            stdin=subprocess.PIPE,
            # glibc would give each thread a heap of its own, as large as the largest batch that it has seen.
            env={"MALLOC_ARENA_MAX": "1", **os.environ, _SUPERVISED: "1"},
            # Ctrl-C then reaches the supervisor alone, and one signal to the group reaches all of a child's processes.
            start_new_session=True,
        )

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()


class Supervisor:
    """Runs commands, given by name, and starts again any that stops."""

    def __init__(self, commands: dict[str, list[str]]) -> None:
        self._commands = commands
        self._children: dict[str, _Child] = {}
        self._stopping = False

    def run(self, host: str, port: int, on_ready: Callable[[], None]) -> None:
        """Run until a signal says to stop. `on_ready` is called once, when the web server first answers."""
        self._handle_signals()
        is_ready = False
        try:
            for name, arguments in self._commands.items():
                self._children[name] = _Child(arguments)
            while not self._stopping:
                self._restart_dead_children()
                if not is_ready and _server_is_ready(host, port):
                    is_ready = True
                    on_ready()
                if is_ready:
                    time.sleep(_RUNNING_POLL_SECONDS)
                else:
                    time.sleep(_STARTING_POLL_SECONDS)
        finally:
            self._stop_children()

    def _handle_signals(self) -> None:
        signal.signal(signal.SIGINT, self._on_stop_signal)
        signal.signal(signal.SIGTERM, self._on_stop_signal)
        # nohup asks for the hang-up to be ignored.
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, self._on_stop_signal)

    def _on_stop_signal(self, *unused: object) -> None:
        self._stopping = True

    def _restart_dead_children(self) -> None:
        for name, child in self._children.items():
            status = child.process.poll()
            if status is None or self._stopping:
                continue
            was_killed_by_signal = status < 0
            age = time.monotonic() - child.started
            if not was_killed_by_signal and age < _HEALTHY_AGE_SECONDS:
                raise SetupError(f"The {name} stopped as it started. Put right what it reported above.")
            print(f"holacache: the {name} stopped with status {status}; starting it again.", file=sys.stderr)
            child.kill()
            self._children[name] = _Child(self._commands[name])

    def _stop_children(self) -> None:
        for child in self._children.values():
            child.process.terminate()
        deadline = time.monotonic() + _GRACE_SECONDS
        for child in self._children.values():
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(max(deadline - time.monotonic(), 0))
            child.kill()


def _server_is_ready(host: str, port: int) -> bool:
    connection = HTTPConnection(host, port, timeout=_PROBE_TIMEOUT_SECONDS)
    with closing(connection), suppress(OSError, HTTPException):
        connection.request("GET", "/readyz")
        return connection.getresponse().status == HTTPStatus.OK
    return False


def end_with_supervisor() -> None:
    """In a supervised child, stop when the supervisor's pipe closes, which it does even after kill -9."""

    def watch() -> None:
        # Reads stdin, and so blocks until the pipe closes.
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        os.killpg(os.getpgrp(), signal.SIGKILL)

    if os.environ.pop(_SUPERVISED, None):
        threading.Thread(target=watch, daemon=True).start()
