"""What an import remembers. It is kept in SQLite, so that memory does not grow with the logs."""

import json
import sqlite3
import weakref
from pathlib import Path
from typing import Any

# A choice: how much of a store stays in memory.
_CACHE_KIB = 256


class Store:
    """With no path it is temporary, and SQLite makes a file only once it outgrows the cache."""

    def __init__(self, path: Path | None = None) -> None:
        # The garbage collector may close it on another thread.
        self.connection = sqlite3.connect(path or "", timeout=0, check_same_thread=False)
        self.close = weakref.finalize(self, self.connection.close)
        self.connection.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        # The lock is held until the store is closed, so a second process fails here and not halfway.
        self.connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        # A file that is emptied gives its space back.
        self.connection.execute("PRAGMA auto_vacuum = FULL")
        self.connection.execute("BEGIN EXCLUSIVE")
        self.commit()

    def commit(self) -> None:
        self.connection.commit()


class StoredDict:
    """A dictionary in a table of a store. Its keys and values are anything that JSON can hold."""

    def __init__(self, store: Store, table: str, default: Any = None) -> None:
        """`default` is the value of a key that was never set."""
        self._store = store
        self._table = table
        self._default = default
        self._execute(f"CREATE TABLE IF NOT EXISTS {table} (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID")

    def __contains__(self, key: object) -> bool:
        return self._stored_text(key) is not None

    def __getitem__(self, key: object) -> Any:
        text = self._stored_text(key)
        if text is None:
            return self._default
        return json.loads(text)

    def __setitem__(self, key: object, value: object) -> None:
        self._execute(f"REPLACE INTO {self._table} VALUES (?, ?)", json.dumps(key), json.dumps(value))

    def setdefault(self, key: object, value: Any) -> Any:
        text = self._stored_text(key)
        if text is not None:
            return json.loads(text)
        self[key] = value
        return value

    def clear(self) -> None:
        self._execute(f"DELETE FROM {self._table}")

    def _stored_text(self, key: object) -> str | None:
        row = self._execute(f"SELECT value FROM {self._table} WHERE key = ?", json.dumps(key)).fetchone()
        return row[0] if row else None

    def _execute(self, statement: str, *values: str) -> sqlite3.Cursor:
        return self._store.connection.execute(statement, values)


class StoredSet:
    def __init__(self, store: Store, table: str) -> None:
        self._members = StoredDict(store, table)

    def __contains__(self, member: object) -> bool:
        return member in self._members

    def add(self, member: object) -> None:
        self._members[member] = True
