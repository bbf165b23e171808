"""`holacache import`: read calls from agents' logs or files of events, and send them to the server."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import Progress

from holacache.cli.options import AsJson
from holacache.cli.server import Server
from holacache.cli.tables import console, dollars, percent, print_table
from holacache.cli.totals import Totals, totals_by_model
from holacache.errors import SetupError
from holacache_client.cli.errors import CommandError
from holacache_client.cli.importing import CLAUDE_CODE, CODEX, EVENTS, Importer, Kind, Track
from holacache_client.cli.labels import labels_from
from holacache_client.cli.wording import counted
from holacache_client.rules.events import Event

Logs = Annotated[Path | None, typer.Argument(help="A folder or file of logs. Default: the tool's own folder.")]
Watch = Annotated[bool, typer.Option("--watch", help="Go on sending new calls, from where it last stopped.")]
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
    labels = labels_from(agent, team=team, user=user, release=release)
    _import(CLAUDE_CODE, path, labels, watch, dry_run, as_json)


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
    labels = labels_from(agent, team=team, user=user, release=release)
    _import(CODEX, path, labels, watch, dry_run, as_json)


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
    labels = labels_from(agent, team=team, user=user, release=release)
    _import(EVENTS, file, labels, watch, dry_run, as_json)


def _import(kind: Kind, path: Path | None, labels: dict[str, str], watch: bool, dry_run: bool, as_json: bool) -> None:
    server = None if dry_run else Server("HOLACACHE_KEY")
    importer = _PricingImporter(kind, path, labels, server, as_json)
    try:
        status = importer.run(watch)
    except CommandError as error:
        raise SetupError(str(error)) from None
    # Unlike an agent's log, a file of events has no reason to hold a bad line.
    if status or (kind is EVENTS and importer.skipped.messages):
        raise typer.Exit(1)


class _PricingImporter(Importer):
    """Adds what the light distribution lacks: a progress bar, and a table of prices."""

    @contextmanager
    def progress(self) -> Iterator[Track]:
        """It shows only in a terminal, and leaves stdout free for the events of a dry run."""
        stderr = console(stderr=True)
        with Progress(console=stderr, transient=True, disable=not stderr.is_terminal, redirect_stdout=False) as bar:
            yield bar.track

    def print_totals(self, events: Iterable[Event]) -> None:
        by_model, overall = totals_by_model(events)
        busiest_first = sorted(by_model, key=lambda model: by_model[model].calls, reverse=True)
        rows = [_row(model, by_model[model]) for model in busiest_first]
        print_table(["Model", "Calls", "Cached", "Cost", "Input cost", "Saved"], rows, total=_row("All", overall))
        typer.echo("Amounts are at API list prices. Savings are net of what cache writes cost.")
        if overall.unpriced:
            typer.echo(f"Left out of cost and savings, for want of a list price: {counted(overall.unpriced, 'call')}.")

    def point_to_old_calls(self, first_day: date) -> None:
        typer.echo(f"These calls go back to {first_day}. To see them all, choose “All time” on the dashboard, or run:")
        typer.echo(f"  holacache report --from {first_day}\n  holacache advise --from {first_day}")


def _row(name: str, totals: Totals) -> list[str]:
    amounts = [dollars(amount) for amount in (totals.spend, totals.cost, totals.savings)]
    return [name, f"{totals.calls:,}", percent(totals.cached_share), *amounts]
