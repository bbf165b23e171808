"""Teams, users and releases, discounts, budgets and the providers' totals. No large table is rewritten."""

import uuid
from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def tune(apps: Any, editor: Any) -> None:
    """As migration 0002 does for the first large tables."""
    if editor.connection.vendor == "postgresql":
        for table in ("diagnostics_label", "diagnostics_labelrollup"):
            editor.execute(f"ALTER TABLE {table} ALTER workspace_id SET STATISTICS 0")


class Migration(migrations.Migration):
    dependencies = [
        ("diagnostics", "0009_channel_names"),
        ("tenants", "0005_people"),
    ]

    operations = [
        migrations.AddField(
            model_name="advice",
            name="settled",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="eventrow",
            name="release_id",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="eventrow",
            name="team_id",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="eventrow",
            name="user_id",
            field=models.IntegerField(null=True),
        ),
        migrations.CreateModel(
            name="Budget",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("monthly_usd", models.TextField()),
                ("team", models.TextField(null=True)),
                ("user", models.TextField(null=True)),
                ("agent", models.TextField(null=True)),
                ("created_at", models.DateTimeField()),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tenants.tenant"
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tenants.workspace"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Discount",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("provider", models.TextField()),
                ("percent", models.TextField()),
                ("effective_from", models.DateTimeField()),
                ("created_at", models.DateTimeField()),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tenants.tenant"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="LabelRollup",
            fields=[
                ("time", models.BigIntegerField()),
                ("price_id", models.BigIntegerField()),
                ("tier", models.SmallIntegerField()),
                ("outcome", models.TextField()),
                ("bypass_reason", models.TextField()),
                ("reason", models.TextField()),
                ("write_ttl", models.IntegerField()),
                ("calls", models.BigIntegerField()),
                ("unpriced", models.BigIntegerField()),
                ("uncached", models.BigIntegerField()),
                ("cache_read", models.BigIntegerField()),
                ("cache_write", models.BigIntegerField()),
                ("output", models.BigIntegerField()),
                ("lost_uncached", models.BigIntegerField()),
                ("lost_written", models.BigIntegerField()),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "workspace",
                        "dimension",
                        "span",
                        "time",
                        "series",
                        "team_id",
                        "label_id",
                        "price_id",
                        "tier",
                        "outcome",
                        "bypass_reason",
                        "reason",
                        "write_ttl",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("dimension", models.TextField()),
                ("span", models.IntegerField()),
                ("team_id", models.IntegerField()),
                ("label_id", models.IntegerField()),
                (
                    "series",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="diagnostics.series",
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="tenants.workspace",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Label",
            fields=[
                ("id", models.AutoField(primary_key=True, serialize=False)),
                ("dimension", models.TextField()),
                ("name", models.TextField(null=True)),
                (
                    "workspace",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="tenants.workspace",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("workspace", "dimension", "name"), name="label_name")],
            },
        ),
        migrations.CreateModel(
            name="ProviderDay",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("provider", models.TextField()),
                ("day", models.DateField()),
                ("is_closed", models.BooleanField()),
                ("usage", models.JSONField()),
                ("imported_at", models.DateTimeField()),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tenants.tenant"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("tenant", "provider", "day"), name="provider_day")],
            },
        ),
        migrations.RunPython(tune, migrations.RunPython.noop),
    ]
