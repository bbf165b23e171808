"""Checks a download: a ledger, or a zip or folder that holds one, with the files that its last entry signs."""

import hashlib
import json
import lzma
import zipfile
import zlib
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec

from holacache.audit.checkpoints import Checkpoint
from holacache.audit.verify import VerificationError, lines_in, verify_export

LEDGER = "ledger.jsonl"
# RuntimeError is for a zip with a password, or with a compression that Python lacks.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)

# Either kind of path, which have the same methods.
_Place = Any


class Verified(NamedTuple):
    checkpoint: Checkpoint
    checked_files: list[str]
    # Those that nothing signs, and those that are signed but were not given.
    unchecked_files: list[str]


class _Signed(msgspec.Struct):
    sha256: dict[str, str]


def verify_download(path: Path, trusted_keys: Collection[str] | None, earlier: Checkpoint | None) -> Verified:
    """Raises `VerificationError` unless the ledger is whole, and each file that it signs is as it was."""
    if not is_container(path):
        return _verify_lone_ledger(path, trusted_keys, earlier)
    with opened(path) as folder:
        with (folder / LEDGER).open("rb") as ledger:
            checkpoint, last_entry = _verify_ledger(ledger, trusted_keys, earlier)
        others = sorted(set(_files_in(folder)) - {LEDGER})
        if last_entry.get("action") == "tenant.exported":
            return Verified(checkpoint, [], others)
        digests = _signed_digests(last_entry)
        if others and not digests:
            raise VerificationError(
                "The ledger does not end with a download of the evidence, so it signs no other file."
            )
        unsigned = [name for name in others if name not in digests]
        # A folder may gain files such as .DS_Store, but a zip has no reason to.
        if not digests.keys() <= set(others) or (unsigned and not path.is_dir()):
            raise VerificationError(f"It must hold {LEDGER} and the {len(digests)} files that it signs, and no other.")
        _check_files(folder, digests)
    return Verified(checkpoint, sorted(digests), unsigned)


def _verify_lone_ledger(path: Path, trusted_keys: Collection[str] | None, earlier: Checkpoint | None) -> Verified:
    """If the files that it signs lie beside it, as in an unzipped folder, they are checked too."""
    with path.open("rb") as ledger:
        checkpoint, last_entry = _verify_ledger(ledger, trusted_keys, earlier)
    digests = _signed_digests(last_entry)
    neighbours = {file.name for file in path.parent.iterdir()} if digests else set()
    present = {name: digest for name, digest in digests.items() if name in neighbours}
    _check_files(path.parent, present)
    return Verified(checkpoint, sorted(present), sorted(digests.keys() - present.keys()))


def is_container(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".zip" or (path.is_file() and zipfile.is_zipfile(path))


@contextmanager
def opened(path: Path) -> Iterator[_Place]:
    """The folder that holds the ledger, on disk or in a zip."""
    if path.is_dir():
        yield _folder_with_ledger(path)
        return
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            if len(set(names)) < len(names):
                raise VerificationError("The zip holds two files of one name.")
            yield _folder_with_ledger(zipfile.Path(archive))
    except _ZIP_ERRORS:
        raise VerificationError("The zip is damaged, or has a password.") from None


def _folder_with_ledger(top: _Place) -> _Place:
    """Zipping or unzipping often adds one level of folder."""
    inside = list(top.iterdir())
    if len(inside) == 1 and inside[0].is_dir():
        top = inside[0]
    if not (top / LEDGER).is_file():
        raise VerificationError(f"It holds no {LEDGER}.")
    return top


def _files_in(folder: _Place) -> Iterator[str]:
    """The names at the top of the folder. That of a subfolder ends in a slash."""
    for each in folder.iterdir():
        yield f"{each.name}/" if each.is_dir() else each.name


def _verify_ledger(
    ledger: BinaryIO, trusted_keys: Collection[str] | None, earlier: Checkpoint | None
) -> tuple[Checkpoint, dict[str, Any]]:
    """The checkpoint and the last entry. It reads the ledger once, so that it can be a pipe."""
    last_lines: deque[bytes] = deque(maxlen=2)

    def lines() -> Iterator[bytes]:
        for line in lines_in(ledger):
            if line.strip():
                last_lines.append(line)
            yield line

    checkpoint = verify_export(lines(), trusted_keys, earlier)
    return checkpoint, json.loads(last_lines[0])


def _signed_digests(last_entry: dict[str, Any]) -> dict[str, str]:
    """The SHA-256 of each file of the evidence, by its name."""
    if last_entry.get("action") != "evidence.exported":
        return {}
    try:
        return msgspec.convert(last_entry.get("after"), _Signed).sha256
    except msgspec.ValidationError:
        raise VerificationError("The ledger's last entry does not list the files of the evidence.") from None


def _check_files(folder: _Place, digests: dict[str, str]) -> None:
    for name, signed_digest in digests.items():
        with (folder / name).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != signed_digest:
                raise VerificationError(f"{json.dumps(name)} is not the file that was signed.")
