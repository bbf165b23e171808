"""The index of violations. PostgreSQL builds it while writes go on."""

from typing import Any

from django.db import migrations, models

from diagnostics.database import AddIndexOnline


def tune(apps: Any, editor: Any) -> None:
    """As migration 0002 does for the first indexes."""
    if editor.connection.vendor == "sqlite":
        editor.execute("DELETE FROM sqlite_stat1 WHERE tbl = 'diagnostics_finding'")
        for index, rows in {
            "diagnostics_finding": "1000000 1000000 1000 100 10 10 1 1 1",
            "finding_violation": "1000 1000 10",
        }.items():
            editor.execute("INSERT INTO sqlite_stat1 VALUES ('diagnostics_finding', %s, %s)", [index, rows])
        editor.execute("ANALYZE sqlite_master")


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("diagnostics", "0017_autopilot")]

    operations = [
        AddIndexOnline(
            "finding",
            models.Index(
                fields=["workspace", "time"],
                name="finding_violation",
                condition=models.Q(("verdict", 4), ("verdict", 5), ("verdict", 8), ("verdict", 9), _connector="OR"),
            ),
        ),
        migrations.RunPython(tune, migrations.RunPython.noop),
    ]
