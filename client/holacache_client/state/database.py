"""The state file: owner-only, shared by processes, and never a reason for a call to fail or wait."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from holacache_client.notices import Notices

FILE_NAME = "prompt-cache.sqlite3"
# Choices: how long a model call waits for a lock, how long other work waits, and how long the first opening is tried.
_BUSY_SECONDS = 0.01
_PATIENT_SECONDS = 1
_FIRST_OPEN_SECONDS = 0.5
# Choices: the size at which a background thread empties the write-ahead log, how often it looks, and how long it waits
# for a lock. At the larger size, whoever wants to write does it, and model calls add no more to the log.
_LARGE_LOG_BYTES = 4_000_000
_LOG_CHECK_SECONDS = 0.25
_LOG_LOCK_SECONDS = 0.1
_FULL_LOG_BYTES = 16_000_000

# The low byte of one of SQLite's extended result codes is its primary code.
_PRIMARY_CODE_MASK = 0xFF
_TRANSIENT = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_UNWRITABLE = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)

# One list of statements for each version. Add to it, and never edit a released entry.
_MIGRATIONS = [
    [
        # A credential is a hash of a server's URL and a key; a destination, of that URL and a workspace's id.
        """CREATE TABLE leases (credential TEXT PRIMARY KEY, destination TEXT NOT NULL, epoch TEXT NOT NULL,
           revision INTEGER NOT NULL, etag TEXT NOT NULL, confirmed REAL NOT NULL)""",
        "CREATE TABLE bundles (credential TEXT PRIMARY KEY, body BLOB NOT NULL)",
        "CREATE TABLE sessions (chain TEXT PRIMARY KEY, time REAL NOT NULL, footprint BLOB NOT NULL) WITHOUT ROWID",
        """CREATE TABLE calls (id INTEGER PRIMARY KEY, credential TEXT NOT NULL, agent TEXT, run TEXT NOT NULL,
           time REAL NOT NULL, outcome TEXT NOT NULL, bypass_reason TEXT, invalidation_reason TEXT,
           uncached INTEGER, cache_read INTEGER, cache_write INTEGER, output INTEGER)""",
        "CREATE INDEX calls_run ON calls (run)",
        """CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, credential TEXT NOT NULL, agent TEXT,
           claimed_until REAL NOT NULL DEFAULT 0, event BLOB NOT NULL)""",
        "CREATE TABLE counters (queued INTEGER NOT NULL, dropped INTEGER NOT NULL)",
        "INSERT INTO counters VALUES (0, 0)",
    ]
]


class Unavailable(Exception):
    """The state cannot be used just now. Try again later."""


class Database:
    """One connection, which threads take turns to use. Where the file cannot be used, state is in memory."""

    def __init__(self, folder: Path | None, notices: Notices) -> None:
        self.path: Path | None = None
        if folder:
            self.path = folder / FILE_NAME
        self._notices = notices
        self._lock = threading.Lock()
        self._checkpoint_lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        # Of the file that was last opened.
        self._inode: int | None = None
        # Processes that start together all try to create the tables, so opening may take several tries.
        deadline = time.monotonic() + _FIRST_OPEN_SECONDS
        while self._connection is None and time.monotonic() < deadline:
            with suppress(Unavailable), self.reading():
                pass

    @contextmanager
    def reading(self, patient: bool = True) -> Iterator[sqlite3.Connection]:
        """Lend the connection, and turn any error of the file into `Unavailable`.

        A model call passes `patient=False`, to wait only briefly. So does a finaliser, whose thread may hold the lock.
        """
        timeout = _PATIENT_SECONDS if patient else _BUSY_SECONDS
        if not self._lock.acquire(timeout=timeout):
            raise Unavailable
        try:
            if self._connection is None:
                self._connection = self._open()
            yield self._connection
        except (sqlite3.Error, OSError) as error:
            self._recover(error)
            raise Unavailable from None
        finally:
            self._lock.release()

    @contextmanager
    def writing(self, patient: bool = True) -> Iterator[sqlite3.Connection]:
        """Like `reading`, within a transaction."""
        if self._log_bytes() > _FULL_LOG_BYTES:
            self._empty_log(_BUSY_SECONDS)
            if not patient and self._log_bytes() > _FULL_LOG_BYTES:
                raise Unavailable
        with self.reading(patient) as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def checkpoint(self) -> None:
        """Copy the write-ahead log into the file. That waits for the disk, so no commit does it."""
        self._checkpoint("PASSIVE", lock_seconds=0)

    def keep_log_small(self, deadline: float) -> float:
        """A background job, which returns the pause until its next run.

        SQLite starts the log afresh only when all of it has been copied, which never happens while others keep writing.
        """
        if self._log_bytes() > _LARGE_LOG_BYTES:
            self._empty_log(_LOG_LOCK_SECONDS)
        return _LOG_CHECK_SECONDS

    def _empty_log(self, lock_seconds: float) -> None:
        # Most of the copying is done first, since the second step shuts out writers.
        self.checkpoint()
        self._checkpoint("TRUNCATE", lock_seconds)

    def _checkpoint(self, mode: str, lock_seconds: float) -> None:
        """On a connection of its own, so that other threads go on. It does nothing if another is under way."""
        path = self.path
        if path is None or not self._checkpoint_lock.acquire(blocking=False):
            return
        address = f"{path.absolute().as_uri()}?mode=rw"
        try:
            with (
                suppress(sqlite3.Error),
                closing(sqlite3.connect(address, timeout=lock_seconds, uri=True)) as connection,
            ):
                connection.execute(f"PRAGMA wal_checkpoint({mode})")
        finally:
            self._checkpoint_lock.release()

    def _log_bytes(self) -> int:
        if self.path:
            with suppress(OSError):
                return Path(f"{self.path}-wal").stat().st_size
        return 0

    def release_file(self) -> None:
        """Close the file. The next use opens it again."""
        with self._lock:
            self._close_file()

    def before_fork(self) -> None:
        """Close the file until `after_fork`, because SQLite's locks go wrong in a child that inherits a connection."""
        self._checkpoint_lock.acquire()
        self._lock.acquire()
        self._close_file()

    def after_fork(self) -> None:
        self._lock.release()
        self._checkpoint_lock.release()

    def _close_file(self) -> None:
        if self._connection and self.path:
            with suppress(sqlite3.Error):
                self._connection.close()
            self._connection = None

    def _open(self) -> sqlite3.Connection:
        if self.path:
            self._inode = _ensure_private_file(self.path)
        connection = sqlite3.connect(
            self.path or ":memory:", timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            # Safe against a killed process. A power cut may lose the last events, and never the file.
            connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA wal_autocheckpoint=0")
            if _version(connection) != len(_MIGRATIONS):
                _migrate(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _recover(self, error: Exception) -> None:
        """Make the next use work: with a new file if this one is damaged, or in memory if it cannot be written."""
        code = getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE_MASK
        if self.path is None or code in _TRANSIENT:
            return
        self._close_file()
        if code in _UNWRITABLE or isinstance(error, OSError):
            self._fall_back_to_memory(getattr(error, "strerror", None) or str(error))
            return
        try:
            # Any other error means damage, or tables that are not ours.
            self._set_aside(self.path)
        except OSError as cause:
            self._fall_back_to_memory(str(cause))

    def _fall_back_to_memory(self, cause: str) -> None:
        fix = "Set HOLACACHE_STATE_DIR to a folder that can be written."
        self._notices.once("state", f"{self.path} cannot be used ({cause}), so state is in memory only. {fix}")
        self.path = None

    def _set_aside(self, path: Path) -> None:
        """Rename a corrupt file, unless another process has replaced it already."""
        with suppress(FileNotFoundError):
            if path.stat().st_ino != self._inode:
                return
            kept = f"{path}.corrupt-{datetime.now(UTC):%Y%m%dT%H%M%S%f}"
            for companion in ("-wal", "-shm"):
                with suppress(FileNotFoundError):
                    Path(f"{path}{companion}").rename(f"{kept}{companion}")
            path.rename(kept)
            self._notices.once(kept, f"{path} is corrupt. It is kept as {kept}, and the client starts afresh.")


def _ensure_private_file(path: Path) -> int:
    """See that the file exists, and that only its owner may use it. Returns its inode."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Not opened where it exists: closing a file drops the locks that this process's connections hold on it.
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)
    status = path.stat()
    is_open_to_others = status.st_mode & 0o077
    if is_open_to_others:
        path.chmod(0o600)
    return status.st_ino


def _version(connection: sqlite3.Connection) -> int:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    return int(version)


def _migrate(connection: sqlite3.Connection) -> None:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        version = _version(connection)
        if version > len(_MIGRATIONS):
            raise OSError("a newer holacache wrote it")
        for statements in _MIGRATIONS[version:]:
            for statement in statements:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {len(_MIGRATIONS)}")


def state_folder(given: str | os.PathLike[str] | None) -> Path | None:
    """The folder given, or else HOLACACHE_STATE_DIR, or else the platform's usual one. None if there is none."""
    import platformdirs

    try:
        named = given or os.environ.get("HOLACACHE_STATE_DIR", "").strip()
        return Path(named or platformdirs.user_state_path("holacache")).expanduser().absolute()
    except (RuntimeError, KeyError, OSError):
        # The user has no home.
        return None
