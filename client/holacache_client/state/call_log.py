"""The record of calls: each session's last footprint, each run's counts, and the outbox of events to send."""

import sqlite3
import time
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from holacache_client.notices import Notices
from holacache_client.rules.events import Event, InvalidationReason
from holacache_client.rules.usage import Usage
from holacache_client.state.database import Database, Unavailable
from holacache_client.state.snapshots import CallSnapshot

DEFAULT_OUTBOX_LIMIT = 50_000
_KEPT_SECONDS = 30 * 86400
_MOST_CALLS_KEPT = 200_000
_MOST_SESSIONS_IN_MEMORY = 2000
_CLAIM_SECONDS = 30
# Rows of this key, and this agent's rows under other keys of the same server and workspace. Another agent's would
# be refused under a key that is bound to this one.
_OURS = """(credential = :credential OR (agent IS :agent AND credential IN (
    SELECT credential FROM leases
    WHERE destination = (SELECT destination FROM leases WHERE credential = :credential))))"""
_decode_snapshot = msgspec.json.Decoder(CallSnapshot).decode


class Entry(NamedTuple):
    event: Event
    reason: InvalidationReason | None
    chain: str
    snapshot: CallSnapshot | None


class CallLog:
    def __init__(self, database: Database, notices: Notices, credential: str, agent: str | None, limit: int) -> None:
        """With no credential there is no server, and no event is queued."""
        self._database, self._notices, self._limit = database, notices, limit
        self._owner = {"credential": credential, "agent": agent}
        # Calls wait here while the file is busy.
        self._unwritten: deque[Entry] = deque()
        self._dropped_unwritten = 0
        self._recent: dict[str, CallSnapshot] = {}

    def previous(self, chain: str) -> CallSnapshot | None:
        """Another process may have made the session's last call."""
        known = self._recent.get(chain)
        with suppress(Unavailable, msgspec.DecodeError), self._database.reading(patient=False) as connection:
            select = "SELECT footprint FROM sessions WHERE chain = ? AND time > ?"
            if row := connection.execute(select, (chain, known.time if known else 0)).fetchone():
                return _decode_snapshot(row[0])
        return known

    def record(self, entry: Entry) -> None:
        if entry.snapshot:
            if len(self._recent) >= _MOST_SESSIONS_IN_MEMORY:
                self._recent = {}
            self._recent[entry.chain] = entry.snapshot
        if len(self._unwritten) >= self._limit:
            self._dropped_unwritten += 1
        else:
            self._unwritten.append(entry)
        with suppress(Unavailable):
            self.write_out(patient=False)

    def write_out(self, patient: bool = True) -> None:
        if not self._unwritten:
            return
        taken: list[Entry] = []
        try:
            with self._database.writing(patient) as connection:
                while self._unwritten:
                    taken.append(self._unwritten.popleft())
                    self._insert(connection, taken[-1])
                self._keep_within_limit(connection)
        except Unavailable:
            self._unwritten.extendleft(reversed(taken))
            raise

    def forget_unwritten(self) -> None:
        """In a child process: they are the parent's to write."""
        self._unwritten.clear()

    def claim(self, count: int, even_if_claimed: bool) -> dict[int, bytes]:
        """The oldest events. The claim only saves other processes the work: the server counts a repeat once."""
        now = time.time()
        free = "" if even_if_claimed else f"AND claimed_until NOT BETWEEN {now} AND {now + _CLAIM_SECONDS + 1}"
        with self._database.reading() as connection:
            select = f"SELECT id, event FROM outbox WHERE {_OURS} {free} ORDER BY id LIMIT {count}"
            events = dict(connection.execute(select, self._owner))
        if events:
            self.hold(list(events), _CLAIM_SECONDS)
        return events

    def hold(self, ids: list[int], seconds: float) -> None:
        with self._database.writing() as connection:
            until = time.time() + seconds
            connection.executemany("UPDATE outbox SET claimed_until = ? WHERE id = ?", [(until, id_) for id_ in ids])

    def settle(self, ids: list[int], dropped: int) -> None:
        with self._database.writing() as connection:
            gone = connection.executemany("DELETE FROM outbox WHERE id = ?", [(id_,) for id_ in ids]).rowcount
            connection.execute(
                "UPDATE counters SET queued = queued - ?, dropped = dropped + ?", (gone, min(dropped, gone))
            )

    def counts(self) -> tuple[int, int]:
        """How many of our events wait, and how many of anyone's this state has dropped."""
        with self._database.reading() as connection:
            select = f"SELECT (SELECT COUNT(*) FROM outbox WHERE {_OURS}), dropped FROM counters"
            queued, dropped = connection.execute(select, self._owner).fetchone()
        return queued + len(self._unwritten), dropped + self._dropped_unwritten

    def calls_of(self, run: str) -> list[Any]:
        """Rows of outcome, bypass reason, invalidation reason, count and the four sums of tokens."""
        self.write_out()
        select = f"""
            SELECT outcome, bypass_reason, invalidation_reason, COUNT(*),
                   TOTAL(uncached), TOTAL(cache_read), TOTAL(cache_write), TOTAL(output)
            FROM calls WHERE run = :run AND {_OURS} GROUP BY 1, 2, 3"""
        with self._database.reading() as connection:
            return connection.execute(select, self._owner | {"run": run}).fetchall()

    def prune(self) -> None:
        oldest = time.time() - _KEPT_SECONDS
        with self._database.writing() as connection:
            connection.execute("DELETE FROM sessions WHERE time < ?", [oldest])
            too_old = f"time < ? OR id <= (SELECT MAX(id) FROM calls) - {_MOST_CALLS_KEPT}"
            connection.execute(f"DELETE FROM calls WHERE {too_old}", [oldest])

    def _insert(self, connection: sqlite3.Connection, entry: Entry) -> None:
        event, usage, owner = entry.event, entry.event.usage or Usage(), tuple(self._owner.values())
        if entry.snapshot:
            connection.execute(
                """INSERT INTO sessions VALUES (?, ?, ?) ON CONFLICT (chain) DO UPDATE
                   SET time = excluded.time, footprint = excluded.footprint WHERE excluded.time >= time""",
                (entry.chain, entry.snapshot.time, msgspec.json.encode(entry.snapshot)),
            )
        if event.run:
            facts = (event.run, event.time.timestamp(), event.outcome, event.bypass_reason, entry.reason)
            tokens = (usage.uncached, usage.cache_read, usage.cache_write, usage.output)
            connection.execute(
                "INSERT INTO calls VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", owner + facts + tokens
            )
        if self._owner["credential"]:
            connection.execute("INSERT INTO outbox VALUES (NULL, ?, ?, 0, ?)", (*owner, msgspec.json.encode(event)))
            connection.execute("UPDATE counters SET queued = queued + 1")

    def _keep_within_limit(self, connection: sqlite3.Connection) -> None:
        excess = connection.execute("SELECT queued FROM counters").fetchone()[0] - self._limit
        if excess > 0:
            connection.execute("DELETE FROM outbox WHERE id IN (SELECT id FROM outbox ORDER BY id LIMIT ?)", [excess])
            connection.execute("UPDATE counters SET queued = queued - ?1, dropped = dropped + ?1", [excess])
            self._notices.once("full", f"{self._limit} events wait to be sent, so the oldest are being dropped.")
