"""Checks a download of the evidence: its ledger, and the other files against that ledger's last entry."""

import hashlib
import json
import zipfile
import zlib
from collections import deque
from collections.abc import Collection
from pathlib import Path
from typing import Any, BinaryIO

from holacache.audit.checkpoints import Checkpoint
from holacache.audit.verify import VerificationError, lines_in, verify_export

_LEDGER = "ledger.jsonl"


def verify_evidence(path: Path, trusted_keys: Collection[str] | None, earlier: Checkpoint | None) -> Checkpoint:
    """The ledger's checkpoint, if every file in the zip is as it was signed. Else raises `VerificationError`."""
    try:
        with zipfile.ZipFile(path) as archive:
            ledger: Any = archive.open(_LEDGER)
            checkpoint = verify_export(lines_in(ledger), trusted_keys, earlier)
            ledger.seek(0)
            _check_files(archive, _signed_digests(ledger))
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError):
        raise VerificationError(f"The zip is damaged, or holds no {_LEDGER}.") from None
    return checkpoint


def _signed_digests(ledger: BinaryIO) -> dict[str, str]:
    """The SHA-256 of each file by its name, from the last entry of a ledger that has been verified."""
    lines = (line for line in lines_in(ledger) if line.strip())
    last_entry_line, _checkpoint_line = deque(lines, maxlen=2)
    last_entry = json.loads(last_entry_line)
    if last_entry.get("action") != "evidence.exported":
        raise VerificationError("The ledger does not end with a download of the evidence, so it signs no other file.")
    digests: dict[str, str] = last_entry["after"]["sha256"]
    return digests


def _check_files(archive: zipfile.ZipFile, digests: dict[str, str]) -> None:
    if sorted(archive.namelist()) != sorted([*digests, _LEDGER]):
        raise VerificationError(
            f"The zip must hold {_LEDGER} and the {len(digests)} files that it signs, and no other."
        )
    for name, signed_digest in digests.items():
        digest = hashlib.file_digest(archive.open(name), "sha256")  # type: ignore[call-overload]
        if digest.hexdigest() != signed_digest:
            raise VerificationError(f"{json.dumps(name)} is not the file that was signed.")
