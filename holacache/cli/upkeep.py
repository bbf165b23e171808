"""The operator's commands for the database: back up, restore, move, partition and purge."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from holacache import home
from holacache.cli.project import migrate_database, uses_embedded_database
from holacache.errors import SetupError
from holacache_client.cli.wording import counted


def backup(file: Annotated[Path, typer.Argument(help="The file to write, such as backup.zip.")]) -> None:
    """Save the embedded database and the keys in one file. The server may be running."""
    from holacache.backups import write_backup

    with _embedded_only("pg_dump", file):
        write_backup(file)
    typer.echo(f"Saved {file}. It holds the secret and signing keys, so keep it private.")
    for name in ("HOLACACHE_SECRET_KEY", "HOLACACHE_SIGNING_KEYS"):
        if os.environ.get(name):
            typer.echo(f"{name} is not in it. Keep that yourself.")


def restore(file: Annotated[Path, typer.Argument(help="What `holacache backup` wrote.")]) -> None:
    """Put a backup in place. Stop the server first. What it replaces is kept."""
    from holacache.backups import restore_backup

    with _embedded_only("pg_restore, then `holacache new-epoch`", file):
        replaced = restore_backup(file)
    new_epoch()
    if replaced:
        typer.echo(f"The installation that was here is in {replaced}.")


def new_epoch() -> None:
    """After a restore of the database, have agents take its policy, although theirs is later."""
    migrate_database()
    from django_scopes import scope

    from tenants.bundle.services import start_epoch
    from tenants.ledger.changes import Actor
    from tenants.workspaces.services import tenant_ids

    tenants = tenant_ids()
    for tenant_id in tenants:
        with scope(tenant=tenant_id):
            start_epoch(Actor(tenant_id, "command:restore"))
    typer.echo(f"The agents of {counted(len(tenants), 'tenant')} take the restored policy with their next poll.")


def move_to_postgresql(
    url: Annotated[str, typer.Argument(envvar="HOLACACHE_DATABASE_URL", help="postgresql://…, of an empty database.")],
) -> None:
    """Copy the embedded database to PostgreSQL. Stop the server first. The home stays as it is."""
    from holacache.backups import refuse_if_open

    if not url.startswith(("postgres://", "postgresql://")):
        raise SetupError("The URL must start with postgresql://.")
    refuse_if_open(home.existing_database())
    # Django's default database must be the embedded one, which is the source.
    os.environ.pop("HOLACACHE_DATABASE_URL", None)
    migrate_database()
    from holacache.audit.keyring import FILE_NAME as SIGNING_KEYS
    from holacache.moving import copy_to

    rows = copy_to(url)
    typer.echo(f"Copied {counted(rows, 'row')}. Set HOLACACHE_DATABASE_URL, and start holacache again.")
    typer.echo("A process with no access to this home also needs these set to the contents of its files:")
    for variable, name in (("SECRET_KEY", home.SECRET_KEY), ("SIGNING_KEYS", SIGNING_KEYS)):
        path = home.location() / name
        if path.exists():
            typer.echo(f"  HOLACACHE_{variable}: {path}")


def partition(
    partitions: Annotated[int, typer.Option(min=2, max=1024, help="How many parts each table gets.")] = 16,
) -> None:
    """Partition the large tables by workspace, on PostgreSQL. Stop the servers first: it copies every row."""
    if uses_embedded_database():
        raise SetupError("This command is for PostgreSQL. Set HOLACACHE_DATABASE_URL.")
    migrate_database()
    from diagnostics.storage.partitions import partition_tables

    if tables := partition_tables(partitions):
        typer.echo(f"Split {counted(len(tables), 'table')} into {partitions} partitions each.")
    else:
        typer.echo("The tables are partitioned already. Nothing was changed.")


def purge() -> None:
    """Purge now what is past its retention. The worker does this by itself."""
    migrate_database()
    from django_scopes import scope

    from diagnostics.retention.purge import purge_tenant
    from tenants.workspaces.services import tenant_ids

    for tenant_id in tenant_ids():
        with scope(tenant=tenant_id):
            purge_tenant()
    typer.echo("The purge is done. Each tenant's ledger says what went.")


@contextmanager
def _embedded_only(instead: str, file: Path) -> Iterator[None]:
    """Refuse to run on PostgreSQL, naming the tool to use `instead`, and turn a file's errors into one line."""
    if not uses_embedded_database():
        raise SetupError(f"This command is for the embedded database. On PostgreSQL, use {instead}.")
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", error)
        raise SetupError(f"Cannot use {file} ({cause}).") from None
