from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

from holacache.cli.options import AsJson
from holacache.cli.project import open_database
from holacache.cli.tables import counted, print_json

if TYPE_CHECKING:
    from tenants.workspaces.models import Workspace

app = typer.Typer(help="Check and repair the sums that reports read. The server may be running.", no_args_is_help=True)


def _workspaces() -> Iterator[tuple[str, "Workspace"]]:
    """Each with its name, and with its tenant in scope."""
    from django_scopes import scope

    from tenants.workspaces.models import Workspace
    from tenants.workspaces.services import tenant_ids

    for tenant_id in tenant_ids():
        with scope(tenant=tenant_id):
            for workspace in Workspace.objects.select_related("tenant"):
                yield f"{workspace.tenant.slug}/{workspace.slug}", workspace


@app.command()
def verify(as_json: AsJson = False) -> None:
    """Compare the rollups with a recount of the raw events. The exit status is 1 if they differ."""
    open_database()
    from diagnostics.pipeline.recount import corrections

    wrong = {name: sum(map(len, corrections(workspace))) for name, workspace in _workspaces()}
    if as_json:
        print_json({"wrong_rows": wrong})
    for name, rows in () if as_json else wrong.items():
        typer.echo(f"{name}: {_verdict(rows)}")
    raise typer.Exit(any(wrong.values()))


def _verdict(rows: int) -> str:
    return f"{counted(rows, 'wrong row')}. Run: holacache rollups rebuild" if rows else "the rollups equal a recount"


@app.command()
def rebuild() -> None:
    """Make the rollups equal a recount. Hours whose raw events were purged stay as they are."""
    open_database()
    from diagnostics.pipeline import recount

    for name, workspace in _workspaces():
        typer.echo(f"{name}: corrected {counted(recount.rebuild(workspace), 'row')}")


@app.command()
def retry() -> None:
    """Hand the events that were set aside back to the job, as after an upgrade."""
    open_database()
    from diagnostics.pipeline.set_aside import try_again
    from diagnostics.storage.store import EventStore

    typer.echo(
        f"The job will try {counted(sum(try_again(EventStore(each)) for _, each in _workspaces()), 'event')} again."
    )
