"""Durable ingest over HTTP against a raw insert of the very rows that it stored, and the job against that ingest."""

import time
from hashlib import blake2b
from itertools import islice
from typing import Any, NamedTuple

from benchmarks.fleet import fleet
from benchmarks.harness import DATABASE, Sender, database_of, finish, installed, report
from holacache.sqlite import SQLITE_PRAGMAS
from tests.installation import DATABASE_URL
from tests.waiting import eventually

# The sizes and targets of docs/performance.md.
BATCH = 500
TOTAL = 200_000
SQLITE_INGEST_TARGET = 0.5
POSTGRESQL_INGEST_TARGET = 0.25
JOB_TARGET = 0.5
_POLL_SECONDS = 0.05


class Insert(NamedTuple):
    # As SQL names it: "table (column, column)".
    target: str
    rows: list[tuple[Any, ...]]


def time_raw_insert(served: Any, twin: Any, after_seq: int) -> float:
    """Copy the newest batch to the twin. Only `executemany` or COPY and the commit are timed, not reading the rows."""
    events = _event_columns(served, after_seq)
    receipts = _receipt_columns(served, events)
    inserts = [_insert_into("diagnostics_event", events), _insert_into("diagnostics_receipt", receipts)]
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
    """A receipt for each event, with a digest as long as the server's."""
    ((digest_size,),) = served.execute("SELECT length(digest) FROM diagnostics_receipt LIMIT 1").fetchall()
    digests = [blake2b(call_id.encode(), digest_size=digest_size).digest() for call_id in events["call_id"]]
    return {"workspace_id": events["workspace_id"], "digest": digests, "seq": events["seq"]}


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


def measure(with_segments: bool) -> None:
    events = fleet(with_segments)
    segments = 3 if with_segments else 0
    name = f"{DATABASE}, {segments} segments"
    ingest_seconds = 0.0
    raw_seconds = 0.0
    with installed() as server, installed() as empty, database_of(server) as served, database_of(empty) as twin:
        target = POSTGRESQL_INGEST_TARGET
        if not DATABASE_URL:
            target = SQLITE_INGEST_TARGET
            twin.executescript(SQLITE_PRAGMAS)
        server.web()
        sender = Sender(server)
        # The two take turns, so that both meet the same table sizes and the same noise.
        for stored in range(0, TOTAL, BATCH):
            batch_seconds = sender.events(list(islice(events, BATCH)))
            raw_batch_seconds = time_raw_insert(served, twin, after_seq=stored)
            # The first request loads the server's code, so it does not count.
            if stored:
                ingest_seconds += batch_seconds
                raw_seconds += raw_batch_seconds
        ingest_rate = (TOTAL - BATCH) / ingest_seconds
        raw_rate = (TOTAL - BATCH) / raw_seconds
        detail = f"{ingest_rate:,.0f} against {raw_rate:,.0f} events/s."
        report(f"Ingest over raw insert, {name}", raw_seconds / ingest_seconds, detail, at_least=target)

        server.start("worker", "--beat")
        rollup_rate = job_rate(served)
        detail = f"{rollup_rate:,.0f} events/s."
        report(f"Rollup over ingest, {name}", rollup_rate / ingest_rate, detail, at_least=JOB_TARGET)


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
    measure(with_segments=False)
    measure(with_segments=True)
    finish()
