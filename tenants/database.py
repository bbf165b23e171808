"""What differs between SQLite and PostgreSQL, for this app."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, cast

from django.db import connection, transaction

# A choice: how long to wait for PostgreSQL to take a cancellation.
_CANCEL_SECONDS = 2


@contextmanager
def snapshot() -> Iterator[None]:
    """Let several reads see the database at one moment, without blocking any writer."""
    if connection.in_atomic_block:
        yield
    elif connection.vendor == "postgresql":
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield
    else:
        connection.ensure_connection()
        sqlite: Any = connection
        usual_mode = sqlite.transaction_mode
        # A deferred transaction takes no write lock while it only reads.
        sqlite.transaction_mode = "DEFERRED"
        try:
            with transaction.atomic():
                yield
        finally:
            sqlite.transaction_mode = usual_mode


def without_waiting() -> AbstractContextManager[None]:
    """For a write that can be left for next time. On SQLite it then fails, and does not wait for another writer."""
    database: Any = connection
    if database.vendor == "sqlite":
        return cast(AbstractContextManager[None], database.without_waiting())
    return nullcontext()


def cancel_statement(database: Any) -> None:
    """From another thread, stop whatever this connection is running."""
    if database.connection is None:
        return
    if database.vendor == "sqlite":
        database.connection.interrupt()
    else:
        database.connection.cancel_safe(timeout=_CANCEL_SECONDS)


def delete_tenant_row(tenant_id: int) -> None:
    """Delete only the tenant's own row.

    Foreign keys are checked at the commit, so the rows that refer to it must be gone by then.
    """
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM tenants_tenant WHERE id = %s", [tenant_id])


def fetch_one_prepared(sql: str, parameters: list[Any]) -> Any:
    """Fetch one row, by a prepared statement on PostgreSQL.

    This is for a query that every request makes, which PostgreSQL would take longer to plan than to run.
    """
    cursor = connection.cursor()
    if connection.vendor == "postgresql":
        from psycopg import Cursor

        # Django's own kind of cursor fills the parameters in itself, and so never prepares.
        cursor.cursor.close()
        cursor.cursor = Cursor(connection.connection)
    with cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchone()
