"""The latest call of each person who runs Claude Code."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("diagnostics", "0010_spend"),
    ]

    operations = [
        migrations.AddField(
            model_name="label",
            name="last_policy_revision",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="label",
            name="last_team_id",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="label",
            name="last_time",
            field=models.BigIntegerField(null=True),
        ),
    ]
