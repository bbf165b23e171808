"""The calls that have been read and not yet sent. Reports of the same call are merged into one event."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from holacache_client.importers.store import Store, StoredDict
from holacache_client.rules.events import Event
from holacache_client.rules.merging import Merged, merge

_TABLES = """
    CREATE TABLE IF NOT EXISTS calls (id TEXT PRIMARY KEY, time REAL NOT NULL, report BLOB NOT NULL);
    CREATE INDEX IF NOT EXISTS calls_by_time ON calls (time, id);
    -- The ids that an older importer gave the calls, each with the ids of the calls that it stood for.
    CREATE TABLE IF NOT EXISTS former_ids (former_id TEXT, id TEXT, PRIMARY KEY (former_id, id)) WITHOUT ROWID;
"""
_IS_CURRENT = "id NOT IN (SELECT former_id FROM former_ids)"
_decode = msgspec.json.Decoder(Merged).decode


class UnsentCalls:
    def __init__(self, store: Store) -> None:
        store.connection.executescript(_TABLES)
        self._execute = store.connection.execute
        self._id_by_request = StoredDict(store, "id_by_request")

    def __len__(self) -> int:
        return int(self._execute(f"SELECT count(*) FROM calls WHERE {_IS_CURRENT}").fetchone()[0])

    def __iter__(self) -> Iterator[Event]:
        """One event for each call, oldest first."""
        for (report,) in self._execute(f"SELECT report FROM calls WHERE {_IS_CURRENT} ORDER BY time, id"):
            yield _decode(report).event

    def further_corrections(self) -> Iterator[Event]:
        """An event holds one former id. These repeat the calls that had others, one for each copy in a fork."""
        for former_id, report in self._execute("SELECT former_id, report FROM former_ids JOIN calls USING (id)"):
            event = _decode(report).event
            if event.former_id != former_id:
                yield replace(event, former_id=former_id)

    def add(self, event: Event, id_of_copy: str | None) -> None:
        if event.former_id and event.provider_request_id:
            # Its id is made from its time, which a copy may have lost.
            event.id = self._id_by_request.setdefault(event.provider_request_id, event.id)
        for former_id in (event.former_id, id_of_copy):
            if former_id and former_id != event.id:
                self._execute("INSERT OR IGNORE INTO former_ids VALUES (?, ?)", (former_id, event.id))
        report = Merged(event, {})
        if earlier := self._execute("SELECT report FROM calls WHERE id = ?", (event.id,)).fetchone():
            report = merge(_decode(earlier[0]), report)
        row = (event.id, report.event.time.timestamp(), msgspec.json.encode(report))
        self._execute("REPLACE INTO calls VALUES (?, ?, ?)", row)

    def clear(self) -> None:
        self._execute("DELETE FROM calls")
        self._execute("DELETE FROM former_ids")
        self._id_by_request.clear()
