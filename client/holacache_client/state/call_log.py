"""The call log: a snapshot of each session's last call, each run's counts, and the outbox of events to send."""

import sqlite3
import time
import uuid
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from holacache_client.notices import Notices
from holacache_client.rules.events import Event, InvalidationReason
from holacache_client.rules.labels import ID_LENGTH, as_label
from holacache_client.rules.usage import Usage
from holacache_client.state import spool
from holacache_client.state.database import Database, Unavailable
from holacache_client.state.snapshots import CallSnapshot

# Choices that bound the size of the file, and of what is kept in memory.
DEFAULT_OUTBOX_LIMIT = 50_000
_KEPT_SECONDS = 30 * 86400
_MOST_CALLS_KEPT = 200_000
_MOST_SESSIONS_IN_MEMORY = 2000
_MOST_REPLY_IDS = 200
# A choice: the most calls that one transaction moves or deletes, which bounds what it adds to the write-ahead log.
_ROWS_AT_ONCE = 500
# A choice: a spooled file that is still not whole after this long never will be.
_SPOOLING_SECONDS = 60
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
    reason: InvalidationReason | None = None
    # A hash that names the call's session, and what to remember there for its next call.
    chain: str = ""
    snapshot: CallSnapshot | None = None


class _Rows(msgspec.Struct):
    """What a call adds to each table."""

    session: tuple[Any, ...] | None = None
    call: tuple[Any, ...] | None = None
    outbox: tuple[Any, ...] | None = None


