"""The stored advice."""

import uuid

from django.db import models

from holacache_client.rules.dimensions import PolicyTarget
from tenants.workspaces.models import TenantOwned, Workspace


class Advice(TenantOwned):
    """A suggested change for one seat and model, and what became of it."""

    uid = models.UUIDField(default=uuid.uuid4, unique=True)
    workspace = models.ForeignKey(Workspace, on_delete=models.CASCADE, related_name="+")
    kind = models.CharField(max_length=32)
    agent = models.TextField(null=True)
    seat = models.TextField(null=True)
    provider = models.TextField()
    model = models.TextField()
    # A decimal string.
    saving_usd = models.TextField()
    actionable = models.BooleanField()
    # A `Change` and an `Evidence`.
    change = models.JSONField()
    evidence = models.JSONField()
    # The revisions of the tenant's document and the workspace's that it was worked out under.
    based_on = models.JSONField()
    # The settings that the seat ran under, so that later calls can be replayed under them.
    old_settings = models.JSONField()

    # `open`, `applied` or `undone`.
    state = models.CharField(max_length=16, default="open")
    applied_at = models.DateTimeField(null=True)
    # The revision of the policy that applying it made.
    revision = models.BigIntegerField(null=True)
    # The workspace's policy before it was applied. JSON as text, so that PostgreSQL keeps its order.
    replaced = models.TextField(null=True)
    # A `Realised`: what it has saved since.
    realised = models.JSONField(null=True)
    # The part of that which is no longer replayed.
    settled = models.JSONField(null=True)

    @property
    def target(self) -> PolicyTarget:
        return PolicyTarget(self.agent, self.seat, self.provider, self.model)
