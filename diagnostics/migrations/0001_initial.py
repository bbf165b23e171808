import uuid

import django.db.models.deletion
from django.db import migrations, models

import diagnostics.database


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Advice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("kind", models.CharField(max_length=32)),
                ("agent", models.TextField(null=True)),
                ("seat", models.TextField(null=True)),
                ("provider", models.TextField()),
                ("model", models.TextField()),
                ("saving_usd", models.TextField()),
                ("actionable", models.BooleanField()),
                ("change", models.JSONField()),
                ("evidence", models.JSONField()),
                ("based_on", models.JSONField()),
                ("old_settings", models.JSONField()),
                ("state", models.CharField(default="open", max_length=16)),
                ("applied_at", models.DateTimeField(null=True)),
                ("revision", models.BigIntegerField(null=True)),
                ("replaced", models.TextField(null=True)),
                ("realised", models.JSONField(null=True)),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tenants.tenant"
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tenants.workspace"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("kind", models.CharField(max_length=32)),
                ("subject", models.TextField()),
                ("labels", models.JSONField()),
                ("summary", models.TextField()),
                ("cause", models.TextField()),
                ("cost_usd", models.TextField(null=True)),
                ("baseline", models.FloatField(null=True)),
                ("fired_at", models.DateTimeField()),
                ("resolved_at", models.DateTimeField(null=True)),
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
        ),
        migrations.CreateModel(
            name="Channel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("kind", models.CharField(max_length=16)),
                ("address", models.TextField()),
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
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("payload", models.JSONField()),
                ("state", models.CharField(default="waiting", max_length=16)),
                ("attempts", models.JSONField(default=list)),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("created_at", models.DateTimeField()),
                (
                    "alert",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="diagnostics.alert"
                    ),
                ),
                (
                    "channel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="diagnostics.channel"
                    ),
                ),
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
            name="Finding",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "workspace",
                        "time",
                        "agent",
                        "seat",
                        "provider",
                        "model",
                        "verdict",
                        "retention",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("time", models.BigIntegerField()),
                ("agent", models.TextField()),
                ("seat", models.TextField()),
                ("provider", models.TextField()),
                ("model", models.TextField()),
                ("verdict", models.SmallIntegerField()),
                ("retention", models.IntegerField()),
                ("calls", models.BigIntegerField()),
                ("tokens", models.BigIntegerField()),
                ("first_time", models.BigIntegerField()),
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
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="PriceSnapshot",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("provider", models.TextField()),
                ("model", models.TextField()),
                ("definition", models.TextField()),
                ("source", models.TextField(null=True)),
                ("fingerprint", models.CharField(max_length=64, null=True)),
                ("created_at", models.DateTimeField()),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tenants.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Receipt",
            fields=[
                # The widest first, or PostgreSQL would pad them.
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "workspace", "digest", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("seq", models.BigIntegerField()),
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
                ("digest", models.BinaryField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Rework",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("provider", models.TextField()),
                ("since", models.BigIntegerField()),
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
            name="Series",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("agent", models.TextField(null=True)),
                ("seat", models.TextField(null=True)),
                ("provider", models.TextField()),
                ("model", models.TextField()),
                ("last_time", models.BigIntegerField(null=True)),
                ("last_outcome", models.TextField(null=True)),
                ("last_bypass_reason", models.TextField(null=True)),
                ("last_policy_revision", models.IntegerField(null=True)),
                ("last_prefix_tokens", models.IntegerField(null=True)),
                ("last_reason_time", models.BigIntegerField(null=True)),
                ("last_reason", models.TextField(null=True)),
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
            name="Rollup",
            fields=[
                ("time", models.BigIntegerField()),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "workspace",
                        "span",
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
                ("span", models.IntegerField()),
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
                    "workspace",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="tenants.workspace",
                    ),
                ),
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
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="EventRow",
            fields=[
                # The widest first, or PostgreSQL would pad them.
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "workspace", "seq", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("time", models.BigIntegerField()),
                ("seq", models.BigIntegerField()),
                ("received", models.BigIntegerField()),
                ("chain", models.BigIntegerField(null=True)),
                ("price_id", models.BigIntegerField(null=True)),
                ("lost", models.BigIntegerField(null=True)),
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
                ("ttl_seconds", models.IntegerField(null=True)),
                ("prefix_tokens", models.IntegerField(null=True)),
                ("latency_ms", models.IntegerField(null=True)),
                ("policy_revision", models.IntegerField(null=True)),
                ("uncached", models.IntegerField(null=True)),
                ("cache_read", models.IntegerField(null=True)),
                ("cache_write", models.IntegerField(null=True)),
                ("output", models.IntegerField(null=True)),
                ("last_write_ttl", models.IntegerField(null=True)),
                ("retention", models.IntegerField(null=True)),
                ("todo", models.SmallIntegerField(null=True)),
                ("tier", models.SmallIntegerField(null=True)),
                ("verdict", models.SmallIntegerField(null=True)),
                ("requested", models.BooleanField(null=True)),
                ("call_id", models.TextField()),
                ("provider_request_id", models.TextField(null=True)),
                ("run", models.TextField(null=True)),
                ("session", models.TextField(null=True)),
                ("outcome", models.TextField()),
                ("source", models.TextField()),
                ("service_tier", models.TextField(null=True)),
                ("bypass_reason", models.TextField(null=True)),
                ("stated_reason", models.TextField(null=True)),
                ("principal", models.TextField(null=True)),
                ("reuse_key", models.TextField(null=True)),
                ("segments", models.TextField(null=True)),
                ("write_split", models.TextField(null=True)),
                ("borrowed", models.TextField(null=True)),
                ("reason", models.TextField(null=True)),
            ],
            options={
                "db_table": "diagnostics_event",
            },
        ),
        migrations.CreateModel(
            name="SetAside",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("seq", models.BigIntegerField()),
                ("row", models.JSONField(null=True)),
                ("call_id", models.TextField()),
                ("error", models.TextField()),
                ("created_at", models.DateTimeField()),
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
            name="Stream",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("last_seq", models.BigIntegerField()),
                ("has_work", models.BooleanField()),
                ("purged_until", models.BigIntegerField(null=True)),
                ("purged_events", models.BigIntegerField(db_default=0)),
                ("purged_rollups", models.BigIntegerField(db_default=0)),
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
            name="Study",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("kind", models.CharField(max_length=16)),
                ("request", models.JSONField()),
                ("state", models.CharField(default="queued", max_length=16)),
                ("result", models.JSONField(null=True)),
                ("created_at", models.DateTimeField()),
                ("claimed_until", models.DateTimeField(db_index=True, null=True)),
                ("attempts", models.SmallIntegerField(default=0)),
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
        migrations.AddConstraint(
            model_name="alert",
            constraint=models.UniqueConstraint(
                condition=models.Q(("resolved_at", None)), fields=("tenant", "kind", "subject"), name="alert_firing"
            ),
        ),
        migrations.AddConstraint(
            model_name="pricesnapshot",
            constraint=models.UniqueConstraint(fields=("tenant", "fingerprint"), name="price_fingerprint"),
        ),
        migrations.AddConstraint(
            model_name="rework",
            constraint=models.UniqueConstraint(fields=("workspace", "provider"), name="rework_provider"),
        ),
        migrations.AddConstraint(
            model_name="series",
            constraint=models.UniqueConstraint(fields=("workspace", "name"), name="series_name"),
        ),
        migrations.AddIndex(
            model_name="eventrow",
            index=models.Index(fields=["workspace", "time"], name="event_time"),
        ),
        migrations.AddIndex(
            model_name="eventrow",
            index=models.Index(
                condition=models.Q(("todo__isnull", False)), fields=["workspace", "time"], name="event_todo"
            ),
        ),
        migrations.AddIndex(
            model_name="eventrow",
            index=models.Index(
                condition=models.Q(("chain__isnull", False)), fields=["workspace", "chain", "time"], name="event_chain"
            ),
        ),
        migrations.AddIndex(
            model_name="eventrow",
            index=models.Index(
                models.F("workspace"),
                diagnostics.database.IndexKey("run"),
                models.F("time"),
                condition=models.Q(("run__isnull", False)),
                name="event_run",
            ),
        ),
        migrations.AddConstraint(
            model_name="setaside",
            constraint=models.UniqueConstraint(fields=("workspace", "seq"), name="set_aside_seq"),
        ),
        migrations.AddConstraint(
            model_name="stream",
            constraint=models.UniqueConstraint(fields=("workspace",), name="stream_workspace"),
        ),
    ]