class Outbox(NamedTuple):
    """Events that wait to be sent, and those that were dropped because it was full or the server refused them."""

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
        self._credential = credential
        self._agent = agent
        # The parameters of `_OURS`.
        self._owner = {"credential": credential, "agent": agent}
        # While the file is busy, calls wait in the spool or, if that cannot be written, in memory.
        self._spool = spool.Spool(database)
        self._unwritten: deque[_Rows] = deque()
        self._calls_since_write = 0
        self._dropped_unwritten = 0
        self._snapshots: dict[str, CallSnapshot] = {}
        self._reply_ids: deque[str] = deque(maxlen=_MOST_REPLY_IDS)

    def event_id_for(self, reply_id: object) -> str:
        """The reply's own id, so that another report of the same call merges with this one.

        It is a random one if the reply has none, or if a recent call had the same, as behind some gateways.
        """
        if not isinstance(reply_id, str):
            return uuid.uuid4().hex
        is_repeat = reply_id in self._reply_ids
        self._reply_ids.append(reply_id)
        if is_repeat:
            return uuid.uuid4().hex
        return as_label(reply_id, ID_LENGTH) or uuid.uuid4().hex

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
        """Log a call. It is on disk when this returns, because the process may end with no chance to clean up."""
        if entry.snapshot:
            if len(self._snapshots) >= _MOST_SESSIONS_IN_MEMORY:
                self._snapshots = {}
            self._snapshots[entry.chain] = entry.snapshot
        rows = self._rows_of(entry)
        try:
            with self._database.writing(patient=False) as connection:
                _insert(connection, rows)
                self._keep_within_limit(connection)
        except Unavailable:
            self._keep_for_later(rows)
        else:
            self._calls_since_write = 0

    def note_renewal(self, chain: str, call_time: float, renewed_at: float) -> None:
        """The entry of the session's call at `call_time` was renewed, so its TTL now runs from `renewed_at`."""
        snapshot = self.previous(chain)
        if snapshot is None or snapshot.time != call_time:
            return
        snapshot.renewed_at = renewed_at
        with suppress(Unavailable), self._database.writing(patient=False) as connection:
            _insert(connection, _Rows(session=(chain, snapshot.time, msgspec.json.encode(snapshot))))

    def _keep_for_later(self, rows: _Rows) -> None:
        self._calls_since_write += 1
        if self._calls_since_write > self._limit:
            self._dropped_unwritten += 1
            self._notices.once("busy", f"{self._limit} calls wait for the state file, so newer ones are being dropped.")
        elif not self._spool.add(self._credential, msgspec.msgpack.encode(rows)):
            self._unwritten.append(rows)

    def write_out(self) -> None:
        """Move the calls that wait into the file: this process's from memory, and any process's from the spool."""
        self._write_from_memory()
        spooled = self._spool.files()
        for start in range(0, len(spooled), _ROWS_AT_ONCE):
            self._write_from_spool(spooled[start : start + _ROWS_AT_ONCE])
        self._calls_since_write = 0

    def _write_from_memory(self) -> None:
        if not (self._unwritten or self._dropped_unwritten):
            return
        taken: list[_Rows] = []
        dropped = 0
        try:
            with self._database.writing() as connection:
                while self._unwritten:
                    taken.append(self._unwritten.popleft())
                    _insert(connection, taken[-1])
                dropped, self._dropped_unwritten = self._dropped_unwritten, 0
                connection.execute("UPDATE counters SET dropped = dropped + ?", [dropped])
                self._keep_within_limit(connection)
        except Unavailable:
            self._unwritten.extendleft(reversed(taken))
            self._dropped_unwritten += dropped
            raise

    def _write_from_spool(self, paths: list[Path]) -> None:
        """A file is removed only after the commit. Until then its name is in `unspooled`, so none is written twice."""
        with self._database.writing() as connection:
            # Not a migration, which would shut out older clients that share the file.
            connection.execute("CREATE TABLE IF NOT EXISTS unspooled (name TEXT PRIMARY KEY) WITHOUT ROWID")
            written = {name for (name,) in connection.execute("SELECT name FROM unspooled")}
            removed = written - {path.name for path in self._spool.files()}
            connection.executemany("DELETE FROM unspooled WHERE name = ?", [(name,) for name in removed])
            for path in paths:
                if path.name not in written and _insert_spooled(connection, path):
                    connection.execute("INSERT INTO unspooled VALUES (?)", [path.name])
                    written.add(path.name)
            self._keep_within_limit(connection)
        for path in paths:
            if path.name in written:
                spool.remove(path)

    def forget_unwritten(self) -> None:
        """Drop what waits in memory. A child process does this, because that is the parent's to write."""
        self._unwritten.clear()
        self._dropped_unwritten = 0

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

    def counts(self) -> Outbox:
        # Counted first, so that a call that moves into the file meanwhile is not missed.
        unwritten = len(self._unwritten) + len(self._spool.files(self._credential))
        with self._database.reading() as connection:
            select = f"SELECT (SELECT COUNT(*) FROM outbox WHERE {_OURS}), dropped FROM counters"
            queued, dropped = connection.execute(select, self._owner).fetchone()
        return Outbox(queued + unwritten, dropped + self._dropped_unwritten)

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
        self._delete("sessions", "chain", f"time < {oldest}")
        self._delete("calls", "id", f"time < {oldest} OR id <= (SELECT MAX(id) FROM calls) - {_MOST_CALLS_KEPT}")

    def _delete(self, table: str, key: str, condition: str) -> None:
        some_keys = f"SELECT {key} FROM {table} WHERE {condition} LIMIT {_ROWS_AT_ONCE}"
        deleted = _ROWS_AT_ONCE
        while deleted == _ROWS_AT_ONCE:
            with self._database.writing() as connection:
                deleted = connection.execute(f"DELETE FROM {table} WHERE {key} IN ({some_keys})").rowcount

    def _rows_of(self, entry: Entry) -> _Rows:
        event = entry.event
        owner = (self._credential, self._agent)
        rows = _Rows()
        if entry.snapshot:
            rows.session = (entry.chain, entry.snapshot.time, msgspec.json.encode(entry.snapshot))
        # A renewal is no call of the run. The server adds its cost.
        if event.run and not event.purpose:
            facts = (event.run, event.time.timestamp(), event.outcome, event.bypass_reason, entry.reason)
            usage = event.usage or Usage()
            tokens = (usage.uncached, usage.cache_read, usage.cache_write, usage.output)
            rows.call = owner + facts + tokens
        if self._credential:
            rows.outbox = (*owner, msgspec.json.encode(event))
        return rows

    def _keep_within_limit(self, connection: sqlite3.Connection) -> None:
        (queued,) = connection.execute("SELECT queued FROM counters").fetchone()
        excess = queued - self._limit
        if excess > 0:
            connection.execute("DELETE FROM outbox WHERE id IN (SELECT id FROM outbox ORDER BY id LIMIT ?)", [excess])
            connection.execute("UPDATE counters SET queued = queued - ?1, dropped = dropped + ?1", [excess])
            self._notices.once("full", f"{self._limit} events wait to be sent, so the oldest are being dropped.")


def _insert(connection: sqlite3.Connection, rows: _Rows) -> None:
    if rows.session:
        connection.execute(
            """INSERT INTO sessions VALUES (?, ?, ?) ON CONFLICT (chain) DO UPDATE
               SET time = excluded.time, footprint = excluded.footprint WHERE excluded.time >= time""",
            rows.session,
        )
    if rows.call:
        connection.execute("INSERT INTO calls VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows.call)
    if rows.outbox:
        connection.execute("INSERT INTO outbox VALUES (NULL, ?, ?, 0, ?)", rows.outbox)
        connection.execute("UPDATE counters SET queued = queued + 1")


def _insert_spooled(connection: sqlite3.Connection, path: Path) -> bool:
    """Insert a spooled call, or count a damaged one as dropped. False if the file is gone, or still being written."""
    try:
        rows = msgspec.msgpack.decode(path.read_bytes(), type=_Rows)
    except FileNotFoundError:
        return False
    except (msgspec.DecodeError, OSError):
        if spool.age_seconds(path) < _SPOOLING_SECONDS:
            return False
        connection.execute("UPDATE counters SET dropped = dropped + 1")
    else:
        _insert(connection, rows)
    return True
