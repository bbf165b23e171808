"""Gathers the calls in a set of files, and notes what could not be read."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from holacache_client.rules.errors import FieldError
from holacache_client.rules.events import Event, EventReader
from holacache_client.rules.merging import Merged, merge

# A line's number, with either an event's fields or a text that says what is wrong. That text never quotes the line.
ParsedLine = tuple[int, dict[str, Any] | str]


class Source(Protocol):
    """A file of calls, in any format."""

    def read(self, is_growing: bool) -> Iterator[ParsedLine]:
        """What is new since the last time. A file that is growing may end in the middle of a line."""


class _FileVersion(NamedTuple):
    """What tells whether a file has changed, and how."""

    inode: int
    size: int
    modified_ns: int

    @classmethod
    def of(cls, path: Path) -> "_FileVersion":
        status = path.stat()
        return cls(status.st_ino, status.st_size, status.st_mtime_ns)

    def has_grown_from(self, earlier: "_FileVersion") -> bool:
        return self.inode == earlier.inode and self.size > earlier.size


class _KnownFile(NamedTuple):
    source: Source
    version_read: _FileVersion


class ImportedCalls:
    """The calls read so far. Reports of the same call are merged into one event."""

    def __init__(self, open_source: Callable[[Path], Source], suffixes: tuple[str, ...] = (".jsonl",)) -> None:
        # A message for each file, or kind of line, that could not be read.
        self.skipped: list[str] = []
        self._open_source = open_source
        self._suffixes = suffixes
        self._known_files: dict[Path, _KnownFile] = {}
        self._calls: dict[str, Merged] = {}

    def find_files(self, roots: Iterable[Path]) -> list[Path]:
        """The roots that are files, and the files with a known suffix under those that are folders."""
        files = []
        for root in roots:
            if os.path.isdir(root):  # noqa: PTH112 (Path's own raises where a parent cannot be read)
                for folder, _, names in os.walk(root, onerror=self._note_unreadable):
                    files += [Path(folder, name) for name in names if self._is_wanted(name)]
            elif os.path.lexists(root):
                files.append(root)
        return sorted(files)

    def read_file(self, path: Path, is_growing: bool = False) -> None:
        """Read the calls that are new in a file. One that has not changed since the last time is not opened."""
        lines_by_problem: dict[str, list[int]] = {}
        try:
            for number, problem in self._take_new_lines(path, is_growing):
                lines_by_problem.setdefault(problem, []).append(number)
        except OSError as error:
            self._note_unreadable(error, path)
        for problem, (first, *others) in lines_by_problem.items():
            lines = f"line {first}"
            if others:
                lines += f" and {len(others):,} more"
            self.skipped.append(f"{path}, {lines}: {problem}")

    def events(self) -> list[Event]:
        """One event for each call, oldest first."""
        return sorted((merged.event for merged in self._calls.values()), key=lambda event: (event.time, event.id))

    def forget_events(self) -> None:
        """Drop the events once they are sent. The server merges whatever a later line adds."""
        self._calls.clear()

    def _is_wanted(self, file_name: str) -> bool:
        # macOS leaves a ._ file beside each one that it copies.
        return file_name.lower().endswith(self._suffixes) and not file_name.startswith("._")

    def _take_new_lines(self, path: Path, is_growing: bool) -> Iterator[tuple[int, str]]:
        """Add the calls in the file's new lines. Yields the number and the problem of each bad line."""
        reader = EventReader(datetime.now(UTC))
        version = _FileVersion.of(path)
        known = self._known_files.get(path)
        if known and version == known.version_read:
            return
        source = self._source_for(path, version)
        for number, parsed in source.read(is_growing):
            if isinstance(parsed, str):
                yield number, parsed
            elif problem := self._take(reader, parsed):
                yield number, problem
        self._known_files[path] = _KnownFile(source, version)

    def _source_for(self, path: Path, version: _FileVersion) -> Source:
        """A file that has only grown is read on from where it was left. Any other is read from its start."""
        known = self._known_files.get(path)
        if known and version.has_grown_from(known.version_read):
            return known.source
        return self._open_source(path)

    def _take(self, reader: EventReader, fields: dict[str, Any]) -> str | None:
        """Add one report of a call. Returns what is wrong with it, if anything is."""
        fields = fields | {"source": fields.get("source") or "import"}
        try:
            event = reader.read(json.dumps(fields).encode())
        except FieldError as field_error:
            return f"{field_error.field or 'its metadata'} {field_error.detail}"
        report = Merged(event, {})
        if earlier := self._calls.get(event.id):
            report = merge(earlier, report)
        self._calls[event.id] = report
        return None

    def _note_unreadable(self, error: OSError, path: Path | None = None) -> None:
        self.skipped.append(f"{path or error.filename}: cannot be read ({error.strerror})")
