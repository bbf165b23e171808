import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from holacache import home
from holacache.cli.project import migrate_database
from holacache.cli.tables import counted
from holacache.errors import SetupError


def backup(file: Annotated[Path, typer.Argument(help="The file to write, such as backup.zip.")]) -> None:
    """Save the embedded database and the keys in one file. The server may be running."""
    from holacache.backups import write_backup

    with _embedded("pg_dump", file):
        write_backup(file)
    typer.echo(f"Saved {file}. It holds the secret and signing keys, so keep it private.")
    for name in ("HOLACACHE_SECRET_KEY", "HOLACACHE_SIGNING_KEYS"):
        if os.environ.get(name):
            typer.echo(f"{name} is not in it. Keep that yourself.")


def restore(file: Annotated[Path, typer.Argument(help="What `holacache backup` wrote.")]) -> None:
    """Put a backup in place. Stop the server first. What it replaces is kept."""
    from holacache.backups import restore_backup

    with _embedded("pg_restore, then `holacache new-epoch`", file):
        aside = restore_backup(file)
    new_epoch()
    if aside:
        typer.echo(f"The installation that was here is in {aside}.")


def new_epoch() -> None:
    """After a restore of the database, have agents take its policy, although theirs is later."""
    migrate_database()
    from django_scopes import scope

    from tenants.bundle.services import start_epoch
    from tenants.ledger.changes import Actor
    from tenants.workspaces.services import tenant_ids

    for tenant_id in (everyone := tenant_ids()):
        with scope(tenant=tenant_id):
            start_epoch(Actor(tenant_id, "command:restore"))
    typer.echo(f"The agents of {counted(len(everyone), 'tenant')} take the restored policy with their next poll.")


def move_to_postgresql(
    url: Annotated[str, typer.Argument(envvar="HOLACACHE_DATABASE_URL", help="postgresql://…, of an empty database.")],
) -> None:
    """Copy the embedded database to PostgreSQL. Stop the server first. The home stays as it is."""
    from holacache.backups import refuse_if_open

    if not url.startswith(("postgres://", "postgresql://")):
        raise SetupError("The URL must start with postgresql://.")
    if not (database := home.location() / home.DATABASE).exists():
        raise SetupError(f"There is no database in {home.location()}. Check HOLACACHE_HOME.")
    refuse_if_open(database)
    os.environ.pop("HOLACACHE_DATABASE_URL", None)
    migrate_database()
    from holacache.audit.keyring import FILE_NAME as SIGNING_KEYS
    from holacache.moving import copy_to

    typer.echo(f"Copied {counted(copy_to(url), 'row')}. Set HOLACACHE_DATABASE_URL, and start holacache again.")
    typer.echo("A process with no access to this home also needs these set to the contents of its files:")
    for variable, name in (("SECRET_KEY", home.SECRET_KEY), ("SIGNING_KEYS", SIGNING_KEYS)):
        if (path := home.location() / name).exists():
            typer.echo(f"  HOLACACHE_{variable}: {path}")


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
def _embedded(instead: str, file: Path) -> Iterator[None]:
    if os.environ.get("HOLACACHE_DATABASE_URL", "").strip():
        raise SetupError(f"This command is for the embedded database. On PostgreSQL, use {instead}.")
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise SetupError(f"Cannot use {file} ({getattr(error, 'strerror', error)}).") from None
