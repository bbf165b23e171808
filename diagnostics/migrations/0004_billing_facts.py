"""What else decides a call's cost and losses. The columns may be null, so no table is rewritten."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("diagnostics", "0003_model_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="eventrow",
            name="billed",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="eventrow",
            name="first_read_tokens",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="eventrow",
            name="held_tokens",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="eventrow",
            name="inference_geo",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="eventrow",
            name="original",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="eventrow",
            name="reported_cost_micros",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="pricesnapshot",
            name="base",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="diagnostics.pricesnapshot",
            ),
        ),
    ]
