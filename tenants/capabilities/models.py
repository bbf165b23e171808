"""A tenant's own capability rows, as stored."""

from django.db import models

from holacache_client.rules.labels import MODEL_LENGTH, NAME_LENGTH
from tenants.workspaces.models import TenantOwned


class CapabilityRow(TenantOwned):
    """What a tenant says about how one model caches."""

    provider = models.CharField(max_length=NAME_LENGTH)
    model = models.CharField(max_length=MODEL_LENGTH)
    # Only the fields that the tenant gave, so that the rest follow the shipped row through upgrades.
    fields = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "provider", "model"], name="capability_model")]
