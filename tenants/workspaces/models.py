"""Tenants, workspaces, and the base of every model that belongs to a tenant."""

import secrets
import uuid
from typing import ClassVar, Self

from django.db import models
from django.utils import timezone
from django_scopes import ScopedManager

# A choice.
SLUG_LENGTH = 64
# 256 random bits, which are stored as 64 hex digits.
_HASHING_KEY_BYTES = 32


def new_hashing_key() -> str:
    return secrets.token_hex(_HASHING_KEY_BYTES)


class Tenant(models.Model):
    """An organisation, whose data is kept apart from every other's."""

    uid = models.UUIDField(default=uuid.uuid4, unique=True)
    slug = models.CharField(max_length=SLUG_LENGTH, unique=True)
    # Counts every change that reaches a bundle, and only rises within an epoch.
    revision = models.BigIntegerField(default=0)
    epoch = models.UUIDField(default=uuid.uuid4)
    is_simulated = models.BooleanField(default=False)
    raw_event_days = models.IntegerField(default=90)
    rollup_months = models.IntegerField(default=25)
    # None keeps receipts for the default time.
    receipt_months = models.IntegerField(null=True)
    # When its alerts, advice and purge are next to be seen to.
    check_due_at = models.DateTimeField(default=timezone.now, null=True, db_index=True)
    created_at = models.DateTimeField(default=timezone.now)
    # Set only while a large tenant is being erased.
    deleted_at = models.DateTimeField(null=True)

    objects: ClassVar[models.Manager[Self]] = ScopedManager(tenant="id")


class TenantOwned(models.Model):
    """A row that belongs to one tenant. A query with no tenant in scope raises an error."""

    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, related_name="+")

    objects: ClassVar[models.Manager[Self]] = ScopedManager(tenant="tenant")

    class Meta:
        abstract = True


class _Undeleted(models.Manager["Workspace"]):
    def get_queryset(self) -> models.QuerySet["Workspace"]:
        return super().get_queryset().filter(deleted_at=None)


class Workspace(TenantOwned):
    """An environment or a team in a tenant.

    A deleted workspace keeps its row, because its consents and findings outlive it.
    """

    # Four bytes, since every key of the large tables starts with it.
    id = models.AutoField(primary_key=True)
    uid = models.UUIDField(default=uuid.uuid4, unique=True)
    slug = models.CharField(max_length=SLUG_LENGTH)
    # The tenant's revision when this workspace's bundle last changed.
    revision = models.BigIntegerField(default=0)
    # By `Change.publish`'s subject: the revision of the last change that was not one of policy. None if not known.
    other_changes = models.JSONField(null=True)
    privacy_revision = models.IntegerField(default=1)
    # Whether OTLP's `user.email` names a call's user. None is false, and spares SQLite remaking the table.
    record_emails = models.BooleanField(null=True)
    hashing_key = models.CharField(max_length=64, default=new_hashing_key)
    created_at = models.DateTimeField(default=timezone.now)
    deleted_at = models.DateTimeField(null=True)

    objects: ClassVar[models.Manager[Self]] = ScopedManager(tenant="tenant", _manager_class=_Undeleted)
    # Unlike `objects`, this includes deleted workspaces.
    with_deleted: ClassVar[models.Manager[Self]] = ScopedManager(tenant="tenant")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["tenant", "slug"], condition=models.Q(deleted_at=None), name="workspace_slug"
            )
        ]
