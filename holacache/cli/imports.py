import gzip
import signal
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from rich.progress import Progress

from holacache.cli.options import AsJson
from holacache.cli.server import Server
from holacache.cli.tables import console, counted, dollars, percent, print_json, print_table
from holacache.cli.totals import Totals, totals_by_model
from holacache.errors import ServerAway, SetupError
from holacache_client.importers import claude_code, codex, event_files
from holacache_client.importers.imported_calls import ImportedCalls
from holacache_client.rules.events import Event

_BATCH_SIZE = 500
_WATCH_SECONDS = 1

Logs = Annotated[Path | None, typer.Argument(help="A folder or file of logs. Default: the tool's own folder.")]
Watch = Annotated[bool, typer.Option("--watch", help="Go on sending new calls until Ctrl-C.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the events, one a line, and send nothing.")]

app = typer.Typer(
    help="Send calls from files, with HOLACACHE_URL and HOLACACHE_KEY. Only metadata is read, and a call counts once.",
    no_args_is_help=True,
)


@app.command("claude-code")
def import_claude_code(
    path: Logs = None, watch: Watch = False, dry_run: DryRun = False, as_json: AsJson = False
) -> None:
    """Import Claude Code's logs."""
    roots = [path] if path else claude_code.default_folders()
    _Import(ImportedCalls(claude_code.open_log), roots, dry_run, as_json).run(watch)


@app.command("codex")
def import_codex(path: Logs = None, watch: Watch = False, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Import Codex's logs."""
    _Import(ImportedCalls(codex.open_log), [path] if path else codex.default_folders(), dry_run, as_json).run(watch)


@app.command("events")
def import_events(
    file: Annotated[Path, typer.Argument(help="JSON Lines, or a table named .csv or .tsv, or a folder of them.")],
    watch: Watch = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Import holacache's own events."""
    imported = ImportedCalls(event_files.open_file, event_files.SUFFIXES)
    _Import(imported, [file], dry_run, as_json).run(watch)
    # Unlike an agent's log, such a file has no reason to hold a bad line.
    if imported.skipped:
        raise typer.Exit(1)


class _Import:
    def __init__(self, imported: ImportedCalls, roots: list[Path], is_dry: bool, as_json: bool) -> None:
        self._read_calls, self._as_json = imported, as_json
        self._roots = [root.expanduser() for root in roots]
        self._server = None if is_dry else Server("HOLACACHE_KEY")

    def run(self, watch: bool) -> None:
        if not watch:
            return self._once()
        if not any(root.exists() for root in self._roots):
            raise SetupError(f"There is no {self._roots[0]}. Give the folder that has the logs.")
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            self._watch()
        return None

    def _once(self) -> None:
        imported, stderr = self._read_calls, console(stderr=True)
        files = imported.find_files(self._roots)
        if not files and not imported.skipped:
            places = " or ".join(map(str, self._roots))
            raise SetupError(f"There are no .jsonl logs in {places}. Give the file, or the folder that has them.")
        with Progress(
            console=stderr, transient=True, disable=not stderr.is_terminal, redirect_stdout=False
        ) as progress:
            for file in progress.track(files, description="Reading"):
                imported.read_file(file)
            events = imported.events()
            answers = self._deliver(progress.track(_batches(events), description="Sending"))
        new, known = answers.pop("accepted", 0), answers.pop("duplicates", 0)
        found = f"{counted(len(events), 'call')} in {counted(len(files), 'file')}"
        if self._server is None:
            typer.echo("\n  ".join([f"{found}. Nothing was sent.", *imported.skipped]), err=True)
        elif self._as_json:
            counts = {"calls": len(events), "files": len(files), "accepted": new, "duplicates": known}
            print_json(counts | {"rejected": answers, "skipped": imported.skipped})
        else:
            if events:
                _print_totals(events)
            typer.echo(f"{found}: {new:,} new, {known:,} already on the server.")
            if imported.skipped:
                typer.echo("\n  ".join([f"Skipped {len(imported.skipped):,}:", *imported.skipped]))
        _print_rejections(answers)
        if answers or (imported.skipped and not events):
            raise typer.Exit(1)

    def _watch(self) -> None:
        imported, told = self._read_calls, set[str]()
        typer.echo(f"Watching {' and '.join(map(str, self._roots))}. Ctrl-C stops.", err=True)
        while True:
            for file in imported.find_files(self._roots):
                imported.read_file(file, is_growing=True)
            troubles, imported.skipped = set(imported.skipped), []
            try:
                answers = self._deliver(_batches(imported.events()))
                imported.forget_events()
                counts = {name: answers.pop(name, 0) for name in ("accepted", "duplicates")}
                if any(counts.values()):
                    words = f"{time.strftime('%X')} {counted(counts['accepted'], 'new call')}"
                    typer.echo(msgspec.json.encode(counts) if self._as_json else words)
                _print_rejections(answers)
            except ServerAway as error:
                troubles.add(f"{error} The calls are kept for when it is back.")
            for trouble in sorted(troubles - told):
                typer.echo(trouble, err=True)
            told = troubles
            time.sleep(_WATCH_SECONDS)

    def _deliver(self, batches: Iterable[list[Event]]) -> Counter[str]:
        answers: Counter[str] = Counter()
        for events in batches:
            if self._server:
                _send(self._server, events, answers)
            else:
                typer.echo(msgspec.json.Encoder().encode_lines(events), nl=False)
        return answers


def _batches(events: list[Event]) -> list[list[Event]]:
    return [events[start : start + _BATCH_SIZE] for start in range(0, len(events), _BATCH_SIZE)]


def _print_rejections(counts: Counter[str]) -> None:
    for cause, count in counts.items():
        typer.echo(f"The server rejected {count:,}: {cause}", err=True)


def _send(server: Server, events: list[Event], answers: Counter[str]) -> None:
    body = gzip.compress(msgspec.json.encode({"events": events}), compresslevel=1)
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    answer = server.ask("POST", "events", content=body, headers=headers)
    answers.update(accepted=answer["accepted"], duplicates=answer["duplicates"])
    answers.update(f"{rejection['field']} {rejection['detail']}" for rejection in answer["rejected"])


def _print_totals(events: list[Event]) -> None:
    def row(name: str, totals: Totals) -> list[str]:
        return [name, f"{totals.calls:,}", percent(totals.hit_rate), dollars(totals.cost), dollars(totals.savings)]

    by_model, overall = totals_by_model(events)
    ranked = sorted(by_model.items(), key=lambda item: -item[1].calls)
    print_table(
        ["Model", "Calls", "Hit rate", "Input cost", "Saved"], [row(*item) for item in ranked], row("All", overall)
    )
    typer.echo("Cost and savings are at API list prices, for input tokens, net of what cache writes cost.")
    if overall.unpriced:
        typer.echo(f"Left out of both, for want of a list price: {counted(overall.unpriced, 'call')}.")
