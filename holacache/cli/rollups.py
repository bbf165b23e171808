"""`holacache rollups`: check and repair the stored sums, directly in the database."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

from holacache.cli.options import AsJson
from holacache.cli.project import open_database
from holacache.cli.tables import print_json
from holacache_client.cli.wording import counted

if TYPE_CHECKING:
    from tenants.workspaces.models import Workspace

app = typer.Typer(help="Check and repair the sums that reports read. The server may be running.", no_args_is_help=True)


def _workspaces() -> Iterator[tuple[str, "Workspace"]]:
    """Every workspace, with its name as tenant/workspace. Its tenant is in scope until the next is taken."""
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

    wrong_rows = {}
    for name, workspace in _workspaces():
        wrong_rows[name] = sum(correction.wrong_rows for correction in corrections(workspace))
    if as_json:
        print_json({"wrong_rows": wrong_rows})
    else:
        for name, count in wrong_rows.items():
            typer.echo(f"{name}: {_verdict(count)}")
    raise typer.Exit(any(wrong_rows.values()))


def _verdict(wrong_rows: int) -> str:
    if not wrong_rows:
        return "the rollups equal a recount"
    return f"{counted(wrong_rows, 'wrong row')}. Run: holacache rollups rebuild"


@app.command()
def rebuild() -> None:
    """Make the rollups equal a recount. Hours whose raw events were purged stay as they are."""
    open_database()
    from diagnostics.pipeline import recount

    for name, workspace in _workspaces():
        corrected = recount.rebuild(workspace)
        typer.echo(f"{name}: corrected {counted(corrected, 'row')}")


@app.command()
def retry() -> None:
    """Hand the events that were set aside back to the job, as after an upgrade."""
    open_database()
    from diagnostics.pipeline.set_aside import try_again
    from diagnostics.storage.store import EventStore

    events = 0
    for _name, workspace in _workspaces():
        events += try_again(EventStore(workspace))
    typer.echo(f"The job will try {counted(events, 'event')} again.")
