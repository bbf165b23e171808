"""A fleet with 2,000 users and a year of daily releases, against the same calls with no such labels."""

import random
import statistics
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import chain, islice
from typing import Any

from benchmarks.fleet import fleet
from benchmarks.harness import BATCH, DATABASE, Sender, database_of, finish, installed, report, wait_for_job
from benchmarks.ingest import TOTAL
from tests.installation import DATABASE_URL, Installation

# The sizes and targets of docs/performance.md.
USERS = 2000
TEAMS = 12
INGEST_TARGET = 0.9
SUMMARY_TARGET = 2

_MODELS = ("claude-sonnet-4-6", "claude-opus-5-5", "claude-opus-5-6", "claude-haiku-4-5", "claude-sonnet-5-5")
_PERIOD = timedelta(days=30)
_YEAR = timedelta(days=365)
# A choice: the months before the period are thinner, since they are there for their releases.
_EARLIER_CALLS = TOTAL // 10
_ROUNDS = 41


def calls(start: datetime, end: datetime, count: int, seed: int) -> Iterator[tuple[dict[str, Any], dict[str, str]]]:
    """Each call of one coding agent, and its labels."""
    for event in islice(fleet(start=start, pause=(end - start).total_seconds() / count, seed=seed), count):
        rng = random.Random(event["session"])
        user = rng.randrange(USERS)
        event |= {"agent": "claude-code", "seat": "main", "model": rng.choice(_MODELS)}
        yield event, {"team": f"team-{user % TEAMS}", "user": f"user-{user}@example.com", "release": event["time"][:10]}


def summary_seconds(server: Installation, start: datetime, group_by: str) -> float:
    started = time.perf_counter()
    server.owner.get("summary", params={"from": start.date().isoformat(), "group_by": group_by}).raise_for_status()
    return time.perf_counter() - started


def check_caps(server: Installation, since: datetime) -> None:
    """Every call has kept its agent, seat, user and release."""
    for label in ("agent", "seat", "user", "release"):
        answer = server.owner.get("summary", params={"from": since.date().isoformat(), "group_by": label})
        names = {group[label] for group in answer.raise_for_status().json()["groups"]}
        if names & {None, "_other"}:
            raise SystemExit(f"Some calls lost their {label}.")
        print(f"Values of {label}: {len(names)}, and no call lost its own.", flush=True)


def main() -> None:
    now = datetime.now(UTC)
    start = now - _PERIOD
    with installed() as plain, installed() as labelled:
        for server in (plain, labelled):
            server.web()
        plain_sender, labelled_sender = Sender(plain), Sender(labelled)
        events = chain(calls(now - _YEAR, start, _EARLIER_CALLS, seed=2), calls(start, now, TOTAL, seed=1))
        ratios = []
        while batch := list(islice(events, BATCH)):
            plain_seconds = plain_sender.events([event for event, _ in batch])
            ratios.append(plain_seconds / labelled_sender.events([event | labels for event, labels in batch]))
        report(f"Ingest with labels over without, {DATABASE}", statistics.median(ratios), "", at_least=INGEST_TARGET)

        for server in (plain, labelled):
            server.start("worker", "--beat")
        for server in (plain, labelled):
            wait_for_job(server)
        if DATABASE_URL:
            # Autovacuum comes once a minute, so it would have reached one database and not the other.
            for server in (plain, labelled):
                with database_of(server) as database:
                    database.execute("VACUUM ANALYZE")
        check_caps(labelled, now - _YEAR)
        pairs = [
            (summary_seconds(labelled, start, "team"), summary_seconds(plain, start, "model")) for _ in range(_ROUNDS)
        ]
        by_team, by_model = map(statistics.median, zip(*pairs, strict=True))
        detail = f"{by_team * 1000:.0f} and {by_model * 1000:.0f} ms."
        report(f"A summary by team over one by model, {DATABASE}", by_team / by_model, detail, at_most=SUMMARY_TARGET)


if __name__ == "__main__":
    main()
    finish()
