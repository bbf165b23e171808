"""Durable ingest over HTTP against a raw insert of the very rows that it stored, and the job against that ingest."""

import os
import time
from collections.abc import Iterator
from hashlib import blake2b
from itertools import islice
from typing import Any, NamedTuple

from benchmarks.conversations import conversations
from benchmarks.fleet import fleet
from benchmarks.harness import (
    BATCH,
    DATABASE,
    Sender,
    database_of,
    finish,
    first_release,
    installed,
    report,
    report_disk,
    wait_for_job,
)
from holacache.sqlite import SQLITE_PRAGMAS
from tests.installation import DATABASE_URL
from tests.waiting import eventually

# The sizes and targets of docs/performance.md.
TOTAL = int(os.environ.get("HOLACACHE_BENCH_EVENTS", 200_000))
CONVERSATIONS_TARGET = 0.5
FLEET_TARGET = 0.25 if DATABASE_URL else 0.5
JOB_TARGET = 0.5
BYTES_TARGET = 800 if DATABASE_URL else 600
_POLL_SECONDS = 0.05
# Autovacuum comes once a minute, which is too seldom for days of calls that are sent in one.
_EVENTS_BETWEEN_VACUUMS = 5000
_TAIL_COLUMNS = "workspace_id, session_key, seq, content"


class Insert(NamedTuple):
    # As SQL names it: "table (column, column)".
    target: str
    rows: list[tuple[Any, ...]]


def time_raw_insert(served: Any, twin: Any, after_seq: int) -> float:
    """Copy the newest batch to the twin. Only `executemany` or COPY and the commit are timed, not reading the rows."""
    events = _event_columns(served, after_seq)
    receipts = _receipt_columns(served, events)
    inserts = [_insert_into("diagnostics_event", events), _insert_into("diagnostics_receipt", receipts)]
    tails = served.execute(f"SELECT {_TAIL_COLUMNS} FROM diagnostics_sessiontail WHERE seq > {after_seq}").fetchall()
    if tails:
        # The server replaces these, where the twin only adds them.
        twin.execute("DELETE FROM diagnostics_sessiontail")
        twin.commit()
        inserts.append(Insert(f"diagnostics_sessiontail ({_TAIL_COLUMNS})", tails))
    start = time.perf_counter()
    if DATABASE_URL:
        _copy_to_postgresql(twin, inserts)
    else:
        _insert_into_sqlite(twin, inserts)
    return time.perf_counter() - start


def _event_columns(served: Any, after_seq: int) -> dict[str, list[Any]]:
    """The values of the newest events, by column."""
    cursor = served.execute(f"SELECT * FROM diagnostics_event WHERE workspace_id = 1 AND seq > {after_seq}")
    names = [name for name, *_ in cursor.description]
    rows = cursor.fetchall()
    columns = {}
    for position, name in enumerate(names):
        values = [row[position] for row in rows]
        # Columns of nulls are left out, which only makes the raw insert faster.
        if any(value is not None for value in values):
            columns[name] = values
    return columns


