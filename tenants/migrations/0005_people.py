"""Keys that are bound to a team or a user, the choice to record emails, and erased users."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0004_forms_and_key_makers"),
    ]

    operations = [
        migrations.AddField(
            model_name="key",
            name="team",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="key",
            name="user",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="workspace",
            name="record_emails",
            field=models.BooleanField(null=True),
        ),
        migrations.CreateModel(
            name="ErasedUser",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64)),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tenants.tenant"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("tenant", "digest"), name="erased_user")],
            },
        ),
    ]
