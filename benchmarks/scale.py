"""Ten million events against one million, both over 30 days and 2,000 series. It takes most of an hour."""

import os
import re
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from pathlib import Path
from subprocess import Popen

import httpx2

from benchmarks.fleet import fleet
from benchmarks.harness import DATABASE, Sender, database_of, finish, installed, report
from benchmarks.ingest import BATCH, job_rate
from tests.installation import DATABASE_URL, Installation, descendants, eventually

LARGE = int(os.environ.get("HOLACACHE_BENCH_EVENTS", 10_000_000))
SMALL = LARGE // 10
START = datetime.now(UTC) - timedelta(days=30)
_HOURS = 3600 * 3
_seeds = count(1)


def fill(server: Installation, events: int) -> float:
    """Spread over the 30 days. Returns the seconds that the server took."""
    # No two events share a time, which PostgreSQL's index would store only once.
    start = START + timedelta(microseconds=(seed := next(_seeds)))
    sender, made = Sender(server), fleet(start=start, pause=30 * 86400 / SMALL, seed=seed)
    return sum(sender.events(list(islice(made, BATCH))) for _ in range(events // BATCH))


def wait_until_none(server: Installation, rows: str) -> None:
    with database_of(server) as database:
        while database.execute(f"SELECT 1 FROM {rows} LIMIT 1").fetchall():
            time.sleep(1)


@contextmanager
def memory_of(process: Popen[bytes]) -> Iterator[list[float]]:
    """Samples of the megabytes of a process and all below it, with shared pages counted once."""
    samples: list[float] = []
    stop = threading.Event()

    def sample() -> None:
        while not samples or not stop.wait(2):
            with suppress(OSError, TypeError):
                texts = [
                    Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in (process.pid, *descendants(process.pid))
                ]
                samples.append(sum(int(re.search(r"Pss: +(\d+)", text)[1]) for text in texts) / 1024)

    (sampler := threading.Thread(target=sample)).start()
    try:
        yield samples
    finally:
        stop.set()
        sampler.join()


def report_memory(what: str, samples: list[float]) -> None:
    early, peak = max(samples[: len(samples) // 4 + 1]), max(samples)
    report(
        f"Peak memory over that of the first quarter, {what}, {DATABASE}", peak / early, f"{peak:.0f} MB.", at_most=1.2
    )
    if not DATABASE_URL:
        report(f"Megabytes in all, {what}", peak, "", at_most=400)


def report_disk(server: Installation) -> None:
    with database_of(server) as database:
        if DATABASE_URL:
            sizes = database.execute("SELECT relname, pg_table_size(oid) FROM pg_class").fetchall()
        else:
            # Its own pgsize overflows at 2 GB.
            bytes_of = "pageno * (SELECT page_size FROM pragma_page_size)"
            sizes = database.execute(f"SELECT name, {bytes_of} FROM dbstat WHERE aggregate = TRUE").fetchall()
    parts = {name: size / LARGE for name, size in sizes if re.match(r"event_|diagnostics_(event|receipt)", name)}
    detail = ", ".join(f"{name} {size:.0f}" for name, size in sorted(parts.items()))
    report(f"Bytes an event, {DATABASE}", sum(parts.values()), detail, at_most=450)


def signed_in(server: Installation) -> httpx2.Client:
    # A zone whose midnight is half a day from UTC's has the most hours to sum.
    browser = server.enter_context(httpx2.Client(base_url=server.url, trust_env=False, timeout=60))
    browser.cookies["holacache_zone"] = "Pacific/Auckland"
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get(server.set_up_link()).text)[1]
    fields = {"csrfmiddlewaretoken": token, "email": "owner@example.com", "password": "a long benchmark password"}
    assert browser.post(server.set_up_link(), data=fields).status_code == 302
    return browser


def compare_times(what: str, requests: list[Callable[[], httpx2.Response]]) -> float:
    """The two take turns, so that both meet the same noise."""
    times = [[request().raise_for_status().elapsed.total_seconds() for request in requests] for _ in range(21)]
    small, large = map(statistics.median, zip(*times, strict=True))
    report(
        f"{what} at {LARGE:,} over {SMALL:,}, {DATABASE}", large / small, f"{large:.3f} and {small:.3f} s.", at_most=1.5
    )
    return large


def compare_reports(*servers: Installation) -> None:
    query = {"from": (START + timedelta(days=1)).date().isoformat()}
    compare_times("30-day summary", [lambda each=each: each.owner.get("summary", params=query) for each in servers])
    page = compare_times("Overview", [lambda each=each: each.get("/t/acme/") for each in map(signed_in, servers)])
    report(f"Seconds for the overview, {DATABASE}", page, "", at_most=0.5)


def compare_jobs(*servers: Installation) -> None:
    rates: dict[Installation, list[float]] = {server: [] for server in servers}
    for server in servers * 3:
        web = server.web()
        fill(server, min(SMALL, 40_000))
        worker = server.start("worker", "--beat")
        with database_of(server) as database:
            rates[server].append(job_rate(database))
        stop(web, worker)
    small, large = map(statistics.median, rates.values())
    detail = f"{large:,.0f} and {small:,.0f} events/s."
    report(f"Rollup's cost an event at {LARGE:,} over {SMALL:,}, {DATABASE}", small / large, detail, at_most=1.5)


def measure_replay(server: Installation, process: Popen[bytes]) -> None:
    server.owner.post("consents", json={"provider": "anthropic", "max_retention_seconds": 3600})
    with database_of(server) as database:
        start = time.perf_counter()
        rows = database.cursor("rows", withhold=True) if DATABASE_URL else database.cursor()
        rows.execute("SELECT * FROM diagnostics_event WHERE workspace_id = 1 ORDER BY time")
        while rows.fetchmany(2000):
            pass
        reading = time.perf_counter() - start
        rows.close()
    with memory_of(process) as samples:
        start, queued = (
            time.perf_counter(),
            server.owner.post("replays", json={"settings": {"ttl_seconds": 3600}}).json(),
        )
        eventually(lambda: time.sleep(0.5) or server.owner.get(f"replays/{queued['id']}").json()["replayed"], _HOURS)
        replay = time.perf_counter() - start
    report(
        f"Replay over reading them, {DATABASE}",
        replay / reading,
        f"{replay:.1f} and {reading:.1f} s.",
        at_most=10,
    )
    report_memory("replay", samples)


def stop(*processes: Popen[bytes]) -> None:
    for process in processes:
        process.terminate()
        process.wait()


def main() -> None:
    with installed() as small, installed() as large:
        process = small.serve()
        fill(small, SMALL)
        wait_until_none(small, "diagnostics_stream WHERE has_work")
        stop(process)

        process = large.serve()
        with memory_of(process) as samples:
            for _ in range(LARGE // SMALL):
                print(f"{SMALL:,} more, at {SMALL / fill(large, SMALL):,.0f} a second beside the job.", flush=True)
                wait_until_none(large, "diagnostics_stream WHERE has_work")
        report_memory("ingest", samples)
        stop(process)
        report_disk(large)
        compare_jobs(small, large)
        other, process = small.serve(), large.serve()
        compare_reports(small, large)
        measure_replay(small, other)
        stop(other)

        with memory_of(process) as samples, large.owner.stream("GET", "export") as export:
            assert sum(map(len, export.raise_for_status().iter_bytes())) > LARGE
        report_memory("export", samples)
        with database_of(large) as database:
            # A retention that has ended for today's events too.
            database.execute("UPDATE tenants_tenant SET raw_event_days = -1")
            database.commit()
        with memory_of(process) as samples:
            wait_until_none(large, "diagnostics_event WHERE workspace_id = 1")
        report_memory("purge", samples)


if __name__ == "__main__":
    main()
    finish()
