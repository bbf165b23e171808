"""Gathers the calls in a set of files, and notes what could not be read."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

from holacache_client.rules.errors import FieldError
from holacache_client.rules.events import Event, EventReader
from holacache_client.rules.merging import Merged, merge

# A line's number, and an event's fields or else what is wrong, in words that hold nothing of the line.
Entry = tuple[int, dict[str, Any] | str]


class Source(Protocol):
    def read(self, is_growing: bool) -> Iterator[Entry]:
        """What is new since the last time. A file that is growing may end in the middle of a line."""


class ImportedCalls:
    def __init__(self, open_source: Callable[[Path], Source], suffixes: tuple[str, ...] = (".jsonl",)) -> None:
        self.skipped: list[str] = []
        self._open_source, self._suffixes = open_source, suffixes
        self._sources: dict[Path, tuple[Source, tuple[int, ...]]] = {}
        self._calls: dict[str, Merged] = {}

    def find_files(self, roots: Iterable[Path]) -> list[Path]:
        files = []
        for root in roots:
            if not os.path.isdir(root):  # noqa: PTH112 (Path's own raises where a parent cannot be read)
                files += [root] if os.path.lexists(root) else []
                continue
            for folder, _, names in os.walk(root, onerror=self._unreadable):
                # macOS leaves a ._ file beside each one that it copies.
                wanted = (name for name in names if name.lower().endswith(self._suffixes) and name[:2] != "._")
                files += [Path(folder, name) for name in wanted]
        return sorted(files)

    def read_file(self, path: Path, is_growing: bool = False) -> None:
        """Reads nothing of a file that has not changed since the last time."""
        bad_lines: dict[str, list[int]] = {}
        reader = EventReader(datetime.now(UTC))
        try:
            status = path.stat()
            state = (status.st_ino, status.st_size, status.st_mtime_ns)
            source, before = self._sources.get(path, (None, state))
            if source and before == state:
                return
            if source is None or before[0] != state[0] or before[1] >= state[1]:
                source = self._open_source(path)
            for number, fields in source.read(is_growing):
                if cause := fields if isinstance(fields, str) else self._take(reader, fields):
                    bad_lines.setdefault(cause, []).append(number)
            self._sources[path] = (source, state)
        except OSError as error:
            self._unreadable(error, path)
        for cause, (first, *others) in bad_lines.items():
            self.skipped.append(f"{path}, line {first}{f' and {len(others):,} more' if others else ''}: {cause}")

    def events(self) -> list[Event]:
        """One for each call, oldest first."""
        return sorted((merged.event for merged in self._calls.values()), key=lambda event: (event.time, event.id))

    def forget_events(self) -> None:
        """Once they are sent. The server merges whatever a later line adds."""
        self._calls.clear()

    def _take(self, reader: EventReader, fields: dict[str, Any]) -> str | None:
        try:
            report = Merged(reader.read(json.dumps(fields | {"source": fields.get("source") or "import"}).encode()), {})
        except FieldError as field_error:
            return f"{field_error.field or 'its metadata'} {field_error.detail}"
        earlier = self._calls.get(report.event.id)
        self._calls[report.event.id] = merge(earlier, report) if earlier else report
        return None

    def _unreadable(self, error: OSError, path: Path | None = None) -> None:
        self.skipped.append(f"{path or error.filename}: cannot be read ({error.strerror})")
