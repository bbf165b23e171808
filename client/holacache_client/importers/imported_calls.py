"""Gathers the calls in a set of files, and notes what could not be read."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from holacache_client.importers.bookmarks import Bookmark, Bookmarks, FileVersion, digest_of
from holacache_client.importers.folders import describe_unreadable, find_files
from holacache_client.importers.sources import Format, Problem, Remark, Report, Source
from holacache_client.importers.unsent_calls import UnsentCalls
from holacache_client.rules.attempts import calls_of_reply
from holacache_client.rules.errors import FieldError
from holacache_client.rules.events import Event, EventReader
from holacache_client.rules.merging import state_only_ttl

# A choice: how many growing files keep their readers. Any other that grows is first read up to its bookmark.
_OPEN_SOURCES = 16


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
    """The calls read so far, and how far each file was read. Both are in the format's store, and are saved together."""

    def __init__(self, file_format: Format, labels: Mapping[str, str] | None = None, overrides: bool = True) -> None:
        """Each call gets the `labels`. Without `overrides`, only those that it lacks."""
        self._labels = labels or {}
        self._overrides = overrides
        self.skipped = Skipped()
        self._format = file_format
        self.unsent = UnsentCalls(file_format.store)
        self._bookmarks = Bookmarks(file_format.store)
        # The one that was read longest ago comes first.
        self._open_sources: dict[Path, Source] = {}

    def count_files(self, roots: list[Path]) -> int:
        return sum(1 for _ in find_files(roots, self._format.suffixes, on_skip=lambda message: None))

    def read(
        self, roots: list[Path], is_growing: bool = False, track: Callable[[Iterator[Path]], Iterable[Path]] = iter
    ) -> None:
        """Read what is new in the files under the roots. `track` may show the progress."""
        while True:
            self.skipped = Skipped()
            self._format.must_read_again = False
            left_out: list[str] = []
            for path in track(find_files(roots, self._format.suffixes, left_out.append)):
                self._read_file(path, is_growing)
            if not self._format.must_read_again:
                break
            self._bookmarks.clear()
            self._open_sources.clear()
            self.unsent.clear()
        self.skipped.files += len(left_out)
        self.skipped.messages = left_out + self.skipped.messages
        self._format.store.commit()

    def forget_events(self) -> None:
        """Drop the events once they are sent. The server merges whatever a later line adds."""
        self.unsent.clear()
        self._format.store.commit()

    def _read_file(self, path: Path, is_growing: bool) -> None:
        """Read the calls that are new in a file. One that has not changed since the last time is not opened."""
        numbers_by_problem: dict[Problem, list[int]] = defaultdict(list)
        source = None
        try:
            version = FileVersion.of(path)
            bookmark = self._bookmarks.get(path)
            if bookmark and bookmark.version == version:
                return
            digest = digest_of(path, version.size)
            source, start = self._resume(path, version, bookmark)
            for number, problem in self._take_new_records(path, source, start, is_growing):
                numbers_by_problem[problem].append(number)
            self._bookmarks.put(path, Bookmark(version, digest, source.offset))
            if is_growing:
                self._keep_open(path, source)
        except OSError as error:
            self.skipped.files += 1
            self.skipped.messages.append(describe_unreadable(path, error))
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

    def _resume(self, path: Path, version: FileVersion, bookmark: Bookmark | None) -> tuple[Source, int]:
        """The file's source, and the offset at which its news starts: 0, unless the file has only grown."""
        source = self._open_sources.pop(path, None)
        if bookmark and bookmark.holds_for(path, version):
            return source or self._format.open(path), bookmark.offset
        return self._format.open(path), 0

    def _keep_open(self, path: Path, source: Source) -> None:
        self._open_sources[path] = source
        if len(self._open_sources) > _OPEN_SOURCES:
            del self._open_sources[next(iter(self._open_sources))]

    def _take_new_records(
        self, path: Path, source: Source, start: int, is_growing: bool
    ) -> Iterator[tuple[int, Problem]]:
        """Add the calls in the file's new records. Yields the number and the problem of each bad one."""
        reader = EventReader(datetime.now(UTC))
        for number, parsed in source.read(is_growing):
            if start and source.offset <= start:
                # A new source goes over the old lines too, since they say what the later ones mean.
                continue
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
        self.unsent.add(event, id_of_copy)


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
