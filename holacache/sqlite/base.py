"""Django's SQLite backend, with writers that take turns."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.db.backends.sqlite3 import base

from holacache.sqlite import LOCK_TIMEOUT_SECONDS

# A choice: for how long after another connection's commit it counts as writing.
_RECENT_SECONDS = 5


class DatabaseWrapper(base.DatabaseWrapper):
    transaction_mode: str | None
    _data_version: int | None = None
    _other_write_seen_at = float("-inf")

    def _start_transaction_under_autocommit(self) -> None:
        begin: Any = super()._start_transaction_under_autocommit  # type: ignore[misc]
        if self.transaction_mode != "IMMEDIATE":
            begin()
            return
        # SQLite has no queue: a writer that commits and begins again would keep the others out. Only one writer
        # waits at a time, and whoever has just committed must line up behind it.
        with Path(f"{self.settings_dict['NAME']}-queue").open("a") as queue:
            fcntl.flock(queue, fcntl.LOCK_EX)
            begin()

    def has_other_writers(self) -> bool:
        """Whether another connection has committed lately."""
        with self.cursor() as cursor:
            (version,) = cursor.execute("PRAGMA data_version").fetchone()
        if self._data_version not in (None, version):
            self._other_write_seen_at = time.monotonic()
        self._data_version = version
        return time.monotonic() - self._other_write_seen_at < _RECENT_SECONDS

    @contextmanager
    def without_waiting(self) -> Iterator[None]:
        """A write in this block fails at once if another connection is writing."""
        with self.cursor() as cursor:
            cursor.execute("PRAGMA busy_timeout = 0")
            try:
                yield
            finally:
                cursor.execute(f"PRAGMA busy_timeout = {LOCK_TIMEOUT_SECONDS * 1000}")
