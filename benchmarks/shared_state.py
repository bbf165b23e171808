"""Eight processes on one state folder: the size of its write-ahead log, and the events lost. Run with `make bench`."""

import multiprocessing
import statistics
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.harness import finish, report
from holacache_client import Holacache
from tests.client.conversations import CLAUDE, Conversation
from tests.client.fakes.control import Control

# The sizes and the target of docs/performance.md.
PROCESSES = 8
CALLS_PER_SECOND = 480
SECONDS = 20
LOG_TARGET_MB = 32
SESSIONS_PER_PROCESS = 25
SAMPLE_SECONDS = 0.01
CALLS_PER_PROCESS = CALLS_PER_SECOND * SECONDS // PROCESSES


def make_calls(url: str, folder: str, threads: bool) -> list[float]:
    """Make this process's share of the calls, evenly paced. Returns the time that each took to record."""
    cache = Holacache("bench", url=url, key="k", state_dir=folder, threads=threads)
    assert cache.ready(30)
    request = Conversation().request("anthropic", CLAUDE)
    name = multiprocessing.current_process().name
    durations = []
    start = time.monotonic()
    for number in range(CALLS_PER_PROCESS):
        due = start + number * PROCESSES / CALLS_PER_SECOND
        time.sleep(max(due - time.monotonic(), 0))
        plan = cache.plan("anthropic", request, session=f"{name}-{number % SESSIONS_PER_PROCESS}", run=name)
        before = time.perf_counter()
        cache.report(plan, {"usage": {"input_tokens": 9, "cache_read_input_tokens": 4000, "output_tokens": 5}})
        durations.append(time.perf_counter() - before)
    return durations


def measure(threads: bool) -> None:
    with Control() as control, tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "prompt-cache.sqlite3-wal")
        largest = 0
        # Leaving this block terminates the workers, so they get no chance to flush.
        with multiprocessing.get_context("fork").Pool(PROCESSES) as pool:
            start = time.monotonic()
            work = pool.starmap_async(make_calls, [(control.url, folder, threads)] * PROCESSES, chunksize=1)
            while not work.ready():
                with suppress(FileNotFoundError):
                    largest = max(largest, log.stat().st_size)
                work.wait(SAMPLE_SECONDS)
            elapsed = time.monotonic() - start
            durations = [duration for of_process in work.get() for duration in of_process]
        with Holacache("bench", url=control.url, key="k", state_dir=folder) as cache:
            assert cache.flush(60)
        arrived = len({event.id for event in control.events})

    percentiles = statistics.quantiles(durations, n=100)
    pace = f"{len(durations) / elapsed:.0f} calls a second"
    cost = f"recording one took {percentiles[49] * 1e3:.2f} ms, and {percentiles[98] * 1e3:.0f} at the 99th percentile"
    report(f"largest log with threads={threads}, in MB", largest / 1e6, f"{pace}; {cost}", at_most=LOG_TARGET_MB)
    report("share of events that arrived", arrived / len(durations), f"{arrived} of {len(durations)}", at_least=1)


if __name__ == "__main__":
    measure(threads=True)
    measure(threads=False)
    finish()
