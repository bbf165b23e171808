"""The users who have been erased."""

from django.db import models

from tenants.workspaces.models import TenantOwned


class ErasedUser(TenantOwned):
    """It keeps the name from being stored again."""

    # An HMAC of the name, under the server's secret key, which is not in the database.
    digest = models.CharField(max_length=64)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "digest"], name="erased_user")]
