"""The stored advice, and the autopilot that applies it."""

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


# The autopilot's tables are here, in a layer below `retention`, which exports and deletes them.


class Autopilot(TenantOwned):
    """A workspace's switch. A workspace with no row has it off."""

    workspace = models.OneToOneField(Workspace, on_delete=models.CASCADE, related_name="+")
    enabled = models.BooleanField(default=False)
    # The names of the policy settings that it may change.
    settings = models.JSONField(default=list)
    # The tenant's revision when it was first turned on.
    first_revision = models.BigIntegerField(null=True)
    # The entries, in words, that its last run would have changed if a person had not edited them.
    left_alone = models.JSONField(default=list)


class AutopilotStep(TenantOwned):
    """A revision of the policy that the autopilot made."""

    workspace = models.ForeignKey(Workspace, on_delete=models.CASCADE, related_name="+")
    advice = models.ForeignKey(Advice, on_delete=models.CASCADE, related_name="+")
    # `applied` or `undone`.
    action = models.CharField(max_length=16)
    # The seat's TTL and keep-alive in force, by the setting's name.
    before = models.JSONField()
    after = models.JSONField()
    reason = models.TextField()
    revision = models.BigIntegerField()
    created_at = models.DateTimeField()
