"""What the benchmarks share. They run on PostgreSQL where HOLACACHE_DATABASE_URL is set, in databases of their own."""

import json
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import psycopg

from tests.installation import DATABASE_URL, Installation

DATABASE = "PostgreSQL" if DATABASE_URL else "SQLite"
# A choice: how long to wait for the server's lock on an SQLite database.
_LOCK_TIMEOUT_SECONDS = 60
# The figures that have missed their targets so far.
_missed: list[str] = []


def report(what: str, figure: float, detail: str, at_least: float | None = None, at_most: float | None = None) -> None:
    """Print a figure beside its target, and remember a miss for `finish`."""
    if at_least:
        target = f"at least {at_least:.3g}"
    elif at_most:
        target = f"at most {at_most:.3g}"
    else:
        target = "none"
    is_too_low = figure < (at_least or 0)
    is_too_high = at_most is not None and figure > at_most
    if is_too_low or is_too_high:
        _missed.append(what)
        target += ", MISSED"
    print(f"{what}: {figure:.4g} (target: {target}). {detail}", flush=True)


def finish() -> None:
    """Exit, with a failure if any figure missed its target."""
    if _missed:
        sys.exit(f"Missed: {'; '.join(_missed)}")
    sys.exit(0)


@contextmanager
def installed() -> Iterator[Installation]:
    """A temporary installation with a tenant and its keys. No server is running yet."""
    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as installation:
        installation.init()
        yield installation


@contextmanager
def database_of(installation: Installation) -> Iterator[Any]:
    """A direct connection to an installation's database."""
    if url := installation.env.get("HOLACACHE_DATABASE_URL"):
        database = psycopg.connect(url, autocommit=True)
    else:
        database = sqlite3.connect(installation.home / "holacache.sqlite3", timeout=_LOCK_TIMEOUT_SECONDS)
    with closing(database):
        yield database


class Answer(NamedTuple):
    seconds: float
    body: bytes


class Sender:
    """Posts with an agent's key. It is lighter than httpx2, so that the server's time is what is measured."""

    def __init__(self, installation: Installation) -> None:
        self._connection = installation.enter_context(closing(HTTPConnection("127.0.0.1", installation.port)))
        self._key = installation.env["HOLACACHE_KEY"]

    def post(self, path: str, body: bytes, media_type: str = "application/json") -> Answer:
        start = time.perf_counter()
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": media_type}
        self._connection.request("POST", path, body, headers)
        response = self._connection.getresponse()
        answer = response.read()
        if response.status != 200:
            raise SystemExit(f"{path} answered {response.status}: {answer!r}")
        return Answer(time.perf_counter() - start, answer)

    def events(self, events: list[dict[str, Any]]) -> float:
        """Send a batch that must all be accepted. Returns the seconds that the server took."""
        seconds, answer = self.post("/api/v1/events", msgspec.json.encode({"events": events}))
        if json.loads(answer)["accepted"] != len(events):
            raise SystemExit(f"A batch was not accepted: {answer[:300]!r}")
        return seconds
