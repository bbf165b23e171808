"""The index of cold starts. PostgreSQL builds it while writes go on."""

from typing import Any

from django.db import migrations, models

from diagnostics.database import AddIndexOnline, Bytewise


def tune(apps: Any, editor: Any) -> None:
    """As migration 0002 does for the first indexes."""
    if editor.connection.vendor == "sqlite":
        editor.execute("DELETE FROM sqlite_stat1 WHERE idx = 'event_cold_start'")
        editor.execute(
            "INSERT INTO sqlite_stat1 VALUES ('diagnostics_event', 'event_cold_start', '100000 100000 1000 1 1')"
        )
        editor.execute("ANALYZE sqlite_master")


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("diagnostics", "0012_cold_start_column")]

    operations = [
        AddIndexOnline(
            "eventrow",
            models.Index(
                "workspace",
                "series",
                "time",
                Bytewise("call_id"),
                name="event_cold_start",
                condition=models.Q(cold_start__isnull=False),
            ),
        ),
        migrations.RunPython(tune, migrations.RunPython.noop),
    ]
