"""Where `--watch` keeps its place between runs."""

import hashlib
import json
import sqlite3
import sys
from pathlib import Path

from holacache_client.importers.store import Store
from holacache_client.state.database import state_folder

# Raise it when what is stored changes. A watch then starts again, and the server counts no call twice.
_FORMAT = 1
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def open_checkpoint(credential: str, kind: str, roots: list[Path]) -> Store:
    """The store of one watch. Where it cannot be kept, the watch runs on a temporary one, and says so."""
    folder = state_folder(None)
    if folder is None:
        return _temporary("this user has no home folder")
    facts = [_FORMAT, credential, kind, [str(root.absolute()) for root in roots]]
    path = folder / f"watch-{hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]}.sqlite3"
    try:
        return _open_or_renew(path)
    except OSError as error:
        return _temporary(f"{folder} cannot be written ({error.strerror}). Set HOLACACHE_STATE_DIR")
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            return _temporary("another one is watching the same logs")
        return _temporary(f"{path} cannot be used ({error})")


def _open_or_renew(path: Path) -> Store:
    try:
        return _open(path)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode not in _DAMAGE_CODES:
            raise
    print(f"{path} was damaged, so the logs are read from their start.", file=sys.stderr)
    path.unlink()
    return _open(path)


def _open(path: Path) -> Store:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # It holds the paths of the logs, which name the user's projects.
    path.touch(mode=0o600)
    store = Store(path)
    (verdict,) = store.connection.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        store.close()
        damage = sqlite3.DatabaseError(verdict)
        damage.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
        raise damage
    return store


def _temporary(cause: str) -> Store:
    print(f"This watch will not remember where it stops: {cause}.", file=sys.stderr)
    return Store()
