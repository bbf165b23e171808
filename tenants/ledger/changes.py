"""Every change to a tenant goes through `audited_change`, which orders it, records it and tells the agents."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import msgspec
import rfc8785
from django.db import transaction
from django.utils import timezone

from tenants.ledger.models import LedgerEntry
from tenants.workspaces.models import Tenant, Workspace
from tenants.workspaces.schedule import check_within

# The version of an entry's format, which each entry gives as `v`.
LEDGER_FORMAT = 1


class Actor(NamedTuple):
    """Who makes a change, and in which tenant."""

    tenant_id: int
    # As the ledger shows it: `key:ID`, `user:EMAIL`, `command:NAME` or `job:NAME`.
    name: str
    # Only the demo has a clock of its own.
    simulated_time: datetime | None = None


class AuditEntry(msgspec.Struct):
    """One change. `prev` is the SHA-256 of the entry before, in RFC 8785 form, and null in the first."""

    v: int
    tenant: str
    seq: int
    time: datetime
    actor: str
    action: str
    object: str
    before: Any
    after: Any
    prev: str | None


class Change:
    """A change in progress, as `audited_change` gives it."""

    def __init__(self, tenant: Tenant, actor: Actor) -> None:
        self.tenant = tenant
        self.actor = actor
        self.time = actor.simulated_time or timezone.now()

    def publish(self, workspace: Workspace | None = None, subject: str = "", is_policy: bool = False) -> int:
        """Give one workspace's bundle, or else all of the tenant's, the next revision.

        `subject` says that the change concerns only one `provider`, or one `provider/model`. An empty one concerns
        every call. A change of policy needs none, since its revisions show which calls it concerns.
        """
        self.tenant.revision += 1
        self.tenant.save(update_fields=["revision"])
        affected = Workspace.objects.all()
        if workspace:
            affected = affected.filter(id=workspace.id)
        for row in affected:
            # With nothing on record, its last change may have concerned any call.
            row.other_changes = row.other_changes or {"": row.revision}
            row.revision = self.tenant.revision
            if not is_policy:
                row.other_changes[subject] = row.revision
            row.save(update_fields=["revision", "other_changes"])
        return self.tenant.revision

    def record(self, action: str, subject: str, before: object = None, after: object = None) -> LedgerEntry:
        """Append an entry to the ledger, linked by hash to the one before it."""
        last = LedgerEntry.objects.order_by("seq").last()
        if last is None:
            seq = 1
            previous_hash = None
        else:
            seq = last.seq + 1
            previous_hash = last.sha256()
        entry = AuditEntry(
            v=LEDGER_FORMAT,
            tenant=self.tenant.slug,
            seq=seq,
            time=self.time,
            actor=self.actor.name,
            action=action,
            object=subject,
            before=before,
            after=after,
            prev=previous_hash,
        )
        canonical = rfc8785.dumps(msgspec.to_builtins(entry, str_keys=True)).decode()
        return LedgerEntry.objects.create(tenant=self.tenant, seq=entry.seq, canonical=canonical)


@contextmanager
def audited_change(actor: Actor) -> Iterator[Change]:
    """Run a change in one transaction, with the tenant locked so that the hash chain cannot fork."""
    with transaction.atomic():
        # `no_key` lets jobs go on inserting rows that refer to the tenant.
        tenant = Tenant.objects.select_for_update(no_key=True).get(id=actor.tenant_id)
        yield Change(tenant, actor)
        if not actor.name.startswith("job:"):
            # It may have ended an alert, or left something to purge.
            check_within(tenant.id, timedelta(0))
