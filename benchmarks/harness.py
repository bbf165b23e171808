"""What the benchmarks share. They run on PostgreSQL where HOLACACHE_DATABASE_URL is set, in databases of their own."""

import json
import re
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import psycopg

from tests.installation import DATABASE_URL, Installation, descendants
from tests.paths import REPOSITORY

DATABASE = "PostgreSQL" if DATABASE_URL else "SQLite"
# As many events as the clients send at once.
BATCH = 500
# A choice: how long to wait for the server's lock on an SQLite database.
_LOCK_TIMEOUT_SECONDS = 60
_WAIT_SECONDS = 0.2
_FIRST_RELEASE = "dddc7c1"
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


@contextmanager
def first_release() -> Iterator[Installation]:
    """As `installed`, with the code of version 0.1.0 from the repository's history."""
    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as installation:
        source = Path(folder, "source")
        source.mkdir()
        archive = subprocess.check_output(["git", "archive", _FIRST_RELEASE], cwd=REPOSITORY)
        subprocess.run(["tar", "-x"], input=archive, cwd=source, check=True)
        installation.env["PYTHONPATH"] = f"{source}:{source / 'client'}"
        installation.init()
        yield installation


def bytes_an_event(installation: Installation, events: int) -> dict[str, float]:
    """For each table and index that grows with the events."""
    with database_of(installation) as database:
        if DATABASE_URL:
            sizes = database.execute("SELECT relname, pg_table_size(oid) FROM pg_class").fetchall()
        else:
            # dbstat's own pgsize overflows at 2 GB.
            bytes_of = "pageno * (SELECT page_size FROM pragma_page_size)"
            sizes = database.execute(f"SELECT name, {bytes_of} FROM dbstat WHERE aggregate = TRUE").fetchall()
    grows = re.compile(r"event_|long_run_|tail_|(.*_)?diagnostics_(event|receipt|sessiontail|longrun|runrollup)").match
    return {name: size / events for name, size in sorted(sizes) if grows(name)}


def report_disk(what: str, installation: Installation, events: int, at_most: int) -> None:
    sizes = bytes_an_event(installation, events)
    detail = ", ".join(f"{name} {size:.0f}" for name, size in sizes.items() if size >= 1)
    report(f"Bytes an event, {what}", sum(sizes.values()), detail, at_most=at_most)


def megabytes_of(process: subprocess.Popen[bytes]) -> float:
    """The proportional set size of a process and all below it, which counts shared pages once."""
    kilobytes = 0
    for pid in (process.pid, *descendants(process.pid)):
        text = Path(f"/proc/{pid}/smaps_rollup").read_text()
        kilobytes += int(re.search(r"Pss: +(\d+)", text)[1])
    return kilobytes / 1024


@contextmanager
def memory_of(process: subprocess.Popen[bytes], pause_seconds: float) -> Iterator[list[float]]:
    """Yields a list that fills with samples of `megabytes_of` until the block ends. It gets at least one."""
    samples: list[float] = []
    finished = threading.Event()

    def sample() -> None:
        while not samples or not finished.wait(pause_seconds):
            # A process may end while it is being read.
            with suppress(OSError, TypeError):
                samples.append(megabytes_of(process))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        finished.set()
        sampler.join()


def wait_until_none(server: Installation, rows: str) -> None:
    """Wait until there are no `rows`: a table and its WHERE clause."""
    with database_of(server) as database:
        while database.execute(f"SELECT 1 FROM {rows} LIMIT 1").fetchall():
            time.sleep(_WAIT_SECONDS)


def wait_for_job(server: Installation) -> None:
    wait_until_none(server, "diagnostics_stream WHERE has_work")


def wait_for_replays(server: Installation) -> None:
    """Advice is made of replays, so this waits for it too."""
    wait_until_none(server, "diagnostics_study WHERE claimed_until IS NOT NULL")


class Answer(NamedTuple):
    seconds: float
    body: bytes


class Sender:
    """Posts with an agent's key. It is lighter than httpx2, so that the server's time is what is measured."""

    def __init__(self, installation: Installation, key: str | None = None) -> None:
        self._connection = installation.enter_context(closing(HTTPConnection("127.0.0.1", installation.port)))
        self._key = key or installation.env["HOLACACHE_KEY"]

    def poll(self) -> float:
        start = time.perf_counter()
        headers = {"Authorization": f"Bearer {self._key}", "If-None-Match": "*"}
        self._connection.request("GET", "/api/v1/policy", headers=headers)
        response = self._connection.getresponse()
        response.read()
        if response.status != 304:
            raise SystemExit(f"A poll answered {response.status}.")
        return time.perf_counter() - start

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

    def in_batches(self, events: Iterator[dict[str, Any]]) -> float:
        """As `events`, for any number of them."""
        seconds = 0.0
        while batch := list(islice(events, BATCH)):
            seconds += self.events(batch)
        return seconds
