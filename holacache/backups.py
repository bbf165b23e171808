"""One file that holds an embedded installation: a consistent copy of its database, and its keys."""

import shutil
import sqlite3
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from holacache import home
from holacache.audit.keyring import FILE_NAME as SIGNING_KEYS
from holacache.errors import SetupError
from holacache.sqlite import LOCK_TIMEOUT_SECONDS

_KEY_FILES = (home.SECRET_KEY, SIGNING_KEYS)
_DATABASE_FILES = (home.DATABASE, f"{home.DATABASE}-wal", f"{home.DATABASE}-shm")
_INSTALLATION_FILES = (*_DATABASE_FILES, *_KEY_FILES)


def write_backup(target: Path) -> None:
    """Write the zip. It gets its name only once it is complete."""
    database = home.existing_database()
    if target.exists():
        raise SetupError(f"{target} exists. Name a new file.")
    folder = home.prepared()
    with (
        tempfile.TemporaryDirectory(dir=target.parent) as scratch,
        closing(sqlite3.connect(database, timeout=LOCK_TIMEOUT_SECONDS)) as source,
    ):
        copy = Path(scratch, home.DATABASE)
        # One read transaction, which holds up no writer.
        source.execute("VACUUM INTO ?", [str(copy)])
        draft = Path(scratch, "draft")
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=zlib.Z_BEST_SPEED) as archive:
            archive.write(copy, home.DATABASE)
            for name in _KEY_FILES:
                if (folder / name).exists():
                    archive.write(folder / name, name)
        draft.rename(target)


def restore_backup(source: Path) -> Path | None:
    """Put a backup in the home. Returns the folder that keeps the installation it replaced, if there was one."""
    folder = home.prepared()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        restored = Path(scratch)
        _unpack(source, restored)
        _keep_key_rotations(folder, restored)
        replaced = _move_installation_aside(folder)
        if replaced is None:
            # Files that are left over from no database go when the scratch folder does.
            _move_files(_INSTALLATION_FILES, folder, restored, prefix="unused-")
        _move_files([*_KEY_FILES, home.DATABASE], restored, folder)
    return replaced


def _move_installation_aside(folder: Path) -> Path | None:
    """Move the database and keys to a new subfolder, and return that. None if there is no database."""
    database = folder / home.DATABASE
    if not database.exists():
        return None
    refuse_if_open(database)
    aside = Path(tempfile.mkdtemp(prefix=time.strftime("replaced-%Y%m%d-%H%M%S-"), dir=folder))
    _move_files(_INSTALLATION_FILES, folder, aside)
    return aside


def _move_files(names: Iterable[str], source: Path, target: Path, prefix: str = "") -> None:
    for name in names:
        if (source / name).exists():
            (source / name).rename(target / f"{prefix}{name}")


def _unpack(source: Path, folder: Path) -> None:
    """Extract a backup's files, and check that its database is one of holacache's."""
    try:
        with zipfile.ZipFile(source) as archive:
            key_files = [name for name in _KEY_FILES if name in archive.namelist()]
            for name in (home.DATABASE, *key_files):
                with archive.open(name) as packed, (folder / name).open("wb") as file:
                    shutil.copyfileobj(packed, file)
        with closing(sqlite3.connect(folder / home.DATABASE)) as database:
            database.execute("SELECT 1 FROM tenants_tenant")
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, sqlite3.DatabaseError):
        raise SetupError(f"{source} is damaged, or is not from `holacache backup`. Nothing was changed.") from None


def _keep_key_rotations(folder: Path, restored: Path) -> None:
    """Keep the home's signing keys if they were rotated after the backup was taken.

    A key that was retired since the backup may have leaked, and later exports must still verify.
    """
    current_keys = folder / SIGNING_KEYS
    if not current_keys.exists():
        return
    is_same_installation = _secret_key_in(folder) == _secret_key_in(restored)
    if not is_same_installation:
        return
    restored_keys = restored / SIGNING_KEYS
    if not restored_keys.exists() or _count_rotations(current_keys) > _count_rotations(restored_keys):
        shutil.copyfile(current_keys, restored_keys)


def _secret_key_in(folder: Path) -> str | None:
    path = folder / home.SECRET_KEY
    if not path.exists():
        return None
    return path.read_text()


def _count_rotations(signing_keys: Path) -> int:
    # Each rotation adds a comma and a retired key to the file.
    return signing_keys.read_text().count(",")


def refuse_if_open(database: Path) -> None:
    """Raise SetupError if another process has the database open."""
    try:
        with closing(sqlite3.connect(database, timeout=1)) as connection:
            connection.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
    except sqlite3.DatabaseError as error:
        # Any other error is a damaged database, which is what a restore is for.
        if error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise SetupError("The database is in use. Stop `holacache serve` first.") from None
