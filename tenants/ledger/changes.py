"""Every change to a tenant goes through `audited_change`, which orders it, records it and tells the agents."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
import rfc8785
from django.db import transaction
from django.utils import timezone

from tenants.ledger.models import LedgerEntry
from tenants.workspaces.models import Tenant, Workspace

LEDGER_FORMAT = 1


class Actor(NamedTuple):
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
    def __init__(self, tenant: Tenant, actor: Actor) -> None:
        self.tenant = tenant
        self.actor = actor
        self.time = actor.simulated_time or timezone.now()

    def publish(self, workspace: Workspace | None = None) -> int:
        """Give one workspace's bundle, or else all of the tenant's, the next revision."""
        self.tenant.revision += 1
        self.tenant.save(update_fields=["revision"])
        affected = Workspace.objects.filter(id=workspace.id) if workspace else Workspace.objects.all()
        affected.update(revision=self.tenant.revision)
        return self.tenant.revision

    def record(self, action: str, subject: str, before: object = None, after: object = None) -> LedgerEntry:
        last = LedgerEntry.objects.order_by("seq").last()
        entry = AuditEntry(
            v=LEDGER_FORMAT,
            tenant=self.tenant.slug,
            seq=last.seq + 1 if last else 1,
            time=self.time,
            actor=self.actor.name,
            action=action,
            object=subject,
            before=before,
            after=after,
            prev=hashlib.sha256(last.canonical.encode()).hexdigest() if last else None,
        )
        canonical = rfc8785.dumps(msgspec.to_builtins(entry, str_keys=True)).decode()
        return LedgerEntry.objects.create(tenant=self.tenant, seq=entry.seq, canonical=canonical)


@contextmanager
def audited_change(actor: Actor) -> Iterator[Change]:
    """One transaction, with the tenant locked so that the chain cannot fork."""
    with transaction.atomic():
        # `no_key` lets jobs go on inserting rows that refer to the tenant.
        yield Change(Tenant.objects.select_for_update(no_key=True).get(id=actor.tenant_id), actor)
