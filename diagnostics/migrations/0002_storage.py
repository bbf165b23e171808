"""How each database lays out the large tables."""

from typing import Any

from django.db import migrations

_LARGE_TABLES = ("diagnostics_event", "diagnostics_receipt", "diagnostics_rollup", "diagnostics_finding")


def tune_postgresql(editor: Any) -> None:
    for table in _LARGE_TABLES:
        # It takes a workspace that its statistics lack for an empty one, and then scans it for every look-up.
        editor.execute(f"ALTER TABLE {table} ALTER workspace_id SET STATISTICS 0")
    # The job updates each event once. These two fill from one end, and would then split every page in half.
    for index in ("diagnostics_event_pkey", "event_time"):
        editor.execute(f"ALTER INDEX {index} SET (fillfactor = 60)")
    # By default, the old versions may grow to a fifth of the table before their room is used again.
    editor.execute("ALTER TABLE diagnostics_event SET (autovacuum_vacuum_scale_factor = 0.05)")


def cluster_sqlite(editor: Any) -> None:
    """It would keep each row twice: by a rowid, and by its key. Django drops this when it remakes a table."""
    for table in _LARGE_TABLES:
        with editor.connection.cursor() as cursor:
            cursor.execute(
                "SELECT sql FROM sqlite_master WHERE tbl_name = %s AND sql IS NOT NULL ORDER BY type DESC", [table]
            )
            definition, *indexes = [sql for (sql,) in cursor.fetchall()]
        if definition.endswith("WITHOUT ROWID"):
            continue
        for statement in (
            f"ALTER TABLE {table} RENAME TO unclustered",
            f"{definition} WITHOUT ROWID",
            f"INSERT INTO {table} SELECT * FROM unclustered",
            "DROP TABLE unclustered",
            *indexes,
        ):
            editor.execute(statement)


def advise_sqlite(editor: Any) -> None:
    """With no statistics, it takes a workspace for ten rows, and scans it rather than use a narrower index.

    Each gives an index's size, then the rows that match one value of its first column, of its first two, and so on.
    """
    editor.execute("ANALYZE sqlite_master")
    editor.execute("DELETE FROM sqlite_stat1 WHERE tbl = 'diagnostics_event'")
    for index, rows in {
        "diagnostics_event": "1000000 1000000 1",
        "event_time": "1000000 1000000 1",
        "event_todo": "1000 1000 1",
        "event_chain": "1000000 1000000 20 1",
        "event_run": "1000000 1000000 20 1",
    }.items():
        editor.execute("INSERT INTO sqlite_stat1 VALUES ('diagnostics_event', %s, %s)", [index, rows])
    # This loads them.
    editor.execute("ANALYZE sqlite_master")


def lay_out(apps: Any, editor: Any) -> None:
    """A later migration that alters one of these tables runs this again."""
    if editor.connection.vendor == "postgresql":
        tune_postgresql(editor)
    else:
        cluster_sqlite(editor)
        advise_sqlite(editor)


class Migration(migrations.Migration):
    dependencies = [("diagnostics", "0001_initial")]
    operations = [migrations.RunPython(lay_out)]
