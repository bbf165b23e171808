"""API keys, as stored."""

import uuid

from django.db import models

from holacache_client.rules.labels import NAME_LENGTH
from tenants.workspaces.models import TenantOwned, Workspace

# A choice.
KEY_NAME_LENGTH = 100


class Key(TenantOwned):
    """An API key. Only the hash of its secret is kept."""

    uid = models.UUIDField(default=uuid.uuid4, unique=True)
    name = models.CharField(max_length=KEY_NAME_LENGTH)
    role = models.CharField(max_length=16)
    workspace = models.ForeignKey(Workspace, null=True, on_delete=models.CASCADE, related_name="+")
    agent = models.CharField(max_length=NAME_LENGTH, null=True)
    team = models.TextField(null=True)
    user = models.TextField(null=True)
    # A plain SHA-256 is enough: the key is 256 random bits, not a password.
    digest = models.CharField(max_length=64, unique=True)
    # The actor, as the ledger names it.
    created_by = models.TextField(null=True)
    created_at = models.DateTimeField()
    expires_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)
