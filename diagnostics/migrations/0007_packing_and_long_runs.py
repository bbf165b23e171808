"""Packed segments, the sums of long runs, and erasure in batches. No large table is rewritten."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("diagnostics", "0006_lower_case_providers"),
        ("tenants", "0003_schedule"),
    ]

    operations = [
        migrations.CreateModel(
            name="LongRun",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("last_time", models.BigIntegerField()),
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
        ),
        migrations.CreateModel(
            name="PurgedMonth",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("month", models.DateField()),
                ("last_seq", models.BigIntegerField()),
                ("last_time", models.BigIntegerField()),
                ("next_first_byte", models.IntegerField(null=True)),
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
        ),
        migrations.CreateModel(
            name="RunRollup",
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
                        "long_run_id",
                        "time",
                        "series",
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
                ("long_run_id", models.BigIntegerField()),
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
            name="SessionTail",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("session_key", models.BigIntegerField()),
                ("seq", models.BigIntegerField()),
                ("content", models.BinaryField()),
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
        ),
        migrations.AddField(
            model_name="eventrow",
            name="base_distance",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="eventrow",
            name="is_crowded",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="eventrow",
            name="is_loss_final",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="eventrow",
            name="long_run_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="eventrow",
            name="packed",
            field=models.BinaryField(null=True),
        ),
        migrations.AddField(
            model_name="reprocessrequest",
            name="after_seq",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="reprocessrequest",
            name="is_upgrade",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="series",
            name="erased_until_seq",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddIndex(
            model_name="series",
            index=models.Index(
                condition=models.Q(("erased_until_seq__isnull", False)), fields=["workspace"], name="series_deleted"
            ),
        ),
        migrations.AddIndex(
            model_name="longrun",
            index=models.Index(fields=["workspace", "last_time"], name="long_run_time"),
        ),
        migrations.AddConstraint(
            model_name="longrun",
            constraint=models.UniqueConstraint(fields=("workspace", "name"), name="long_run_name"),
        ),
        migrations.AddConstraint(
            model_name="purgedmonth",
            constraint=models.UniqueConstraint(fields=("workspace", "month"), name="purged_month"),
        ),
        migrations.AddConstraint(
            model_name="sessiontail",
            constraint=models.UniqueConstraint(fields=("workspace", "session_key"), name="tail_session"),
        ),
    ]
