"""The stamp by which a process knows that the labels that it remembers still hold."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("diagnostics", "0018_violation_index")]

    operations = [migrations.AddField("workspacecursor", "labels_stamp", models.BigIntegerField(null=True))]
