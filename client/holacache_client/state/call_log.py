"""The call log: a snapshot of each session's last call, each run's counts, and the outbox of events to send."""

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

# Choices that bound the size of the file, and of what is kept in memory.
DEFAULT_OUTBOX_LIMIT = 50_000
_KEPT_SECONDS = 30 * 86400
_MOST_CALLS_KEPT = 200_000
_MOST_SESSIONS_IN_MEMORY = 2000
# A choice: how long other processes leave alone the events that one process is sending.
_CLAIM_SECONDS = 30
# Selects the rows of this key, and this agent's rows under other keys of the same server and workspace. Another
# agent's events would be refused under a key that is bound to this one.
_OURS = """(credential = :credential OR (agent IS :agent AND credential IN (
    SELECT credential FROM leases
    WHERE destination = (SELECT destination FROM leases WHERE credential = :credential))))"""
_decode_snapshot = msgspec.json.Decoder(CallSnapshot).decode


class Entry(NamedTuple):
    """One finished call."""

    event: Event
    reason: InvalidationReason | None
    # A hash that names the call's session.
    chain: str
    snapshot: CallSnapshot | None


class OutboxCounts(NamedTuple):
    # Our own events that wait to be sent.
    waiting: int
    # Anyone's events that this state file has dropped.
    dropped: int


