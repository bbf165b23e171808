"""Where calls wait while the state file is busy: a small file for each, which outlives a process that is killed."""

import os
import time
import uuid
from contextlib import suppress
from pathlib import Path

from holacache_client.state.database import FILE_NAME, Database

_PREFIX = f"{FILE_NAME}.waiting"


class Spool:
    """Its files lie beside the state file. A name holds the time, the credential and a random part."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, credential: str, content: bytes) -> bool:
        """Returns whether the content is now on disk."""
        state_file = self._database.path
        if state_file is None:
            return False
        path = state_file.with_name(f"{_PREFIX}_{int(time.time())}_{credential}_{uuid.uuid4().hex}")
        try:
            with open(path, "xb", opener=_open_privately) as file:
                file.write(content)
        except OSError:
            remove(path)
            return False
        return True

    def files(self, credential: str = "*") -> list[Path]:
        """Those of one credential, or of all. The oldest come first."""
        state_file = self._database.path
        if state_file is None:
            return []
        return sorted(state_file.parent.glob(f"{_PREFIX}_[0-9]*_{credential}_*"))


def age_seconds(path: Path) -> float:
    _, written, _, _ = path.name.split("_")
    return time.time() - int(written)


def remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
