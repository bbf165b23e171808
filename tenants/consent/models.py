"""Consents, as stored."""

import uuid

from django.db import models

from holacache_client.rules.labels import MODEL_LENGTH, NAME_LENGTH
from tenants.workspaces.models import TenantOwned, Workspace

# Choices: the longest notice address, and the longest name or version.
URL_LENGTH = 2000
TEXT_LENGTH = 200


class Consent(TenantOwned):
    """Permission for a provider to keep prompts.

    It is never edited or deleted, except that a revocation fills the last two fields, once.
    """

    uid = models.UUIDField(default=uuid.uuid4, unique=True)
    provider = models.CharField(max_length=NAME_LENGTH)
    workspace = models.ForeignKey(Workspace, null=True, on_delete=models.RESTRICT, related_name="+")
    model = models.CharField(max_length=MODEL_LENGTH, null=True)
    max_retention_seconds = models.IntegerField(null=True)
    notice_url = models.CharField(max_length=URL_LENGTH, null=True)
    notice_version = models.CharField(max_length=TEXT_LENGTH, null=True)
    notice_sha256 = models.CharField(max_length=64, null=True)
    approved_by = models.CharField(max_length=TEXT_LENGTH, null=True)
    expires_at = models.DateTimeField(null=True)
    recorded_by = models.CharField(max_length=TEXT_LENGTH)
    recorded_at = models.DateTimeField()
    revoked_by = models.CharField(max_length=TEXT_LENGTH, null=True)
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["tenant", "expires_at"], name="consent_expiry")]
