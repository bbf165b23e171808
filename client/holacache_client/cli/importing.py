"""Reads calls from files and sends them. `holacache-agent import` and `holacache import` both run this."""

import gzip
import json
import signal
import sqlite3
import sys
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from holacache_client.cli.checkpoints import open_checkpoint
from holacache_client.cli.errors import CommandError
from holacache_client.cli.server import Server
from holacache_client.cli.wording import counted
from holacache_client.importers import claude_code, codex
from holacache_client.importers.event_files import EventFiles
from holacache_client.importers.imported_calls import ImportedCalls, Skipped
from holacache_client.importers.sources import Format
from holacache_client.importers.store import Store
from holacache_client.rules.event_versions import EVENT_VERSION, FIRST_EVENT_VERSION, as_version
from holacache_client.rules.events import Event
from holacache_client.rules.shipped_capabilities import SHIPPED_CATALOG

# A choice: half of the most events that the server takes in one request.
_BATCH_SIZE = 500
# A choice: how often --watch looks for new calls.
_WATCH_SECONDS = 1
_USUAL_PERIOD = timedelta(days=29)

# Passes items through, and may show the progress. It takes them, a `total` and a `description`.
Track = Callable[..., Iterable[Any]]


class Kind(NamedTuple):
    """What can be imported."""

    name: str
    new_format: Callable[[Store], Format]
    default_folders: Callable[[], list[Path]]
    # Whether the options' labels replace those in the files.
    overrides_labels: bool = True


CLAUDE_CODE = Kind("claude-code", claude_code.Logs, claude_code.default_folders)
CODEX = Kind("codex", partial(codex.Logs, SHIPPED_CATALOG), codex.default_folders)
EVENTS = Kind("events", EventFiles, list, overrides_labels=False)


@dataclass
class _Delivery:
    """What the server did with the events that were sent."""

    accepted: int = 0
    duplicates: int = 0
    # How many were rejected, by cause.
    rejected: Counter[str] = field(default_factory=Counter)


