"""Reads a file that has a JSON object on each line."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from holacache_client.importers.imported_calls import ParsedLine

# From one line to an event's fields, or to None if the line is no call.
LineReader = Callable[[dict[str, Any]], dict[str, Any] | None]


class JsonLines:
    """One file, read on from where the last reading stopped."""

    def __init__(self, path: Path, event_in: LineReader) -> None:
        self._path = path
        self._event_in = event_in
        self._offset = 0
        self._line_number = 1

    def read(self, is_growing: bool) -> Iterator[ParsedLine]:
        with self._path.open("rb") as file:
            if self._offset:
                file.seek(self._offset)
            for line in _lines_of(file):
                is_whole = line.endswith((b"\n", b"\r"))
                text = line.decode("utf-8-sig", "replace").strip()
                parsed = self._parse(text, is_whole)
                is_problem = isinstance(parsed, str)
                if is_problem and is_growing and not is_whole:
                    # The line is still being written. The next reading starts with it.
                    return
                self._offset += len(line)
                if parsed is not None:
                    yield self._line_number, parsed
                if is_whole:
                    self._line_number += 1

    def _parse(self, line: str, is_whole: bool) -> dict[str, Any] | str | None:
        """An event's fields, or what is wrong with the line, or None if it is not a call."""
        if not line:
            return None
        try:
            # Not msgspec, which refuses the lone surrogates that JavaScript leaves in text that it has cut short.
            entry = json.loads(line)
        except (ValueError, RecursionError):
            if line.startswith("{") and not is_whole:
                return "cut off"
            return "not JSON in UTF-8"
        if not isinstance(entry, dict):
            return "not a log entry"
        return self._event_in(entry)


def _lines_of(file: BinaryIO) -> Iterator[bytes]:
    """Each line with its ending. Iterating over the file alone would miss a carriage return that stands by itself."""
    for chunk in file:
        yield from chunk.splitlines(keepends=True)
