"""What the OTLP receiver keeps besides events."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("diagnostics", "0004_billing_facts"),
        ("tenants", "0002_append_only_ledger"),
    ]

    operations = [
        migrations.CreateModel(
            name="CodexConversation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("session", models.TextField()),
                ("provider_name", models.TextField()),
                ("day", models.DateField()),
            ],
        ),
        migrations.CreateModel(
            name="UnusedRecords",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("source", models.TextField()),
                ("cause", models.TextField()),
                ("records", models.BigIntegerField()),
            ],
        ),
        migrations.AddField(
            model_name="eventrow",
            name="cost_gap_micros",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="workspacecursor",
            name="rules_version",
            field=models.IntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="codexconversation",
            name="workspace",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="tenants.workspace",
            ),
        ),
        migrations.AddField(
            model_name="unusedrecords",
            name="workspace",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="tenants.workspace",
            ),
        ),
        migrations.AddConstraint(
            model_name="codexconversation",
            constraint=models.UniqueConstraint(fields=("workspace", "session"), name="codex_conversation"),
        ),
        migrations.AddConstraint(
            model_name="unusedrecords",
            constraint=models.UniqueConstraint(fields=("workspace", "day", "source", "cause"), name="unused_records"),
        ),
    ]
