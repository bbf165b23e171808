"""Keeps the parts of `serve` running, and leaves none of them behind."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

from holacache.errors import SetupError

_SUPERVISED = "HOLACACHE_SUPERVISED"
_GRACE_SECONDS = 25
# A part that dies younger than this would only die again.
_HEALTHY_AGE_SECONDS = 5


class _Part:
    def __init__(self, arguments: list[str]) -> None:
        self.started = time.monotonic()
        self.process = subprocess.Popen(
            # -P keeps the current folder, which may have its own `tenants` or `celery`, off the import path.
            [sys.executable, "-P", "-m", "holacache", *arguments],
            stdin=subprocess.PIPE,
            # glibc would give each thread a heap of its own, as large as the largest batch that it has seen.
            env={"MALLOC_ARENA_MAX": "1", **os.environ, _SUPERVISED: "1"},
            # Ctrl-C then reaches the supervisor alone, and one signal to the group reaches all of a part's processes.
            start_new_session=True,
        )

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()


class Supervisor:
    def __init__(self, commands: dict[str, list[str]]) -> None:
        self._commands = commands
        self._parts: dict[str, _Part] = {}
        self._stopping = False

    def run(self, host: str, port: int, on_ready: Callable[[], None]) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # nohup asks for the hang-up to be ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._stop)
        ready = False
        try:
            for name, arguments in self._commands.items():
                self._parts[name] = _Part(arguments)
            while not self._stopping:
                self._restart_dead_parts()
                if not ready and (ready := _answers(host, port)):
                    on_ready()
                time.sleep(0.2 if ready else 0.05)
        finally:
            self._end_parts()

    def _stop(self, *unused: object) -> None:
        self._stopping = True

    def _restart_dead_parts(self) -> None:
        for name, part in self._parts.items():
            status = part.process.poll()
            if status is None or self._stopping:
                continue
            if status >= 0 and time.monotonic() - part.started < _HEALTHY_AGE_SECONDS:
                raise SetupError(f"The {name} stopped as it started. Put right what it reported above.")
            print(f"holacache: the {name} stopped with status {status}; starting it again.", file=sys.stderr)
            part.kill()
            self._parts[name] = _Part(self._commands[name])

    def _end_parts(self) -> None:
        for part in self._parts.values():
            part.process.terminate()
        deadline = time.monotonic() + _GRACE_SECONDS
        for part in self._parts.values():
            with suppress(subprocess.TimeoutExpired):
                part.process.wait(max(deadline - time.monotonic(), 0))
            part.kill()


def _answers(host: str, port: int) -> bool:
    with closing(HTTPConnection(host, port, timeout=2)) as connection, suppress(OSError, HTTPException):
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    return False


def end_with_supervisor() -> None:
    """In a supervised part, stop when the supervisor's pipe closes, which it does even after kill -9."""

    def watch() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        os.killpg(0, signal.SIGKILL)

    if os.environ.pop(_SUPERVISED, None):
        threading.Thread(target=watch, daemon=True).start()
