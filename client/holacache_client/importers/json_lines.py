"""Reads a file that has a JSON object on each line."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyzstd

from holacache_client.importers.sources import Parsed, Problem

COMPRESSED = ".zst"
LOG_SUFFIXES = (".jsonl", f".jsonl{COMPRESSED}")
UNKNOWN_FORM = Problem("has token counts in a form that this importer does not know")
_COUNT_FIELDS = frozenset({"input_tokens", "prompt_tokens", "inputTokens"})

# What one line holds. Most lines of a log hold nothing of use.
LineReader = Callable[[dict[str, Any]], Iterable[Parsed]]


class JsonLines:
    """One file, read on from where the last reading stopped."""

    unit = "line"

    def __init__(self, path: Path, read_line: LineReader) -> None:
        self._path = path
        self._read_line = read_line
        self.offset = 0
        self._line_number = 1

    def read(self, is_growing: bool) -> Iterator[tuple[int, Parsed]]:
        with _opened(self._path) as file:
            if self.offset:
                file.seek(self.offset)
            for line in _lines_of(file):
                is_whole = line.endswith((b"\n", b"\r"))
                entry = _decoded(line, is_whole)
                if isinstance(entry, Problem) and is_growing and not is_whole:
                    # The line is still being written. The next reading starts with it.
                    return
                self.offset += len(line)
                if isinstance(entry, Problem):
                    yield self._line_number, entry
                elif entry:
                    for parsed in self._read_line(entry):
                        yield self._line_number, parsed
                if is_whole:
                    self._line_number += 1


def has_token_counts(value: object) -> bool:
    """Whether an input count stands anywhere in the value."""
    # A stack, since a line may be nested more deeply than Python recurses.
    pending = [value]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            if any(node.get(name) for name in _COUNT_FIELDS):
                return True
            pending += node.values()
        elif isinstance(node, list):
            pending += node
    return False


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    if path.suffix.lower() != COMPRESSED:
        with path.open("rb") as file:
            yield file
        return
    try:
        with pyzstd.open(path, "rb") as file:
            yield file  # type: ignore[misc]
    except (pyzstd.ZstdError, EOFError):
        raise OSError(0, "it is cut short, or is not Zstandard") from None


def _decoded(line: bytes, is_whole: bool) -> dict[str, Any] | Problem:
    """The line's object, which is empty for a blank line."""
    text = line.decode("utf-8-sig", "replace").strip()
    try:
        # Not msgspec, which refuses the lone surrogates that JavaScript leaves in text that it has cut short.
        entry = json.loads(text or "{}")
    except (ValueError, RecursionError):
        if text.startswith("{") and not is_whole:
            return Problem("cut off")
        return Problem("not JSON in UTF-8")
    if not isinstance(entry, dict):
        return Problem("not a log entry")
    return entry


def _lines_of(file: IO[bytes]) -> Iterator[bytes]:
    """Each line with its ending. Iterating over the file alone would miss a carriage return that stands by itself."""
    for chunk in file:
        yield from chunk.splitlines(keepends=True)