class Importer:
    """Reads the files under a path, and sends their calls. In a dry run it has no server, and prints them."""

    def __init__(
        self, kind: Kind, path: Path | None, labels: Mapping[str, str], server: Server | None, as_json: bool
    ) -> None:
        self._kind = kind
        self._roots = [path.expanduser()] if path else kind.default_folders()
        self._labels = labels
        self._server = server
        self._as_json = as_json
        self.skipped = Skipped()

    def run(self, watch: bool) -> int:
        """Returns the exit status."""
        try:
            if not watch:
                return self._import_once()
            self._watch_until_stopped()
        except sqlite3.OperationalError as error:
            fix = "Free some space in the temporary folder, or for --watch in HOLACACHE_STATE_DIR."
            raise CommandError(f"The calls cannot be kept on disk until they are sent ({error}). {fix}") from None
        return 0

    def progress(self) -> AbstractContextManager[Track]:
        return nullcontext(_untracked)

    def print_totals(self, events: Iterable[Event]) -> None:
        """Only the server's distribution has the prices for this."""

    def point_to_old_calls(self, first_day: date) -> None:
        _say(f"These calls go back to {first_day}. To see them all, choose “All time” on the dashboard.")

    def _start(self, store: Store) -> ImportedCalls:
        return ImportedCalls(self._kind.new_format(store), self._labels, self._kind.overrides_labels)

    def _import_once(self) -> int:
        imported = self._start(Store())
        with self.progress() as track:
            files = imported.count_files(self._roots)
            imported.read(self._roots, track=partial(track, total=files, description="Reading"))
            self.skipped = imported.skipped
            if not files and not self.skipped.messages:
                places = " or ".join(str(root) for root in self._roots)
                raise CommandError(f"There are no .jsonl logs in {places}. Give the file, or the folder that has them.")
            calls = len(imported.unsent)
            delivery = self._deliver(imported, track(imported.unsent, total=calls, description="Sending"))
        self._print_summary(imported, calls, files, delivery)
        _print_rejections(delivery)
        nothing_was_readable = self.skipped.messages and not calls
        return 1 if delivery.rejected or nothing_was_readable else 0

    def _print_summary(self, imported: ImportedCalls, calls: int, files: int, delivery: _Delivery) -> None:
        skipped = imported.skipped
        found = f"{counted(calls, 'call')} in {counted(files, 'file')}"
        if self._server is None:
            _warn("\n".join([f"{found}. Nothing was sent.", *_describe(skipped)]))
            return
        if self._as_json:
            summary = {
                "calls": calls,
                "files": files,
                "accepted": delivery.accepted,
                "duplicates": delivery.duplicates,
                "rejected": delivery.rejected,
                "skipped": skipped.messages,
                "skipped_files": skipped.files,
                "skipped_records": skipped.records,
                "remarks": skipped.remarks,
            }
            _say(json.dumps(summary, indent=2))
            return
        if calls:
            self.print_totals(imported.unsent)
        _say(f"{found}: {delivery.accepted:,} new, {delivery.duplicates:,} already on the server.")
        if calls:
            first_day = next(iter(imported.unsent)).time.astimezone(UTC).date()
            # Pages and advice start at the last 30 days, which may hold none of an old log.
            if first_day < (datetime.now(UTC) - _USUAL_PERIOD).date():
                self.point_to_old_calls(first_day)
        for line in _describe(skipped):
            _say(line)

    def _watch_until_stopped(self) -> None:
        if not any(root.exists() for root in self._roots):
            raise CommandError(f"There is no {self._roots[0]}. Give the folder that has the logs.")
        if self._server is None:
            store = Store()
        else:
            store = open_checkpoint(self._server.credential, self._kind.name, self._roots)
        # SIGTERM then raises KeyboardInterrupt, as Ctrl-C does.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            imported = self._start(store)
            places = " and ".join(str(root) for root in self._roots)
            _warn(f"Watching {places}. Ctrl-C stops.")
            previous_problems: set[str] = set()
            while True:
                problems = self._import_new_calls(imported)
                # A problem that lasts is printed only once.
                for problem in sorted(problems - previous_problems):
                    _warn(problem)
                previous_problems = problems
                time.sleep(_WATCH_SECONDS)
        # What a round that was cut short has read is dropped, and is read again next time.
        store.close()

    def _import_new_calls(self, imported: ImportedCalls) -> set[str]:
        """One round of watching. Returns the problems that it met."""
        imported.read(self._roots, is_growing=True)
        self.skipped = imported.skipped
        problems = {*self.skipped.messages, *self.skipped.remarks}
        if not imported.unsent:
            return problems
        server_away = self._server.away_error if self._server else ()
        try:
            delivery = self._deliver(imported, imported.unsent)
        except server_away as error:
            return problems | {f"{error} The calls are kept for when it is back."}
        imported.forget_events()
        if delivery.accepted or delivery.duplicates:
            self._print_new_calls(delivery)
        _print_rejections(delivery)
        return problems

    def _print_new_calls(self, delivery: _Delivery) -> None:
        if self._as_json:
            _say(msgspec.json.encode({"accepted": delivery.accepted, "duplicates": delivery.duplicates}).decode())
        else:
            _say(f"{time.strftime('%X')} {counted(delivery.accepted, 'new call')}")

    def _deliver(self, imported: ImportedCalls, events: Iterable[Event]) -> _Delivery:
        delivery = _Delivery()
        if self._server is None:
            for batch in _batches(events):
                sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(batch))
                sys.stdout.buffer.flush()
            return delivery
        if not imported.unsent:
            return delivery
        # Asked each time, since a watch may outlast an upgrade or a downgrade of the server.
        event_version = int(self._server.ask("GET", "key").get("event_version", FIRST_EVENT_VERSION))
        for batch in _batches(events):
            _send(self._server, batch, event_version, delivery)
        if event_version > FIRST_EVENT_VERSION:
            for batch in _batches(imported.unsent.further_corrections()):
                # These calls have been counted once already.
                _send(self._server, batch, event_version, _Delivery())
        return delivery


def _untracked(items: Iterable[Any], total: int, description: str) -> Iterable[Any]:
    return items


def _say(text: str) -> None:
    print(text, flush=True)


def _warn(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _describe(skipped: Skipped) -> list[str]:
    if not skipped.messages:
        return skipped.remarks
    heading = f"Skipped {counted(skipped.records, 'record')} and {counted(skipped.files, 'file')}:"
    return [*skipped.remarks, heading, *(f"  {message}" for message in skipped.messages)]


def _batches(events: Iterable[Event]) -> Iterator[list[Event]]:
    remaining = iter(events)
    while batch := list(islice(remaining, _BATCH_SIZE)):
        yield batch


def _print_rejections(delivery: _Delivery) -> None:
    for cause, count in delivery.rejected.items():
        _warn(f"The server rejected {count:,}: {cause}")


def _send(server: Server, events: list[Event], event_version: int, delivery: _Delivery) -> None:
    """Send one batch, and add the server's answer to `delivery`."""
    sent = msgspec.to_builtins(events)
    if event_version < EVENT_VERSION:
        sent = [as_version(fields, event_version) for fields in sent]
    body = gzip.compress(msgspec.json.encode({"events": sent}), compresslevel=zlib.Z_BEST_SPEED)
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    answer = server.ask("POST", "events", content=body, headers=headers)
    delivery.accepted += answer["accepted"]
    delivery.duplicates += answer["duplicates"]
    for rejection in answer["rejected"]:
        delivery.rejected[f"{rejection['field']} {rejection['detail']}"] += 1
