import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from holacache_client.importers.imported_calls import Entry

# From one line to an event's fields, or to None if the line is no call.
LineReader = Callable[[dict[str, Any]], dict[str, Any] | None]


class JsonLines:
    """One file, read on from where the last reading stopped."""

    def __init__(self, path: Path, event_in: LineReader) -> None:
        self._path, self._event_in = path, event_in
        self._offset = self._number = 0

    def read(self, is_growing: bool) -> Iterator[Entry]:
        with self._path.open("rb") as file:
            if self._offset:
                file.seek(self._offset)
            for line in (piece for chunk in file for piece in chunk.splitlines(keepends=True)):
                is_whole = line.endswith((b"\n", b"\r"))
                fields = self._fields_in(line.decode("utf-8-sig", "replace").strip(), is_whole)
                if is_growing and not is_whole and isinstance(fields, str):
                    return
                self._offset += len(line)
                if fields is not None:
                    yield self._number + 1, fields
                self._number += is_whole

    def _fields_in(self, line: str, is_whole: bool) -> dict[str, Any] | str | None:
        if not line:
            return None
        try:
            # Not msgspec, which refuses the lone surrogates that JavaScript leaves in text that it has cut short.
            entry = json.loads(line)
        except (ValueError, RecursionError):
            return "cut off" if line.startswith("{") and not is_whole else "not JSON in UTF-8"
        return self._event_in(entry) if isinstance(entry, dict) else "not a log entry"
