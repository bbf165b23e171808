"""What differs between SQLite and PostgreSQL, for this app."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection, transaction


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
