"""The stored revisions of policy documents."""

from django.db import models

from tenants.workspaces.models import TenantOwned, Workspace


class PolicyRevision(TenantOwned):
    """One version of the tenant's document or, with a workspace, of that workspace's."""

    workspace = models.ForeignKey(Workspace, null=True, on_delete=models.CASCADE, related_name="+")
    revision = models.BigIntegerField()
    # JSON as text, because PostgreSQL's jsonb would reorder what the author wrote.
    document = models.TextField()
    actor = models.CharField(max_length=200)
    created_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "revision"], name="policy_revision")]
