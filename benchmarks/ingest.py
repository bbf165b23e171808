"""Durable ingest over HTTP against a raw insert of the very rows that it stored, and the job against that ingest."""

import time
from hashlib import blake2b
from itertools import islice
from typing import Any

from benchmarks.fleet import fleet
from benchmarks.harness import DATABASE, Sender, database_of, finish, installed, report
from holacache.sqlite import SQLITE_PRAGMAS
from tests.installation import DATABASE_URL, eventually

BATCH, TOTAL = 500, 200_000


def copy_raw(served: Any, twin: Any, after: int) -> float:
    """Times `executemany` or COPY and the commit alone, on the newest batch's rows, which are already in memory."""
    cursor = served.execute(f"SELECT * FROM diagnostics_event WHERE workspace_id = 1 AND seq > {after}")
    columns = zip(cursor.description, zip(*cursor.fetchall(), strict=True), strict=True)
    # Columns of nulls are left out, which only makes the raw insert faster.
    events = {name: values for (name, *_), values in columns if set(values) != {None}}
    ((size,),) = served.execute("SELECT length(digest) FROM diagnostics_receipt LIMIT 1").fetchall()
    digests = [blake2b(name.encode(), digest_size=size).digest() for name in events["call_id"]]
    receipts = {"workspace_id": events["workspace_id"], "digest": digests, "seq": events["seq"]}
    inserts = [
        (f"diagnostics_{table} ({', '.join(used)})", list(zip(*used.values(), strict=True)))
        for table, used in (("event", events), ("receipt", receipts))
    ]
    start = time.perf_counter()
    with twin.transaction() if DATABASE_URL else twin:
        for target, rows in inserts:
            if not DATABASE_URL:
                twin.executemany(f"INSERT INTO {target} VALUES ({', '.join('?' * len(rows[0]))})", rows)
                continue
            with twin.cursor().copy(f"COPY {target} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
    return time.perf_counter() - start


def measure(with_segments: bool) -> None:
    events, name = fleet(with_segments), f"{DATABASE}, {3 * with_segments} segments"
    ingest = raw = 0.0
    with installed() as server, installed() as empty, database_of(server) as served, database_of(empty) as twin:
        if not DATABASE_URL:
            twin.executescript(SQLITE_PRAGMAS)
        server.web()
        sender = Sender(server)
        # The two take turns, so that both meet the same table sizes and the same noise.
        for stored in range(0, TOTAL, BATCH):
            timings = sender.events(list(islice(events, BATCH))), copy_raw(served, twin, stored)
            # The first request loads the server's code.
            if stored:
                ingest, raw = ingest + timings[0], raw + timings[1]
        rate = (TOTAL - BATCH) / ingest
        rates = f"{rate:,.0f} against {(TOTAL - BATCH) / raw:,.0f} events/s."
        report(f"Ingest over raw insert, {name}", raw / ingest, rates, at_least=0.25 if DATABASE_URL else 0.5)

        server.start("worker", "--beat")
        job = job_rate(served)
        report(f"Rollup over ingest, {name}", job / rate, f"{job:,.0f} events/s.", at_least=0.5)


def job_rate(database: Any) -> float:
    """Events a second, from the job's first batch until nothing is pending."""

    def pending() -> int:
        return database.execute("SELECT COUNT(*) FROM diagnostics_event WHERE todo IS NOT NULL").fetchall()[0][0]

    waiting = pending()
    waiting = eventually(lambda: (now := pending()) < waiting and now)
    start = time.perf_counter()
    while database.execute("SELECT 1 FROM diagnostics_stream WHERE has_work").fetchall():
        time.sleep(0.05)
    return waiting / (time.perf_counter() - start)


if __name__ == "__main__":
    measure(with_segments=False)
    measure(with_segments=True)
    finish()
