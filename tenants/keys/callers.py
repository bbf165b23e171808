"""Finds who is calling, from their bearer key.

It makes one query and has no cache, so that a revocation holds at once in every process.
"""

from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from django.db import OperationalError, connection
from django.utils import timezone

from holacache_client.rules.errors import FieldError
from tenants.database import fetch_one_prepared, without_waiting
from tenants.errors import Unauthenticated
from tenants.keys.services import digest_of
from tenants.ledger.changes import Actor


class Caller(NamedTuple):
    """A key, its tenant and its workspace. The fields are in the order of the columns of `_FIND_CALLER`."""

    key_id: UUID | str
    role: str
    agent: str | None
    team: str | None
    user: str | None
    tenant_id: int
    tenant_slug: str
    # 0 for a key that opens the whole tenant.
    workspace_id: int
    # These three decide the bundle's ETag, so that an unchanged poll needs no second query.
    epoch: UUID | str
    revision: int
    lapsed_consents: int

    @property
    def bound_labels(self) -> dict[str, str]:
        labels = {"agent": self.agent, "team": self.team, "user": self.user}
        return {name: value for name, value in labels.items() if value}

    @property
    def actor(self) -> Actor:
        return Actor(self.tenant_id, f"key:{UUID(str(self.key_id))}")


# How often a key's last use is stored. It is coarse, so that a poll hardly ever writes.
_LAST_USE_PRECISION = timedelta(minutes=10)
# This is raw SQL, because the ORM would take two thirds of a poll's time. It needs no scope: it finds the tenant.
# The last column says whether the stored last use is out of date.
_FIND_CALLER = """
    SELECT k.uid, k.role, k.agent, k.team, k."user", t.id, t.slug,
           COALESCE(w.id, 0), t.epoch, COALESCE(w.revision, 0),
           (SELECT COUNT(*) FROM tenants_consent c
            WHERE c.tenant_id = t.id AND c.expires_at <= %s AND c.revoked_at IS NULL
              AND (c.workspace_id IS NULL OR c.workspace_id = w.id)),
           k.last_used_at IS NULL OR k.last_used_at < %s
    FROM tenants_key k
    JOIN tenants_tenant t ON t.id = k.tenant_id
    LEFT JOIN tenants_workspace w ON w.id = k.workspace_id
    WHERE k.digest = %s AND (k.expires_at IS NULL OR k.expires_at > %s)
"""


def identify(authorization: str) -> Caller:
    """The caller whose key is in an Authorization header. It also notes that the key was used."""
    # OpenTelemetry's variable holds the space as %20, and Claude Code sends that on without decoding it.
    scheme, _, secret = authorization.strip().replace("%20", " ").partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated(FieldError("Authorization", "must be 'Bearer', a space and a key"))
    now = timezone.now()
    digest = digest_of(secret.strip())
    sql_now = connection.ops.adapt_datetimefield_value(now)
    sql_stale_before = connection.ops.adapt_datetimefield_value(now - _LAST_USE_PRECISION)
    row = fetch_one_prepared(_FIND_CALLER, [sql_now, sql_stale_before, digest, sql_now])
    if row is None:
        raise Unauthenticated(FieldError("Authorization", "holds a key that is unknown, expired or revoked"))
    *caller_fields, last_use_is_stale = row
    if last_use_is_stale:
        # A failed write is ignored, so that agents still get their policy when the disk is full or another writes.
        with suppress(OperationalError), without_waiting(), connection.cursor() as cursor:
            cursor.execute("UPDATE tenants_key SET last_used_at = %s WHERE digest = %s", [sql_now, digest])
    return Caller(*caller_fields)
