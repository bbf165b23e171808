"""Ten million events against one million, both over 30 days and 2,000 series. It takes well over an hour."""

import os
import re
import statistics
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from subprocess import Popen

import httpx2

from benchmarks.fleet import fleet
from benchmarks.harness import (
    DATABASE,
    Sender,
    database_of,
    finish,
    installed,
    memory_of,
    report,
    report_disk,
    wait_for_job,
    wait_for_replays,
    wait_until_none,
)
from benchmarks.ingest import job_rate
from tests.installation import DATABASE_URL, Installation
from tests.waiting import eventually

LARGE = int(os.environ.get("HOLACACHE_BENCH_EVENTS", 10_000_000))
SMALL = LARGE // 10
PERIOD = timedelta(days=30)
START = datetime.now(UTC) - PERIOD

# The targets of docs/performance.md. Each is the most that is allowed.
SLOWDOWN_TARGET = 1.5
OVERVIEW_SECONDS_TARGET = 0.5
MEMORY_GROWTH_TARGET = 1.2
EMBEDDED_MEGABYTES_TARGET = 300
BYTES_AN_EVENT_TARGET = 450
REPLAY_TARGET = 10

# Choices of how much to measure, and how long to wait.
_REQUEST_ROUNDS = 21
_JOB_ROUNDS = 3
_JOB_EVENTS = 40_000
_FETCH_ROWS = 2000
_MEMORY_SAMPLE_SECONDS = 2
_REPLAY_POLL_SECONDS = 0.5
_REPLAY_TIMEOUT_SECONDS = 3 * 3600

_seeds = count(1)


def fill(server: Installation, events: int) -> float:
    """Send events, at a pace at which SMALL of them span the period. Returns the seconds that the server took."""
    seed = next(_seeds)
    # No two events share a time, which PostgreSQL's index would store only once.
    start = START + timedelta(microseconds=seed)
    generated = fleet(start=start, pause=PERIOD.total_seconds() / SMALL, seed=seed)
    return Sender(server).in_batches(islice(generated, events))


def report_memory(what: str, samples: list[float]) -> None:
    first_quarter = samples[: len(samples) // 4 + 1]
    peak = max(samples)
    report(
        f"Peak memory over that of the first quarter, {what}, {DATABASE}",
        peak / max(first_quarter),
        f"{peak:.0f} MB.",
        at_most=MEMORY_GROWTH_TARGET,
    )
    if not DATABASE_URL:
        report(f"Megabytes in all, {what}", peak, "", at_most=EMBEDDED_MEGABYTES_TARGET)


def signed_in(server: Installation) -> httpx2.Client:
    """A browser that has created the owner, and so is signed in."""
    browser = server.enter_context(httpx2.Client(base_url=server.url, trust_env=False, timeout=60))
    # A zone whose midnight is half a day from UTC's has the most hours to sum.
    browser.cookies["holacache_zone"] = "Pacific/Auckland"
    page = browser.get(server.set_up_link()).text
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page)[1]
    fields = {"csrfmiddlewaretoken": token, "email": "owner@example.com", "password": "a long benchmark password"}
    assert browser.post(server.set_up_link(), data=fields).status_code == 302
    return browser


def seconds_of(request: Callable[[], httpx2.Response]) -> float:
    return request().raise_for_status().elapsed.total_seconds()


def compare_times(what: str, on_small: Callable[[], httpx2.Response], on_large: Callable[[], httpx2.Response]) -> float:
    """Report how much slower a request is on the large server. Returns its median seconds there."""
    small_times = []
    large_times = []
    # The two take turns, so that both meet the same noise.
    for _ in range(_REQUEST_ROUNDS):
        small_times.append(seconds_of(on_small))
        large_times.append(seconds_of(on_large))
    small = statistics.median(small_times)
    large = statistics.median(large_times)
    detail = f"{large:.3f} and {small:.3f} s."
    report(f"{what} at {LARGE:,} over {SMALL:,}, {DATABASE}", large / small, detail, at_most=SLOWDOWN_TARGET)
    return large


def compare_reports(small: Installation, large: Installation) -> None:
    query = {"from": (START + timedelta(days=1)).date().isoformat()}
    compare_times(
        "30-day summary",
        on_small=lambda: small.owner.get("summary", params=query),
        on_large=lambda: large.owner.get("summary", params=query),
    )
    small_browser = signed_in(small)
    large_browser = signed_in(large)
    overview_seconds = compare_times(
        "Overview",
        on_small=lambda: small_browser.get("/t/acme/"),
        on_large=lambda: large_browser.get("/t/acme/"),
    )
    report(f"Seconds for the overview, {DATABASE}", overview_seconds, "", at_most=OVERVIEW_SECONDS_TARGET)