def _receipt_columns(served: Any, events: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """A receipt for each id of each event, with a digest as long as the server's."""
    ((digest_size,),) = served.execute("SELECT length(digest) FROM diagnostics_receipt LIMIT 1").fetchall()
    id_columns = [events[name] for name in ("call_id", "provider_request_id") if name in events]
    digests = [blake2b(each.encode(), digest_size=digest_size).digest() for ids in id_columns for each in ids]
    repeated = {name: events[name] * len(id_columns) for name in ("workspace_id", "seq")}
    return repeated | {"digest": digests}


def _insert_into(table: str, columns: dict[str, list[Any]]) -> Insert:
    # Transposes the columns into rows.
    rows = list(zip(*columns.values(), strict=True))
    return Insert(f"{table} ({', '.join(columns)})", rows)


def _copy_to_postgresql(database: Any, inserts: list[Insert]) -> None:
    with database.transaction():
        for target, rows in inserts:
            with database.cursor().copy(f"COPY {target} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)


def _insert_into_sqlite(database: Any, inserts: list[Insert]) -> None:
    with database:
        for target, rows in inserts:
            placeholders = ", ".join("?" * len(rows[0]))
            database.executemany(f"INSERT INTO {target} VALUES ({placeholders})", rows)


def measure(what: str, events: Iterator[dict[str, Any]], target: float, release_target: int | None = None) -> None:
    name = f"{DATABASE}, {what}"
    release_seconds = 0.0
    ingest_seconds = 0.0
    raw_seconds = 0.0
    with (
        installed() as server,
        installed() as empty,
        first_release() as release,
        database_of(server) as served,
        database_of(empty) as twin,
    ):
        if not DATABASE_URL:
            twin.executescript(SQLITE_PRAGMAS)
        server.web()
        release.web()
        sender = Sender(server)
        release_sender = Sender(release)
        # The three take turns, so that all meet the same table sizes and the same noise.
        for stored in range(0, TOTAL, BATCH):
            batch = list(islice(events, BATCH))
            batch_seconds = sender.events(batch)
            release_batch_seconds = release_sender.events(batch)
            raw_batch_seconds = time_raw_insert(served, twin, after_seq=stored)
            # The first request loads the server's code, so it does not count.
            if stored:
                ingest_seconds += batch_seconds
                raw_seconds += raw_batch_seconds
                release_seconds += release_batch_seconds
        ingest_rate = (TOTAL - BATCH) / ingest_seconds
        raw_rate = (TOTAL - BATCH) / raw_seconds
        detail = f"{ingest_rate:,.0f} against {raw_rate:,.0f} events/s."
        report(f"Ingest over raw insert, {name}", raw_seconds / ingest_seconds, detail, at_least=target)
        detail = f"Version 0.1.0 manages {(TOTAL - BATCH) / release_seconds:,.0f} events/s."
        report(f"Ingest over that of 0.1.0, {name}", release_seconds / ingest_seconds, detail, at_least=release_target)

        server.start("worker", "--beat")
        rollup_rate = job_rate(served)
        detail = f"{rollup_rate:,.0f} events/s."
        report(f"Rollup over ingest, {name}", rollup_rate / ingest_rate, detail, at_least=JOB_TARGET)


def measure_disk() -> None:
    """With the job running beside the senders, as it does in use."""
    events = conversations()
    with installed() as server:
        server.serve()
        sender = Sender(server)
        with database_of(server) as database:
            for stored in range(0, TOTAL, BATCH):
                sender.events(list(islice(events, BATCH)))
                if DATABASE_URL and not stored % _EVENTS_BETWEEN_VACUUMS:
                    wait_for_job(server)
                    database.execute("VACUUM")
        wait_for_job(server)
        report_disk(f"{DATABASE}, conversations", server, TOTAL, at_most=BYTES_TARGET)


def job_rate(database: Any) -> float:
    """Events a second, from the job's first batch until nothing is pending."""

    def pending() -> int:
        ((count,),) = database.execute("SELECT COUNT(*) FROM diagnostics_event WHERE todo IS NOT NULL").fetchall()
        return count

    pending_at_first = pending()

    def pending_once_started() -> int | None:
        count = pending()
        if count < pending_at_first:
            return count
        return None

    waiting = eventually(pending_once_started)
    start = time.perf_counter()
    while database.execute("SELECT 1 FROM diagnostics_stream WHERE has_work").fetchall():
        time.sleep(_POLL_SECONDS)
    return waiting / (time.perf_counter() - start)


if __name__ == "__main__":
    measure("conversations", conversations(), CONVERSATIONS_TARGET, release_target=1)
    measure_disk()
    measure("no segments", fleet(), FLEET_TARGET)
    measure("3 segments", fleet(with_segments=True), FLEET_TARGET)
    finish()
