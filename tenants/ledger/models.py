"""The ledger, as stored."""

import hashlib

from django.db import models

from tenants.workspaces.models import TenantOwned


class LedgerEntry(TenantOwned):
    """One change to a tenant. `seq` counts the tenant's entries from 1."""

    seq = models.BigIntegerField()
    # The entry in RFC 8785 form: the very bytes that the next entry's `prev` is the hash of.
    canonical = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "seq"], name="ledger_seq")]

    def sha256(self) -> str:
        return hashlib.sha256(self.canonical.encode()).hexdigest()