def rate_of_new_job(server: Installation) -> float:
    """Add events while no worker runs, then start one. Returns the events that it does in a second."""
    web = server.web()
    fill(server, min(SMALL, _JOB_EVENTS))
    worker = server.start("worker", "--beat")
    with database_of(server) as database:
        rate = job_rate(database)
    stop(web, worker)
    return rate


def compare_jobs(small: Installation, large: Installation) -> None:
    small_rates = []
    large_rates = []
    for _ in range(_JOB_ROUNDS):
        small_rates.append(rate_of_new_job(small))
        large_rates.append(rate_of_new_job(large))
    small_rate = statistics.median(small_rates)
    large_rate = statistics.median(large_rates)
    report(
        f"Rollup's cost an event at {LARGE:,} over {SMALL:,}, {DATABASE}",
        small_rate / large_rate,
        f"{large_rate:,.0f} and {small_rate:,.0f} events/s.",
        at_most=SLOWDOWN_TARGET,
    )


def time_reading_events(server: Installation) -> float:
    with database_of(server) as database:
        start = time.perf_counter()
        # A named cursor keeps PostgreSQL from sending every row at once.
        cursor = database.cursor("rows", withhold=True) if DATABASE_URL else database.cursor()
        cursor.execute("SELECT * FROM diagnostics_event WHERE workspace_id = 1 ORDER BY time")
        while cursor.fetchmany(_FETCH_ROWS):
            pass
        seconds = time.perf_counter() - start
        cursor.close()
    return seconds


def time_replay(server: Installation) -> float:
    start = time.perf_counter()
    queued = server.owner.post("replays", json={"settings": {"ttl_seconds": 3600}}).json()

    def is_replayed() -> bool:
        time.sleep(_REPLAY_POLL_SECONDS)
        return bool(server.owner.get(f"replays/{queued['id']}").json()["replayed"])

    eventually(is_replayed, _REPLAY_TIMEOUT_SECONDS)
    return time.perf_counter() - start


def measure_replay(server: Installation, process: Popen[bytes]) -> None:
    server.owner.post("consents", json={"provider": "anthropic", "max_retention_seconds": 3600})
    with memory_of(process, _MEMORY_SAMPLE_SECONDS) as samples:
        # The daily advice would take turns with the replay, and its time would count as the replay's.
        wait_for_replays(server)
        reading_seconds = time_reading_events(server)
        replay_seconds = time_replay(server)
    detail = f"{replay_seconds:.1f} and {reading_seconds:.1f} s."
    report(f"Replay over reading them, {DATABASE}", replay_seconds / reading_seconds, detail, at_most=REPLAY_TARGET)
    report_memory("replay", samples)


def measure_ingest(server: Installation, process: Popen[bytes]) -> None:
    with memory_of(process, _MEMORY_SAMPLE_SECONDS) as samples:
        for _ in range(LARGE // SMALL):
            seconds = fill(server, SMALL)
            print(f"{SMALL:,} more, at {SMALL / seconds:,.0f} a second beside the job.", flush=True)
            wait_for_job(server)
    report_memory("ingest", samples)


def measure_export(server: Installation, process: Popen[bytes]) -> None:
    with memory_of(process, _MEMORY_SAMPLE_SECONDS) as samples, server.owner.stream("GET", "export") as export:
        export.raise_for_status()
        size = sum(len(chunk) for chunk in export.iter_bytes())
        assert size > LARGE
    report_memory("export", samples)


def measure_purge(server: Installation, process: Popen[bytes]) -> None:
    with database_of(server) as database:
        # A retention that has ended for today's events too.
        database.execute("UPDATE tenants_tenant SET raw_event_days = -1, check_due_at = created_at")
        database.commit()
    with memory_of(process, _MEMORY_SAMPLE_SECONDS) as samples:
        wait_until_none(server, "diagnostics_event WHERE workspace_id = 1")
    report_memory("purge", samples)


def stop(*processes: Popen[bytes]) -> None:
    for process in processes:
        process.terminate()
        process.wait()


def main() -> None:
    with installed() as small, installed() as large:
        small_process = small.serve()
        fill(small, SMALL)
        wait_for_job(small)
        stop(small_process)

        large_process = large.serve()
        measure_ingest(large, large_process)
        stop(large_process)
        report_disk(DATABASE, large, LARGE, BYTES_AN_EVENT_TARGET)
        compare_jobs(small, large)

        small_process = small.serve()
        large_process = large.serve()
        compare_reports(small, large)
        measure_replay(small, small_process)
        stop(small_process)

        measure_export(large, large_process)
        measure_purge(large, large_process)


if __name__ == "__main__":
    main()
    finish()
