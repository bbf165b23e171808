"""The tables of prices and discounts."""

import uuid

from django.db import models

from tenants.workspaces.models import TenantOwned


class PriceSnapshot(TenantOwned):
    """A price that a tenant added, or a shipped one that priced one of its calls. Never changed."""

    uid = models.UUIDField(default=uuid.uuid4, unique=True)
    provider = models.TextField()
    model = models.TextField()
    # A `Price` as JSON, with its rates as decimal strings.
    definition = models.TextField()
    source = models.TextField(null=True)
    # A price that the tenant added has none. It keeps two workers from storing the same price twice.
    fingerprint = models.CharField(max_length=64, null=True)
    # For a price that is another one times an `Adjustment`, that other one.
    base = models.ForeignKey("self", models.CASCADE, "+", null=True, db_index=False)
    created_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "fingerprint"], name="price_fingerprint")]


class Discount(TenantOwned):
    """A share off a provider's list prices, from a time on. Never changed."""

    uid = models.UUIDField(default=uuid.uuid4, unique=True)
    provider = models.TextField()
    # A decimal string.
    percent = models.TextField()
    effective_from = models.DateTimeField()
    created_at = models.DateTimeField()
