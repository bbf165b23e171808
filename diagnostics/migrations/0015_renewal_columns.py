"""The columns that link a renewal to its session's calls."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("diagnostics", "0014_keep_alive_events")]

    operations = [
        migrations.AddField("eventrow", "renewed_chain", models.BigIntegerField(null=True)),
        migrations.AddField("eventrow", "renewed_time", models.BigIntegerField(null=True)),
    ]
