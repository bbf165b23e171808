"""Splits the large tables on PostgreSQL into partitions, by a hash of the workspace."""

from django.db import connection, transaction

from diagnostics.database import is_partitioned

LARGE_TABLES = (
    "diagnostics_event",
    "diagnostics_receipt",
    "diagnostics_rollup",
    "diagnostics_runrollup",
    "diagnostics_labelrollup",
    "diagnostics_finding",
)


def partition_tables(partitions: int) -> list[str]:
    """Returns the tables that were not partitioned before. Each is locked while its rows are copied."""
    tables = [table for table in LARGE_TABLES if not is_partitioned(connection, table)]
    for table in tables:
        _partition(table, partitions)
    return tables


@transaction.atomic
def _partition(table: str, partitions: int) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"LOCK TABLE {table}")
        cursor.execute("SELECT reloptions FROM pg_class WHERE oid = %s::regclass", [table])
        (options,) = cursor.fetchone()
        with_options = f"WITH ({', '.join(options)})" if options else ""
        cursor.execute(
            """
            SELECT pg_get_indexdef(indexrelid), indexrelid::regclass::text, indisprimary,
                   (SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conindid = indexrelid)
            FROM pg_index WHERE indrelid = %s::regclass
            """,
            [table],
        )
        indexes = cursor.fetchall()

        cursor.execute(f"ALTER TABLE {table} RENAME TO unpartitioned")
        cursor.execute(f"CREATE TABLE {table} (LIKE unpartitioned INCLUDING DEFAULTS) PARTITION BY HASH (workspace_id)")
        for number in range(partitions):
            share = f"FOR VALUES WITH (MODULUS {partitions}, REMAINDER {number})"
            cursor.execute(f"CREATE TABLE {table}_{number} PARTITION OF {table} {share} {with_options}")
        # As for the plain tables: a workspace that the statistics lack must not be taken for an empty one.
        cursor.execute(f"ALTER TABLE {table} ALTER workspace_id SET STATISTICS 0")
        cursor.execute(f"INSERT INTO {table} SELECT * FROM unpartitioned")
        cursor.execute("DROP TABLE unpartitioned")
        # Under their old names, by which migrations know them.
        for definition, name, is_primary, constraint in indexes:
            if is_primary:
                cursor.execute(f"ALTER TABLE {table} ADD CONSTRAINT {name} {constraint}")
            else:
                cursor.execute(definition)
