"""What a quiet tenant notices of another's worst behaviour, and of there being many tenants."""

import json
import socket
import statistics
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from itertools import islice
from typing import Any

from benchmarks.conversations import conversations
from benchmarks.fleet import fleet
from benchmarks.harness import (
    DATABASE,
    Sender,
    finish,
    installed,
    megabytes_of,
    memory_of,
    report,
    wait_for_job,
    wait_for_replays,
    wait_until_none,
)
from tests.installation import DATABASE_URL, Installation

# The sizes and targets of docs/performance.md.
LARGE = 100_000
TENANTS = 2000
SLOWEST_SECONDS_TARGET = 1
MEDIAN_TARGET = 5
COUNTING_TARGET = 2
SAME_COST_TARGET = 1.5
RESTING_MEGABYTES_TARGET = 200
PEAK_MEGABYTES_TARGET = 300

_MEMORY_SAMPLE_SECONDS = 0.2
_WATCH_SECONDS = 8
_PAUSE_SECONDS = 0.03
_COUNTED_EVENTS = 25
_ROUNDS = 21
_MODEL = {"provider": "anthropic", "model": "claude-sonnet-4-6"}
_ADD_TENANTS = f"""
from holacache.cli.project import load_django
load_django()
from django.db import transaction
from django_scopes import scope, scopes_disabled
from diagnostics.ingest.services import ingest
from diagnostics.pipeline.job import process_pending
from tenants.models import Workspace
from tenants.workspaces.enrolment import enrol
import sys
for number in range({TENANTS}):
    with transaction.atomic():
        enrol(f"light-{{number}}", "prod", "command:init")
        with scopes_disabled():
            workspace = Workspace.objects.latest("id")
        with scope(tenant=workspace.tenant_id):
            ingest(workspace, [sys.argv[1].encode()])
            process_pending(workspace)
"""


def one_event(**fields: Any) -> dict[str, Any]:
    usage = {"uncached": 5, "cache_read": 2000, "cache_write": 0}
    return {"id": uuid.uuid4().hex, "time": datetime.now(UTC).isoformat(), "usage": usage} | _MODEL | fields


def send_all(server: Installation, events: Iterator[dict[str, Any]], count: int, **fields: Any) -> None:
    Sender(server).in_batches(event | fields for event in islice(events, count))


class QuietTenant:
    """It polls, and reports one event, about thirty times a second."""

    def __init__(self, server: Installation) -> None:
        keys = json.loads(server.output("init", "--tenant", "quiet", "--workspace", "prod", "--json"))
        self._server = server
        self._key = keys["agent_key"]
        self._owner = server.client(keys["admin_key"], f"{server.url}/api/v1/tenants/quiet")
        self._idle: dict[str, list[float]] = {}

    def _times(self, has_ended: Callable[[], bool]) -> dict[str, list[float]]:
        sender = Sender(self._server, self._key)
        times: dict[str, list[float]] = {"poll": [], "ingest": []}
        deadline = time.monotonic() + _WATCH_SECONDS
        while time.monotonic() < deadline or not has_ended():
            times["poll"].append(sender.poll())
            times["ingest"].append(sender.events([one_event()]))
            time.sleep(_PAUSE_SECONDS)
        return times

    def measure_idle(self) -> None:
        self._idle = self._times(lambda: True)

    def watch(self, during: str, has_ended: Callable[[], bool] = lambda: True) -> None:
        for request, times in self._times(has_ended).items():
            what = f"{request} {during}, {DATABASE}"
            report(f"Seconds for the slowest {what}", max(times), "", at_most=SLOWEST_SECONDS_TARGET)
            median, idle = statistics.median(times), statistics.median(self._idle[request])
            detail = f"{median * 1000:.1f} and {idle * 1000:.1f} ms."
            report(f"Median over idle, {what}", median / idle, detail, at_most=MEDIAN_TARGET)

    def seconds_until_counted(self) -> float:
        """The mean, over events that come at every point between two sweeps."""
        sender = Sender(self._server, self._key)
        waits = []
        for number in range(_COUNTED_EVENTS):
            time.sleep(number / _COUNTED_EVENTS)
            sender.events([one_event()])
            start = time.perf_counter()
            while self._owner.get("summary").json()["pending"]:
                time.sleep(_PAUSE_SECONDS)
            waits.append(time.perf_counter() - start)
        return statistics.mean(waits)


@contextmanager
def repeating(action: Callable[[], object], threads: int) -> Iterator[None]:
    has_ended = threading.Event()

    def repeat() -> None:
        while not has_ended.is_set():
            action()

    started = [threading.Thread(target=repeat) for _ in range(threads)]
    for thread in started:
        thread.start()
    try:
        yield
    finally:
        has_ended.set()
        for thread in started:
            thread.join()


def silent_senders(server: Installation, quiet: QuietTenant) -> None:
    head = f"POST /api/v1/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {server.keys['agent_key']}\r\n"
    with ExitStack() as stack:
        for _ in range(50):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            connection.sendall(f"{head}Content-Length: 1000\r\n\r\n{{".encode())
        quiet.watch("beside 50 silent senders")


