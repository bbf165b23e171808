"""The stored state of a replay job."""

import uuid

from django.db import models

from tenants.workspaces.models import TenantOwned, Workspace


class ReplayJob(TenantOwned):
    """A long job over the raw events: a replay, a refresh of the advice, or a run of the autopilot."""

    uid = models.UUIDField(default=uuid.uuid4, unique=True)
    # `replay`, `advice` or `autopilot`.
    kind = models.CharField(max_length=16)
    # None for a job over all of the tenant's workspaces.
    workspace = models.ForeignKey(Workspace, null=True, on_delete=models.CASCADE, related_name="+")
    request = models.JSONField()
    state = models.CharField(max_length=16, default="queued")
    result = models.JSONField(null=True)
    created_at = models.DateTimeField()
    # A worker that dies stops renewing this, and another starts the job again. None once the job has ended.
    claimed_until = models.DateTimeField(db_index=True, null=True)
    attempts = models.SmallIntegerField(default=0)

    class Meta:
        db_table = "diagnostics_study"