class CallLog:
    def __init__(self, database: Database, notices: Notices, credential: str, agent: str | None, limit: int) -> None:
        """With no credential there is no server, and no event is queued. `limit` is the size of the outbox."""
        self._database = database
        self._notices = notices
        self._limit = limit
        # The parameters of `_OURS`.
        self._owner = {"credential": credential, "agent": agent}
        # Calls wait here while the file is busy.
        self._unwritten: deque[Entry] = deque()
        self._dropped_unwritten = 0
        self._snapshots: dict[str, CallSnapshot] = {}

    def previous(self, chain: str) -> CallSnapshot | None:
        """The snapshot of the session's last call. The file is read too, since another process may have made it."""
        in_memory = self._snapshots.get(chain)
        newer_than = in_memory.time if in_memory else 0
        with suppress(Unavailable, msgspec.DecodeError), self._database.reading(patient=False) as connection:
            select = "SELECT footprint FROM sessions WHERE chain = ? AND time > ?"
            if row := connection.execute(select, (chain, newer_than)).fetchone():
                return _decode_snapshot(row[0])
        return in_memory

    def record(self, entry: Entry) -> None:
        """Log a call. If the file is busy, the call waits in memory for the next write."""
        if entry.snapshot:
            if len(self._snapshots) >= _MOST_SESSIONS_IN_MEMORY:
                self._snapshots = {}
            self._snapshots[entry.chain] = entry.snapshot
        if len(self._unwritten) >= self._limit:
            self._dropped_unwritten += 1
        else:
            self._unwritten.append(entry)
        with suppress(Unavailable):
            self.write_out(patient=False)

    def write_out(self, patient: bool = True) -> None:
        """Move the calls that wait in memory into the file. If that fails, they all wait on."""
        if not self._unwritten:
            return
        taken: list[Entry] = []
        try:
            with self._database.writing(patient) as connection:
                while self._unwritten:
                    entry = self._unwritten.popleft()
                    taken.append(entry)
                    self._insert(connection, entry)
                self._keep_within_limit(connection)
        except Unavailable:
            self._unwritten.extendleft(reversed(taken))
            raise

    def forget_unwritten(self) -> None:
        """Drop the calls that wait in memory. A child process does this, because they are the parent's to write."""
        self._unwritten.clear()

    def claim(self, count: int, even_if_claimed: bool) -> dict[int, bytes]:
        """Claim the oldest events for sending, and return them by id.

        The claim only saves other processes the work: the server counts a repeat once.
        """
        now = time.time()
        unclaimed = ""
        if not even_if_claimed:
            # A claim that ends later than any could was made before the clock was set back, and does not count.
            unclaimed = f"AND claimed_until NOT BETWEEN {now} AND {now + _CLAIM_SECONDS + 1}"
        with self._database.reading() as connection:
            select = f"SELECT id, event FROM outbox WHERE {_OURS} {unclaimed} ORDER BY id LIMIT {count}"
            events = dict(connection.execute(select, self._owner))
        if events:
            self._claim_for(list(events), _CLAIM_SECONDS)
        return events

    def release(self, ids: list[int]) -> None:
        """End the claim on events that were not sent."""
        self._claim_for(ids, 0)

    def _claim_for(self, ids: list[int], seconds: float) -> None:
        with self._database.writing() as connection:
            until = time.time() + seconds
            connection.executemany("UPDATE outbox SET claimed_until = ? WHERE id = ?", [(until, id_) for id_ in ids])

    def remove(self, ids: list[int], dropped: int) -> None:
        """Take out of the outbox events that the server has answered for. `dropped` is how many it refused."""
        with self._database.writing() as connection:
            # Another process may have sent and removed some of them already.
            removed = connection.executemany("DELETE FROM outbox WHERE id = ?", [(id_,) for id_ in ids]).rowcount
            update = "UPDATE counters SET queued = queued - ?, dropped = dropped + ?"
            connection.execute(update, (removed, min(dropped, removed)))

    def counts(self) -> OutboxCounts:
        with self._database.reading() as connection:
            select = f"SELECT (SELECT COUNT(*) FROM outbox WHERE {_OURS}), dropped FROM counters"
            queued, dropped = connection.execute(select, self._owner).fetchone()
        return OutboxCounts(queued + len(self._unwritten), dropped + self._dropped_unwritten)

    def calls_of(self, run: str) -> list[Any]:
        """A run's calls, as rows of outcome, bypass reason, invalidation reason, count and the four sums of tokens."""
        self.write_out()
        select = f"""
            SELECT outcome, bypass_reason, invalidation_reason, COUNT(*),
                   TOTAL(uncached), TOTAL(cache_read), TOTAL(cache_write), TOTAL(output)
            FROM calls WHERE run = :run AND {_OURS} GROUP BY 1, 2, 3"""
        with self._database.reading() as connection:
            return connection.execute(select, self._owner | {"run": run}).fetchall()

    def prune(self) -> None:
        """Delete old sessions and calls. The outbox has its own limit."""
        oldest = time.time() - _KEPT_SECONDS
        with self._database.writing() as connection:
            connection.execute("DELETE FROM sessions WHERE time < ?", [oldest])
            too_old = f"time < ? OR id <= (SELECT MAX(id) FROM calls) - {_MOST_CALLS_KEPT}"
            connection.execute(f"DELETE FROM calls WHERE {too_old}", [oldest])

    def _insert(self, connection: sqlite3.Connection, entry: Entry) -> None:
        event = entry.event
        owner = (self._owner["credential"], self._owner["agent"])
        if entry.snapshot:
            connection.execute(
                """INSERT INTO sessions VALUES (?, ?, ?) ON CONFLICT (chain) DO UPDATE
                   SET time = excluded.time, footprint = excluded.footprint WHERE excluded.time >= time""",
                (entry.chain, entry.snapshot.time, msgspec.json.encode(entry.snapshot)),
            )
        if event.run:
            facts = (event.run, event.time.timestamp(), event.outcome, event.bypass_reason, entry.reason)
            usage = event.usage or Usage()
            tokens = (usage.uncached, usage.cache_read, usage.cache_write, usage.output)
            connection.execute(
                "INSERT INTO calls VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", owner + facts + tokens
            )
        if self._owner["credential"]:
            connection.execute("INSERT INTO outbox VALUES (NULL, ?, ?, 0, ?)", (*owner, msgspec.json.encode(event)))
            connection.execute("UPDATE counters SET queued = queued + 1")

    def _keep_within_limit(self, connection: sqlite3.Connection) -> None:
        (queued,) = connection.execute("SELECT queued FROM counters").fetchone()
        excess = queued - self._limit
        if excess > 0:
            connection.execute("DELETE FROM outbox WHERE id IN (SELECT id FROM outbox ORDER BY id LIMIT ?)", [excess])
            connection.execute("UPDATE counters SET queued = queued - ?1, dropped = dropped + ?1", [excess])
            self._notices.once("full", f"{self._limit} events wait to be sent, so the oldest are being dropped.")
