"""The index of renewals. PostgreSQL builds it while writes go on."""

from typing import Any

from django.db import migrations, models

from diagnostics.database import AddIndexOnline


def tune(apps: Any, editor: Any) -> None:
    """As migration 0002 does for the first indexes."""
    if editor.connection.vendor == "sqlite":
        editor.execute("DELETE FROM sqlite_stat1 WHERE idx = 'event_renewal'")
        editor.execute("INSERT INTO sqlite_stat1 VALUES ('diagnostics_event', 'event_renewal', '100000 100000 10 1')")
        editor.execute("ANALYZE sqlite_master")


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("diagnostics", "0015_renewal_columns")]

    operations = [
        AddIndexOnline(
            "eventrow",
            models.Index(
                fields=["workspace", "renewed_chain", "time"],
                name="event_renewal",
                condition=models.Q(renewed_chain__isnull=False),
            ),
        ),
        migrations.RunPython(tune, migrations.RunPython.noop),
    ]
