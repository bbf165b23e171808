"""Loads the Django project for a command."""

import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from holacache import home
from holacache.errors import SetupError

# Any number will do, so long as every holacache process uses the same.
_MIGRATION_LOCK = 0x686F6C61
_LOCK_POLL_SECONDS = 0.1


def load_django() -> None:
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "holacache.settings"
    django.setup()


def uses_embedded_database() -> bool:
    return not os.environ.get("HOLACACHE_DATABASE_URL", "").strip()


def migrate_database() -> None:
    """Load Django and migrate. It is safe beside another process that does the same, as `init` and `serve` may."""
    from django.core.management import call_command
    from django.db import DatabaseError, connection

    load_django()
    try:
        with _migration_lock():
            call_command("migrate", verbosity=0, skip_checks=True)
    except DatabaseError as error:
        raise _unusable_database(error) from None
    connection.close()


def open_database() -> bool:
    """Load Django and check that the database is ready, without creating or migrating it.

    Returns True if a later release has migrated it.
    """
    from django.db import DatabaseError, connection
    from django.db.migrations.loader import MigrationLoader

    if uses_embedded_database() and not (home.location() / home.DATABASE).exists():
        raise SetupError(f"There is no database in {home.location()}. Check HOLACACHE_HOME, or run: holacache migrate")
    load_django()
    try:
        loader = MigrationLoader(connection)
    except DatabaseError as error:
        raise _unusable_database(error) from None
    known = set(loader.graph.nodes)
    applied = set(loader.applied_migrations)
    if known - applied:
        raise SetupError("The database's tables are missing or out of date. Run: holacache migrate")
    return any(app in ("tenants", "diagnostics") for app, _name in applied - known)


def _unusable_database(error: Exception) -> SetupError:
    from django.db import connection

    cause = str(error).partition("\n")[0].rstrip(".")
    setting = "HOLACACHE_HOME" if connection.vendor == "sqlite" else "HOLACACHE_DATABASE_URL"
    return SetupError(f"Cannot use the database ({cause}). Check {setting}.")


@contextmanager
def _migration_lock() -> Iterator[None]:
    from django.db import connection

    if connection.vendor == "sqlite":
        with home.exclusively("migration"):
            yield
    else:
        # In a transaction, which keeps its server connection behind a pooler too.
        with closing(connection.copy()) as holder, holder.cursor() as cursor:
            cursor.execute("BEGIN")
            # A statement that waited for the lock would hold up the index that its holder is building.
            while not cursor.execute(f"SELECT pg_try_advisory_xact_lock({_MIGRATION_LOCK})").fetchone()[0]:
                time.sleep(_LOCK_POLL_SECONDS)
            yield
