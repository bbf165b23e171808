"""New indexes on the events. PostgreSQL builds them while writes go on."""

from typing import Any

from django.db import migrations, models

from diagnostics.database import AddIndexOnline, Bytewise


def tune(apps: Any, editor: Any) -> None:
    """As migration 0002 does for the first large tables."""
    if editor.connection.vendor == "postgresql":
        editor.execute("ALTER TABLE diagnostics_runrollup ALTER workspace_id SET STATISTICS 0")
        return
    for index, rows in {
        "event_cost_gap": "1000 1000 1",
        "event_short_run": "500000 500000 1",
        "event_crowded": "1000 1000 10 2 1",
    }.items():
        editor.execute("DELETE FROM sqlite_stat1 WHERE idx = %s", [index])
        editor.execute("INSERT INTO sqlite_stat1 VALUES ('diagnostics_event', %s, %s)", [index, rows])
    editor.execute("ANALYZE sqlite_master")


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("diagnostics", "0007_packing_and_long_runs")]

    operations = [
        AddIndexOnline(
            "eventrow",
            models.Index(
                fields=["workspace", "time"], name="event_cost_gap", condition=models.Q(cost_gap_micros__isnull=False)
            ),
        ),
        AddIndexOnline(
            "eventrow",
            models.Index(fields=["workspace", "time"], name="event_short_run", condition=models.Q(long_run_id=0)),
        ),
        AddIndexOnline(
            "eventrow",
            models.Index(
                "workspace",
                "chain",
                "time",
                Bytewise("call_id"),
                name="event_crowded",
                condition=models.Q(is_crowded__isnull=False),
            ),
        ),
        migrations.RunPython(tune, migrations.RunPython.noop),
    ]
