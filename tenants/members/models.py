"""Members, invitations, sign-in attempts and single sign-on identities, as stored."""

from django.conf import settings
from django.db import models

from tenants.workspaces.models import TenantOwned

# A choice.
NOTE_LENGTH = 100


class Member(TenantOwned):
    """A user's role in one tenant."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    role = models.CharField(max_length=16)
    created_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "user"], name="member_once")]


class Invitation(TenantOwned):
    """A link that one person can use, once."""

    inviter = models.CharField(max_length=200)
    note = models.CharField(max_length=NOTE_LENGTH)
    role = models.CharField(max_length=16)
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()


class Attempt(models.Model):
    """An attempt to sign in or to reset a password.

    It belongs to no tenant. It is in the database so that all web processes count it.
    """

    # The HMAC of an email address or of a network address.
    subject = models.CharField(max_length=64)
    time = models.DateTimeField()

    class Meta:
        indexes = [models.Index(fields=["subject", "time"], name="attempt_subject")]


class Identity(models.Model):
    """Who a person is at the single sign-on provider."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    issuer = models.CharField(max_length=500)
    subject = models.CharField(max_length=255)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["issuer", "subject"], name="identity_subject"),
            models.UniqueConstraint(fields=["issuer", "user"], name="identity_user"),
        ]
