"""Checks an export one line at a time."""

import codecs
import hashlib
import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any, BinaryIO

import msgspec
import rfc8785

from holacache.audit.checkpoints import Checkpoint

# The largest entry holds two policy documents of 256 KiB.
_LONGEST_LINE_MIB = 8
LONGEST_LINE = _LONGEST_LINE_MIB * 1024 * 1024


class VerificationError(Exception):
    """What is wrong, in a sentence that names the first bad entry."""


class Chain:
    """Follows a ledger's entries in order, and checks that each holds the hash of the one before."""

    def __init__(self) -> None:
        self.seq = 0
        self.hash: str | None = None
        self.tenant: object = None
        # True if the last entry does not link to the one before. Only the next link shows which was changed.
        self._is_unlinked = False

    def add(self, entry: dict[str, Any], canonical: bytes) -> None:
        """Take the next entry, along with its canonical JSON."""
        if self._is_unlinked:
            self.end(entry.get("prev"))
        seq = entry.get("seq")
        if type(seq) is not int or seq != self.seq + 1:
            found = f"entry {seq}" if type(seq) is int else "a line that is no entry"
            raise VerificationError(f"Entry {self.seq + 1} is missing or out of place: {found} is where it should be.")
        self._is_unlinked = entry.get("prev") != self.hash
        self.seq = seq
        self.hash = hashlib.sha256(canonical).hexdigest()
        self.tenant = entry.get("tenant")

    def end(self, claimed_hash: object) -> None:
        """Raise `VerificationError` if the last entry, or the one before it, was changed.

        `claimed_hash` is the last entry's hash according to what follows it: another entry, or the checkpoint.
        """
        is_bad_first_entry = self._is_unlinked and self.seq == 1
        if claimed_hash != self.hash or is_bad_first_entry:
            raise VerificationError(f"Entry {self.seq} was changed: its hash is not the one that follows it.")
        if self._is_unlinked:
            raise VerificationError(f"Entry {self.seq - 1} was changed: its hash is not the one that follows it.")


def lines_in(file: BinaryIO) -> Iterator[bytes]:
    """A file's lines. One that is too long is cut just past the limit, so that it cannot fill the memory."""
    while line := file.readline(LONGEST_LINE + 1):
        yield line


def verify_export(
    lines: Iterable[bytes], trusted_keys: Collection[str] | None = None, earlier: Checkpoint | None = None
) -> Checkpoint:
    """Returns the checkpoint of a whole export, and raises `VerificationError` for any other.

    If an `earlier` checkpoint is given, the export must hold the very entry that it signed.
    """
    chain = Chain()
    checkpoint = None
    extends_earlier = False
    for number, line in enumerate(lines, 1):
        if number == 1:
            line = line.removeprefix(codecs.BOM_UTF8)
        if not line.strip():
            continue
        if checkpoint:
            raise VerificationError(f"Line {number} was added after the checkpoint.")
        try:
            entry, canonical = _parse_line(line)
        except ValueError as error:
            # A bad link before this line comes first.
            chain.end(chain.hash)
            raise VerificationError(
                f"Line {number}, where entry {chain.seq + 1} or the checkpoint belongs, {error}."
            ) from None
        if entry.get("type") == "checkpoint":
            checkpoint = read_checkpoint(canonical)
            _check_ends_chain(checkpoint, chain)
            continue
        chain.add(entry, canonical)
        if earlier and chain.seq == earlier.seq and chain.hash == earlier.hash:
            extends_earlier = True

    if checkpoint is None:
        chain.end(chain.hash)
        if chain.seq == 0:
            raise VerificationError("The file is empty.")
        raise VerificationError(f"There is no checkpoint after entry {chain.seq}, so the file was cut.")
    if trusted_keys is not None and checkpoint.public_key not in trusted_keys:
        raise VerificationError(
            f"The checkpoint is signed by {checkpoint.public_key}, which is not a key that you trust."
        )
    if earlier and not extends_earlier:
        if earlier.seq > chain.seq:
            raise VerificationError(
                f"Entry {chain.seq + 1} is missing: the earlier checkpoint reaches entry {earlier.seq}."
            )
        raise VerificationError(f"Entry {earlier.seq}, or one before it, is not as the earlier checkpoint signed it.")
    return checkpoint


def read_checkpoint(text: bytes) -> Checkpoint:
    """Parse a checkpoint, and check its signature."""
    try:
        checkpoint = msgspec.json.decode(text, type=Checkpoint)
    except (msgspec.DecodeError, UnicodeError):
        raise VerificationError("The checkpoint is not in a format that this version knows.") from None
    if not checkpoint.is_genuine():
        raise VerificationError("The checkpoint was changed: its signature does not fit.")
    return checkpoint


def _check_ends_chain(checkpoint: Checkpoint, chain: Chain) -> None:
    """Raise `VerificationError` unless the checkpoint signs the chain's last entry."""
    if checkpoint.seq != chain.seq:
        # A bad link comes first.
        chain.end(chain.hash)
        if checkpoint.seq > chain.seq:
            raise VerificationError(f"Entry {chain.seq + 1} is missing: the checkpoint ends at {checkpoint.seq}.")
        raise VerificationError(f"Entry {checkpoint.seq + 1} was added: the checkpoint ends at {checkpoint.seq}.")
    chain.end(checkpoint.hash)
    if checkpoint.tenant != chain.tenant:
        raise VerificationError("The checkpoint is for another tenant.")


def _parse_line(line: bytes) -> tuple[dict[str, Any], bytes]:
    """A line's JSON object, and its canonical form. A ValueError's text ends a sentence about the line."""
    if len(line) > LONGEST_LINE:
        raise ValueError(f"is longer than {_LONGEST_LINE_MIB} MiB")
    try:
        entry = json.loads(line.decode(), object_pairs_hook=_without_repeated_names)
        # JSON that is not an object has no `items`, and so raises AttributeError.
        return dict(entry.items()), rfc8785.dumps(entry)
    except (ValueError, RecursionError, AttributeError):
        raise ValueError("is not a whole JSON object in UTF-8") from None


def _without_repeated_names(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, but refuse a repeated name: it could show a reader one value, and the hash another."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError
    return fields
