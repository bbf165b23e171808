"""`holacache import`: read calls from agents' logs or files of events, and send them to the server."""

import gzip
import signal
import time
import zlib
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from rich.progress import Progress

from holacache.catalog.capabilities import SHIPPED_CATALOG
from holacache.cli.options import AsJson
from holacache.cli.server import Server
from holacache.cli.tables import console, counted, dollars, percent, print_json, print_table
from holacache.cli.totals import Totals, totals_by_model
from holacache.errors import ServerAway, SetupError
from holacache_client.importers import claude_code, codex, event_files
from holacache_client.importers.imported_calls import ImportedCalls, Skipped
from holacache_client.rules.dimensions import DIMENSIONS_BY_NAME
from holacache_client.rules.errors import FieldError
from holacache_client.rules.event_versions import EVENT_VERSION, FIRST_EVENT_VERSION, as_version
from holacache_client.rules.events import Event

# A choice: half of the most events that the server takes in one request.
_BATCH_SIZE = 500
# A choice: how often --watch looks for new calls.
_WATCH_SECONDS = 1
_USUAL_PERIOD = timedelta(days=29)

Logs = Annotated[Path | None, typer.Argument(help="A folder or file of logs. Default: the tool's own folder.")]
Watch = Annotated[bool, typer.Option("--watch", help="Go on sending new calls until Ctrl-C.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the events, one a line, and send nothing.")]
Agent = Annotated[str | None, typer.Option(help="The agent's name. Default: the tool's.")]
Team = Annotated[str | None, typer.Option(envvar="HOLACACHE_TEAM", help="Who pays.")]
User = Annotated[str | None, typer.Option(envvar="HOLACACHE_USER", help="The person who ran the tool.")]
Release = Annotated[
    str | None, typer.Option(envvar="HOLACACHE_RELEASE", help="Default: the tool's version in its log.")
]

app = typer.Typer(
    help="Send calls from files, with HOLACACHE_URL and HOLACACHE_KEY. Only metadata is read, and a call counts once.",
    no_args_is_help=True,
)


@app.command("claude-code")
def import_claude_code(
    path: Logs = None,
    watch: Watch = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    agent: Agent = None,
    team: Team = None,
    user: User = None,
    release: Release = None,
) -> None:
    """Import Claude Code's logs."""
    roots = [path] if path else claude_code.default_folders()
    labels = _labels(agent=agent, team=team, user=user, release=release)
    _Importer(ImportedCalls(claude_code.Logs(), labels), roots, dry_run, as_json).run(watch)


@app.command("codex")
def import_codex(
    path: Logs = None,
    watch: Watch = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    agent: Agent = None,
    team: Team = None,
    user: User = None,
    release: Release = None,
) -> None:
    """Import Codex's logs."""
    roots = [path] if path else codex.default_folders()
    labels = _labels(agent=agent, team=team, user=user, release=release)
    _Importer(ImportedCalls(codex.Logs(SHIPPED_CATALOG), labels), roots, dry_run, as_json).run(watch)


@app.command("events")
def import_events(
    file: Annotated[Path, typer.Argument(help="JSON, JSON Lines, a table named .csv or .tsv, or a folder of them.")],
    watch: Watch = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    agent: Agent = None,
    team: Team = None,
    user: User = None,
    release: Release = None,
) -> None:
    """Import holacache's own events. The options' labels go to the events that lack them."""
    labels = _labels(agent=agent, team=team, user=user, release=release)
    imported = ImportedCalls(event_files.EventFiles(), labels, overrides=False)
    _Importer(imported, [file], dry_run, as_json).run(watch)
    # Unlike an agent's log, such a file has no reason to hold a bad line.
    if imported.skipped.messages:
        raise typer.Exit(1)


def _labels(**options: str | None) -> dict[str, str]:
    labels = {name: value.strip() for name, value in options.items() if value and value.strip()}
    for name, value in labels.items():
        try:
            DIMENSIONS_BY_NAME[name].check(name, value)
        except FieldError as field_error:
            raise SetupError(f"--{name} {field_error.detail}.") from None
    return labels


@dataclass
class _Delivery:
    """What the server did with the events that were sent."""

    accepted: int = 0
    duplicates: int = 0
    # How many were rejected, by cause.
    rejected: Counter[str] = field(default_factory=Counter)


