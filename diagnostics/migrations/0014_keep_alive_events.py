"""The events of keep-alives."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("diagnostics", "0013_cold_start_index"),
    ]

    operations = [
        migrations.AddField(
            model_name="eventrow",
            name="can_keep_alive",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="eventrow",
            name="purpose",
            field=models.TextField(null=True),
        ),
    ]
