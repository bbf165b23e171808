"""Alerts, the channels that they go to, and each delivery to a channel."""

import uuid

from django.db import models

from tenants.workspaces.models import TenantOwned, Workspace


class Alert(TenantOwned):
    uid = models.UUIDField(default=uuid.uuid4, unique=True)
    kind = models.CharField(max_length=32)
    # What it is about, from `subject_of`. For each kind and subject, only one alert can be firing.
    subject = models.TextField()
    workspace = models.ForeignKey(Workspace, null=True, on_delete=models.CASCADE, related_name="+")
    labels = models.JSONField()
    summary = models.TextField()
    cause = models.TextField()
    cost_usd = models.TextField(null=True)
    # For `share_drop`: the cached share before the drop. It is stored, or the low share would soon count as usual.
    # For a group: its size when it was announced.
    baseline = models.FloatField(null=True)
    fired_at = models.DateTimeField()
    resolved_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["tenant", "kind", "subject"], condition=models.Q(resolved_at=None), name="alert_firing"
            )
        ]


class Channel(TenantOwned):
    """A destination for alerts."""

    uid = models.UUIDField(default=uuid.uuid4, unique=True)
    kind = models.CharField(max_length=16)
    # An email address or a URL. Slack's URL is a secret, so only a URL's host is ever shown.
    address = models.TextField()
    name = models.TextField(null=True)
    created_at = models.DateTimeField()


class Delivery(TenantOwned):
    """One message to one channel, and the attempts to send it."""

    uid = models.UUIDField(default=uuid.uuid4, unique=True)
    channel = models.ForeignKey(Channel, on_delete=models.CASCADE, related_name="+")
    # None for a test, and for a step of the autopilot.
    alert = models.ForeignKey(Alert, null=True, on_delete=models.CASCADE, related_name="+")
    payload = models.JSONField()
    # `waiting`, `delivered` or `failed`.
    state = models.CharField(max_length=16, default="waiting")
    # The time and the result of each attempt.
    attempts = models.JSONField(default=list)
    # When the next attempt is due. None once it is delivered or has failed.
    due_at = models.DateTimeField(null=True, db_index=True)
    created_at = models.DateTimeField()
