"""Forms that act once, who made each key, and which changes concern which provider."""

import json
from typing import Any

from django.db import migrations, models


def name_key_makers(apps: Any, editor: Any) -> None:
    """The ledger has always recorded who made a key."""
    database = editor.connection.alias
    keys = apps.get_model("tenants", "Key").objects.using(database)
    entries = apps.get_model("tenants", "LedgerEntry").objects.using(database)
    creations = entries.filter(canonical__startswith='{"action":"key.created"')
    for canonical in creations.values_list("canonical", flat=True):
        entry = json.loads(canonical)
        keys.filter(uid=entry["after"]["id"]).update(created_by=entry["actor"])


class Migration(migrations.Migration):
    dependencies = [("tenants", "0003_schedule")]

    operations = [
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("time", models.DateTimeField(db_index=True)),
                ("is_done", models.BooleanField(default=False)),
            ],
        ),
        migrations.AddField("key", "created_by", models.TextField(null=True)),
        migrations.AddField("workspace", "other_changes", models.JSONField(null=True)),
        migrations.RunPython(name_key_makers, migrations.RunPython.noop),
    ]