def impatient_callers(server: Installation, quiet: QuietTenant) -> None:
    def ask() -> None:
        # Lighter than httpx2, which would slow the quiet tenant down in this process.
        with closing(HTTPConnection("127.0.0.1", server.port, timeout=2)) as connection, suppress(TimeoutError):
            connection.request(
                "GET", "/api/v1/runs/long", headers={"Authorization": server.agent.headers["Authorization"]}
            )
            connection.getresponse().read()

    with repeating(ask, threads=20):
        quiet.watch("beside 20 callers for a long run")


def compare_runs(server: Installation) -> None:
    """Two workspaces with one run each."""
    server.owner.post("workspaces", json={"slug": "small"})
    key = server.owner.post("keys", json={"name": "small", "role": "agent", "workspace": "small"}).json()["key"]
    labels = {"run": "long", "agent": "a", "seat": "s"} | _MODEL
    Sender(server, key).in_batches(event | labels for event in islice(fleet(seed=2), LARGE // 100))
    wait_for_job(server)
    small_agent = server.client(key, f"{server.url}/api/v1")
    requests = {
        "A run's figures": [lambda: server.agent.get("runs/long"), lambda: small_agent.get("runs/long")],
        "The list of runs": [
            lambda name=name: server.owner.get(f"runs?workspace={name}") for name in ("prod", "small")
        ],
    }
    for what, pair in requests.items():
        rounds = [[ask().raise_for_status().elapsed.total_seconds() for ask in pair] for _ in range(_ROUNDS)]
        large, small = map(statistics.median, zip(*rounds, strict=True))
        detail = f"{large * 1000:.0f} and {small * 1000:.0f} ms."
        report(f"{what} at 100,000 calls over 1,000, {DATABASE}", large / small, detail, at_most=SAME_COST_TARGET)


def deletion(server: Installation, quiet: QuietTenant) -> None:
    sender = Sender(server)

    def report_a_few() -> None:
        sender.events([one_event(model="claude-opus-5-5") for _ in range(20)])
        time.sleep(0.1)

    def delete() -> None:
        price = {"effective_from": "2026-01-01", "per_million": {"input": "1", "cache_read": "0.1"}}
        server.owner.post("prices", json=_MODEL | price).raise_for_status()
        server.owner.delete("workspaces/prod/models", params=_MODEL).raise_for_status()
        wait_until_none(server, "diagnostics_series WHERE erased_until_seq IS NOT NULL")

    with repeating(report_a_few, threads=1):
        deleting = threading.Thread(target=delete)
        deleting.start()
        quiet.watch("beside a price change and a deletion", has_ended=lambda: not deleting.is_alive())


def many_tenants(server: Installation, quiet: QuietTenant) -> None:
    """All of them are due for their check, and for their daily advice."""
    alone = quiet.seconds_until_counted()
    subprocess.run([sys.executable, "-c", _ADD_TENANTS, json.dumps(one_event())], env=server.env, check=True)
    server.sql("UPDATE tenants_tenant SET check_due_at = created_at")
    server.sql("DELETE FROM diagnostics_study")
    quiet.watch(f"among {TENANTS:,} tenants")
    among_many = quiet.seconds_until_counted()
    what = f"Time until an event counts, {TENANTS:,} tenants over 1, {DATABASE}"
    report(what, among_many / alone, f"{among_many:.2f} and {alone:.2f} s.", at_most=COUNTING_TARGET)


def one_timestamp() -> None:
    seconds_an_event = []
    for size in (LARGE // 10, LARGE):
        with installed() as server:
            server.web()
            labels = {"time": "2026-06-01T00:00:00Z", "session": "s", "agent": "a", "seat": "s"} | _MODEL
            send_all(server, fleet(), size, **labels)
            server.start("worker", "--beat")
            wait_until_none(server, "diagnostics_stream WHERE NOT EXISTS (SELECT 1 FROM diagnostics_rollup)")
            start = time.perf_counter()
            wait_for_job(server)
            seconds_an_event.append((time.perf_counter() - start) / size)
    small, large = seconds_an_event
    what = f"The job's cost for calls with one timestamp, 100,000 over 10,000, {DATABASE}"
    report(what, large / small, f"{large * 1e6:.0f} and {small * 1e6:.0f} µs an event.", at_most=COUNTING_TARGET)


def memory() -> None:
    with installed() as server:
        process = server.serve()
        Sender(server).events([one_event()])
        server.settled_summary()
        report("Megabytes at rest", megabytes_of(process), "", at_most=RESTING_MEGABYTES_TARGET)
        with memory_of(process, _MEMORY_SAMPLE_SECONDS) as samples:
            send_all(server, conversations(start=datetime.now(UTC) - timedelta(days=1)), LARGE)
            wait_for_job(server)
            server.owner.post("advice/refresh").raise_for_status()
            wait_for_replays(server)
        report("Megabytes at peak", max(samples), "", at_most=PEAK_MEGABYTES_TARGET)


def main() -> None:
    with installed() as server:
        server.serve()
        quiet = QuietTenant(server)
        send_all(server, fleet(), LARGE, run="long", agent="a", seat="s", **_MODEL)
        wait_for_job(server)
        compare_runs(server)
        quiet.measure_idle()
        silent_senders(server, quiet)
        impatient_callers(server, quiet)
        deletion(server, quiet)
        many_tenants(server, quiet)
    one_timestamp()
    if not DATABASE_URL:
        memory()


if __name__ == "__main__":
    main()
    finish()
