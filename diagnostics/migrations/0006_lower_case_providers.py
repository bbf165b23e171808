"""A provider is the same in any letter case. Consents are left alone, so that none starts to cover calls by itself."""

from typing import Any

from django.db import migrations
from django.db.models import F
from django.db.models.functions import Greatest, Least, Lower


def lower_providers(apps: Any, schema_editor: Any) -> None:
    # A series keeps its name, which is its unique key. Reports go by the column.
    for name in ("Series", "PriceSnapshot"):
        apps.get_model("diagnostics", name).objects.exclude(provider=Lower("provider")).update(
            provider=Lower("provider")
        )
    _lower_findings(apps.get_model("diagnostics", "Finding").objects)
    rows = apps.get_model("tenants", "CapabilityRow").objects
    for row in rows.exclude(provider=Lower("provider")).order_by("id"):
        row.provider = row.provider.lower()
        # A row that was in lower case already has been the one in use.
        if not rows.filter(tenant_id=row.tenant_id, provider=row.provider, model=row.model).exists():
            row.save()


def _lower_findings(findings: Any) -> None:
    """The provider is part of a finding's key, so one may have to join another."""
    miscased = findings.exclude(provider=Lower("provider"))
    for row in list(miscased.values()):
        key = {name: row[name] for name in ("workspace_id", "time", "agent", "seat", "model", "verdict", "retention")}
        findings.filter(**key, provider=row["provider"]).delete()
        row["provider"] = row["provider"].lower()
        joined = findings.filter(**key, provider=row["provider"]).update(
            calls=F("calls") + row["calls"],
            tokens=F("tokens") + row["tokens"],
            first_time=Least("first_time", row["first_time"]),
            last_time=Greatest("last_time", row["last_time"]),
        )
        if not joined:
            findings.create(**row)


class Migration(migrations.Migration):
    dependencies = [("diagnostics", "0005_telemetry_notes"), ("tenants", "0002_append_only_ledger")]
    operations = [migrations.RunPython(lower_providers, migrations.RunPython.noop)]
