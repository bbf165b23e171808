"""The providers' daily totals. They are no events, and join no other report."""

from django.db import models

from tenants.workspaces.models import TenantOwned


class ProviderDay(TenantOwned):
    """One UTC day of a provider's reports."""

    provider = models.TextField()
    day = models.DateField()
    # False while the provider may still add to it.
    is_closed = models.BooleanField()
    # A list of `ModelUsage`.
    usage = models.JSONField()
    imported_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "provider", "day"], name="provider_day")]