class _Importer:
    """Reads the files under some roots, and sends their calls. In a dry run it has no server, and prints them."""

    def __init__(self, imported: ImportedCalls, roots: list[Path], dry_run: bool, as_json: bool) -> None:
        self._imported = imported
        self._as_json = as_json
        self._roots = [root.expanduser() for root in roots]
        self._server = None if dry_run else Server("HOLACACHE_KEY")

    def run(self, watch: bool) -> None:
        if watch:
            self._watch_until_stopped()
        else:
            self._import_once()

    def _import_once(self) -> None:
        imported = self._imported
        with _progress_bar() as progress:
            files = imported.read(self._roots, track=partial(progress.track, description="Reading"))
            if not files and not imported.skipped.messages:
                places = " or ".join(str(root) for root in self._roots)
                raise SetupError(f"There are no .jsonl logs in {places}. Give the file, or the folder that has them.")
            events = imported.events()
            delivery = self._deliver(progress.track(_batches(events), description="Sending"))
        self._print_summary(events, files, delivery)
        _print_rejections(delivery)
        nothing_was_readable = imported.skipped.messages and not events
        if delivery.rejected or nothing_was_readable:
            raise typer.Exit(1)

    def _print_summary(self, events: list[Event], files: list[Path], delivery: _Delivery) -> None:
        skipped = self._imported.skipped
        found = f"{counted(len(events), 'call')} in {counted(len(files), 'file')}"
        if self._server is None:
            typer.echo("\n".join([f"{found}. Nothing was sent.", *_describe(skipped)]), err=True)
            return
        if self._as_json:
            summary = {
                "calls": len(events),
                "files": len(files),
                "accepted": delivery.accepted,
                "duplicates": delivery.duplicates,
                "rejected": delivery.rejected,
                "skipped": skipped.messages,
                "skipped_files": skipped.files,
                "skipped_records": skipped.records,
                "remarks": skipped.remarks,
            }
            print_json(summary)
            return
        if events:
            _print_totals(events)
        typer.echo(f"{found}: {delivery.accepted:,} new, {delivery.duplicates:,} already on the server.")
        _point_to_old_calls(events)
        for line in _describe(skipped):
            typer.echo(line)

    def _watch_until_stopped(self) -> None:
        if not any(root.exists() for root in self._roots):
            raise SetupError(f"There is no {self._roots[0]}. Give the folder that has the logs.")
        # SIGTERM then raises KeyboardInterrupt, as Ctrl-C does.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            places = " and ".join(str(root) for root in self._roots)
            typer.echo(f"Watching {places}. Ctrl-C stops.", err=True)
            previous_problems: set[str] = set()
            while True:
                problems = self._import_new_calls()
                # A problem that lasts is printed only once.
                for problem in sorted(problems - previous_problems):
                    typer.echo(problem, err=True)
                previous_problems = problems
                time.sleep(_WATCH_SECONDS)

    def _import_new_calls(self) -> set[str]:
        """One round of watching. Returns the problems that it met."""
        imported = self._imported
        imported.read(self._roots, is_growing=True)
        problems = {*imported.skipped.messages, *imported.skipped.remarks}
        try:
            delivery = self._deliver(_batches(imported.events()))
        except ServerAway as error:
            problems.add(f"{error} The calls are kept for when it is back.")
            return problems
        imported.forget_events()
        if delivery.accepted or delivery.duplicates:
            self._print_new_calls(delivery)
        _print_rejections(delivery)
        return problems

    def _print_new_calls(self, delivery: _Delivery) -> None:
        if self._as_json:
            typer.echo(msgspec.json.encode({"accepted": delivery.accepted, "duplicates": delivery.duplicates}))
        else:
            typer.echo(f"{time.strftime('%X')} {counted(delivery.accepted, 'new call')}")

    def _deliver(self, batches: Iterable[list[Event]]) -> _Delivery:
        delivery = _Delivery()
        if self._server is None:
            for events in batches:
                typer.echo(msgspec.json.Encoder().encode_lines(events), nl=False)
            return delivery
        for events in batches:
            _send(self._server, events, self._event_version, delivery)
        corrections = self._imported.further_corrections()
        if corrections and self._event_version > FIRST_EVENT_VERSION:
            for events in _batches(corrections):
                # These calls have been counted once already.
                _send(self._server, events, self._event_version, _Delivery())
        return delivery

    @cached_property
    def _event_version(self) -> int:
        assert self._server is not None
        return int(self._server.ask("GET", "key").get("event_version", FIRST_EVENT_VERSION))


def _progress_bar() -> Progress:
    """It shows only in a terminal, and leaves stdout free for the events of a dry run."""
    stderr = console(stderr=True)
    return Progress(console=stderr, transient=True, disable=not stderr.is_terminal, redirect_stdout=False)


def _describe(skipped: Skipped) -> list[str]:
    if not skipped.messages:
        return skipped.remarks
    heading = f"Skipped {counted(skipped.records, 'record')} and {counted(skipped.files, 'file')}:"
    return [*skipped.remarks, heading, *(f"  {message}" for message in skipped.messages)]


def _batches(events: list[Event]) -> list[list[Event]]:
    return [events[start : start + _BATCH_SIZE] for start in range(0, len(events), _BATCH_SIZE)]


def _point_to_old_calls(events: list[Event]) -> None:
    """Pages and advice start at the last 30 days, which may hold none of an old log."""
    first_day = min((event.time.astimezone(UTC).date() for event in events), default=date.max)
    if first_day < (datetime.now(UTC) - _USUAL_PERIOD).date():
        typer.echo(f"These calls go back to {first_day}. To see them all, choose “All time” on the dashboard, or run:")
        typer.echo(f"  holacache report --from {first_day}\n  holacache advise --from {first_day}")


def _print_rejections(delivery: _Delivery) -> None:
    for cause, count in delivery.rejected.items():
        typer.echo(f"The server rejected {count:,}: {cause}", err=True)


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


def _print_totals(events: list[Event]) -> None:
    def row(name: str, totals: Totals) -> list[str]:
        amounts = [dollars(amount) for amount in (totals.spend, totals.cost, totals.savings)]
        return [name, f"{totals.calls:,}", percent(totals.hit_rate), *amounts]

    by_model, overall = totals_by_model(events)
    busiest_first = sorted(by_model, key=lambda model: by_model[model].calls, reverse=True)
    rows = [row(model, by_model[model]) for model in busiest_first]
    print_table(["Model", "Calls", "Hit rate", "Cost", "Input cost", "Saved"], rows, total=row("All", overall))
    typer.echo("Amounts are at API list prices. Savings are net of what cache writes cost.")
    if overall.unpriced:
        typer.echo(f"Left out of both, for want of a list price: {counted(overall.unpriced, 'call')}.")
