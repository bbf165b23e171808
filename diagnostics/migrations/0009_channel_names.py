"""A name for each destination of alerts."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("diagnostics", "0008_event_indexes")]

    operations = [migrations.AddField("channel", "name", models.TextField(null=True))]
