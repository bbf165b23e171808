"""Writes a file of settings that every user of the machine reads."""

import os
import tempfile
from pathlib import Path

from holacache_client.cli.errors import CommandError

# Set outright, since a timer's umask could hide the settings from the users whom they govern.
_FILE_MODE = 0o644
_FOLDER_MODE = 0o755


def replace_file(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, whole. After an error the old one is as it was."""
    try:
        # A link stays a link.
        target = Path(os.path.realpath(path.expanduser()))
        if target.exists() and not target.is_file():
            raise CommandError(f"{path} is not a file. Give --write the name of the file to replace.")
        _make_folder(target.parent)
        _write_and_rename(target, text)
    except OSError as error:
        raise CommandError(f"{path} cannot be written ({error.strerror}).") from None


def _make_folder(folder: Path) -> None:
    if not folder.exists():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(_FOLDER_MODE)


def _write_and_rename(target: Path, text: str) -> None:
    # Claude Code loads every .json in its folder of settings, so the draft has another suffix.
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".holacache-", suffix=".tmp")
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(descriptor)
        draft.chmod(_FILE_MODE)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
