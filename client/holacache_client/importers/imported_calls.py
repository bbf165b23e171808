"""Gathers the calls in a set of files, and notes what could not be read."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from holacache_client.importers.json_lines import COMPRESSED
from holacache_client.importers.sources import Format, Problem, Remark, Report, Source
from holacache_client.rules.attempts import calls_of_reply
from holacache_client.rules.errors import FieldError
from holacache_client.rules.events import Event, EventReader
from holacache_client.rules.merging import Merged, merge, state_only_ttl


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


@dataclass
class Skipped:
    """What could not be used."""

    files: int = 0
    records: int = 0
    # One for each file, or each kind of record in a file.
    messages: list[str] = field(default_factory=list)
    # What was left out with no call lost.
    remarks: list[str] = field(default_factory=list)


class ImportedCalls:
    """The calls read so far. Reports of the same call are merged into one event."""

    def __init__(self, file_format: Format, labels: Mapping[str, str] | None = None, overrides: bool = True) -> None:
        """Each call gets the `labels`. Without `overrides`, only those that it lacks."""
        self._labels = labels or {}
        self._overrides = overrides
        self.skipped = Skipped()
        self._format = file_format
        self._known_files: dict[Path, _KnownFile] = {}
        self._calls: dict[str, Merged] = {}
        # The ids that an older importer gave the calls, each with the ids of the calls that it stood for.
        self._ids_by_former_id: dict[str, set[str]] = defaultdict(set)
        self._id_by_request: dict[str, str] = {}

    def read(
        self, roots: list[Path], is_growing: bool = False, track: Callable[[list[Path]], Iterable[Path]] = iter
    ) -> list[Path]:
        """Read what is new in the files under the roots, and return those. `track` may show the progress."""
        while True:
            self.skipped = Skipped()
            self._format.must_read_again = False
            files = sorted(self._find_files(roots))
            for path in track(files):
                self._read_file(path, is_growing)
            if not self._format.must_read_again:
                return files
            self._known_files.clear()
            self.forget_events()

    def events(self) -> list[Event]:
        """One event for each call, oldest first."""
        events = [merged.event for call_id, merged in self._calls.items() if call_id not in self._ids_by_former_id]
        return sorted(events, key=lambda event: (event.time, event.id))

    def further_corrections(self) -> list[Event]:
        """An event holds one former id. These repeat the calls that had others, one for each copy in a fork."""
        repeats = []
        for former_id, call_ids in self._ids_by_former_id.items():
            for call_id in call_ids:
                event = self._calls[call_id].event
                if event.former_id != former_id:
                    repeats.append(replace(event, former_id=former_id))
        return repeats

    def forget_events(self) -> None:
        """Drop the events once they are sent. The server merges whatever a later line adds."""
        self._calls.clear()
        self._ids_by_former_id.clear()
        self._id_by_request.clear()

    def _find_files(self, roots: list[Path]) -> Iterator[Path]:
        """The roots that are files, and the files with a known suffix under those that are folders."""
        for root in roots:
            if os.path.isdir(root):  # noqa: PTH112 (Path's own raises where a parent cannot be read)
                for folder, _, names in os.walk(root, onerror=self._note_unreadable):
                    yield from self._wanted_files(Path(folder), set(names))
            elif os.path.lexists(root):
                yield root

    def _wanted_files(self, folder: Path, names: set[str]) -> Iterator[Path]:
        suffixes = self._format.suffixes
        for name in sorted(names):
            # macOS leaves a ._ file beside each one that it copies.
            if name.startswith("._"):
                continue
            # While Codex compresses a log, both files exist, and only the plain one is whole.
            if name.endswith(COMPRESSED) and name.removesuffix(COMPRESSED) in names:
                continue
            plain_name, _, _ = name.rpartition(".")
            if name.lower().endswith(suffixes):
                yield folder / name
            elif plain_name.lower().endswith(suffixes) and plain_name not in names:
                self._skip_file(f"{folder / name}: not read, since its name does not end in {' or '.join(suffixes)}")

    def _read_file(self, path: Path, is_growing: bool) -> None:
        """Read the calls that are new in a file. One that has not changed since the last time is not opened."""
        numbers_by_problem: dict[Problem, list[int]] = defaultdict(list)
        source = None
        try:
            version = _FileVersion.of(path)
            source = self._source_for(path, version)
            if source is None:
                return
            for number, problem in self._take_new_records(path, source, is_growing):
                numbers_by_problem[problem].append(number)
            self._known_files[path] = _KnownFile(source, version)
        except OSError as error:
            self._note_unreadable(error, path)
        for problem, (first, *others) in numbers_by_problem.items():
            assert source is not None
            place = f"{source.unit} {first}"
            if others:
                place += f" and {len(others):,} more"
            self.skipped.messages.append(f"{path}, {place}: {problem.text}")
            if problem.ends_file:
                self.skipped.files += 1
            else:
                self.skipped.records += 1 + len(others)

    def _source_for(self, path: Path, version: _FileVersion) -> Source | None:
        """None for a file that has not changed. One that has only grown is read on, and any other from its start."""
        known = self._known_files.get(path)
        if known and version == known.version_read:
            return None
        if known and version.has_grown_from(known.version_read):
            return known.source
        return self._format.open(path)

    def _take_new_records(self, path: Path, source: Source, is_growing: bool) -> Iterator[tuple[int, Problem]]:
        """Add the calls in the file's new records. Yields the number and the problem of each bad one."""
        reader = EventReader(datetime.now(UTC))
        for number, parsed in source.read(is_growing):
            if isinstance(parsed, Remark):
                self.skipped.remarks.append(f"{path}: {parsed.text}")
            elif isinstance(parsed, Problem):
                yield number, parsed
            else:
                try:
                    for event in _events_in(parsed, reader):
                        self._add(event, parsed.id_of_copy)
                except FieldError as field_error:
                    yield number, Problem(f"{field_error.field or 'its metadata'} {field_error.detail}")

    def _add(self, event: Event, id_of_copy: str | None) -> None:
        for name, value in self._labels.items():
            if self._overrides or getattr(event, name) is None:
                setattr(event, name, value)
        if event.former_id and event.provider_request_id:
            # Its id is made from its time, which a copy may have lost.
            event.id = self._id_by_request.setdefault(event.provider_request_id, event.id)
        for former_id in (event.former_id, id_of_copy):
            if former_id and former_id != event.id:
                self._ids_by_former_id[former_id].add(event.id)
        report = Merged(event, {})
        if earlier := self._calls.get(event.id):
            report = merge(earlier, report)
        self._calls[event.id] = report

    def _note_unreadable(self, error: OSError, path: Path | None = None) -> None:
        self._skip_file(f"{path or error.filename}: cannot be read ({error.strerror})")

    def _skip_file(self, message: str) -> None:
        self.skipped.files += 1
        self.skipped.messages.append(message)


def _events_in(report: Report, reader: EventReader) -> list[Event]:
    """The call, and any side calls that its usage lists."""
    fields = report.fields | {"source": report.fields.get("source") or "import"}
    event, claude_usage = reader.read_with_usage(json.dumps(fields).encode())
    if event.former_id == event.id:
        event.former_id = None
    if claude_usage is None:
        return [event]
    events = calls_of_reply(event, claude_usage, report.refusals)
    state_only_ttl(events[0])
    return events
