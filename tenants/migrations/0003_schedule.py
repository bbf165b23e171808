"""The columns may be null and have no default in the database, so that SQLite does not remake the table."""

from typing import Any

from django.db import migrations, models
from django.utils import timezone


def make_all_due(apps: Any, editor: Any) -> None:
    apps.get_model("tenants", "Tenant").objects.using(editor.connection.alias).update(check_due_at=timezone.now())


class Migration(migrations.Migration):
    dependencies = [("tenants", "0002_append_only_ledger")]

    operations = [
        migrations.AddField("tenant", "receipt_months", models.IntegerField(null=True)),
        migrations.SeparateDatabaseAndState(
            database_operations=[
                migrations.AddField("tenant", "check_due_at", models.DateTimeField(db_index=True, null=True))
            ],
            state_operations=[
                migrations.AddField(
                    "tenant", "check_due_at", models.DateTimeField(db_index=True, default=timezone.now, null=True)
                )
            ],
        ),
        migrations.RunPython(make_all_due, migrations.RunPython.noop),
    ]
