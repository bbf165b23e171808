"""The folder that holds an embedded installation: its database, job queue and secret."""

import fcntl
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import platformdirs

from holacache.errors import SetupError

DEFAULT_URL = "http://127.0.0.1:8000"
# Names of files in the home.
DATABASE = "holacache.sqlite3"
SECRET_KEY = "secret-key"
_URL_FILE = "url"

# The permission bits of everyone but the owner.
GROUP_AND_OTHERS = 0o077
# Makes 64 characters. Django's checks ask for at least 50.
_SECRET_KEY_BYTES = 48


def location() -> Path:
    """Where the home is, whether or not it exists yet."""
    folder = os.environ.get("HOLACACHE_HOME") or platformdirs.user_data_path("holacache")
    return Path(folder).expanduser().absolute()


def existing_database() -> Path:
    """The embedded database's file. Raises SetupError if there is none."""
    database = location() / DATABASE
    if not database.exists():
        raise SetupError(f"There is no database in {location()}. Check HOLACACHE_HOME.")
    return database


@cache
def prepared() -> Path:
    """The home, created if need be, and open to its owner alone."""
    home = location()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Fails now, and not later, if the folder cannot be written to.
        tempfile.TemporaryFile(dir=home).close()
        # A folder that already serves another purpose keeps its mode, and only what goes into it is private.
        os.umask(GROUP_AND_OTHERS)
        is_open_to_others = home.stat().st_mode & GROUP_AND_OTHERS
        if is_open_to_others and not any(home.iterdir()):
            home.chmod(0o700)
    except OSError as error:
        fix = "Set HOLACACHE_HOME to a folder that you own and can write to."
        raise SetupError(f"Cannot write to {home} ({error.strerror}). {fix}") from None
    return home


@contextmanager
def exclusively(job: str) -> Iterator[None]:
    """Wait for any other process that is doing `job` in this home."""
    with (prepared() / f"{job}.lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def secret_key() -> str:
    """The home's secret key, which is made on first use."""
    path = prepared() / SECRET_KEY
    with exclusively("secret-key"):
        if not path.exists() or not path.read_text():
            path.touch(mode=0o600)
            path.write_text(secrets.token_urlsafe(_SECRET_KEY_BYTES))
        return path.read_text().strip()


def remember_url(url: str) -> None:
    """Record where `serve` listens, for the other commands."""
    (prepared() / _URL_FILE).write_text(url)


def server_url() -> str:
    """HOLACACHE_URL, or else where `serve` last listened."""
    if url := os.environ.get("HOLACACHE_URL", "").strip():
        return url.rstrip("/")
    try:
        return (location() / _URL_FILE).read_text()
    except OSError:
        return DEFAULT_URL
