"""All of a tenant's data, as one JSON Lines file for each kind."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from django.apps import apps
from django.db.models import Model, QuerySet

from diagnostics.replay.models import ReplayJob
from diagnostics.storage.models.events import EventRow, Receipt, WorkspaceCursor
from diagnostics.storage.models.rollups import ReprocessRequest
from diagnostics.storage.selection import first_calls
from diagnostics.storage.store import EventStore
from tenants.api.downloads import Archive
from tenants.ledger.changes import Actor
from tenants.ledger.exports import export_ledger
from tenants.ledger.models import LedgerEntry
from tenants.members.models import Member
from tenants.workspaces.models import Tenant, Workspace

_BATCH_SIZE = 2000
_SECRETS = ("address", "digest", "hashing_key")
_HOLDS_JSON = ("document", "definition", "replaced")
# These have files in their public form, or are the job's own bookkeeping.
_NOT_AS_ROWS = (EventRow, LedgerEntry, Receipt, ReprocessRequest, WorkspaceCursor, ReplayJob)


def export_tenant(actor: Actor, slug: str) -> Archive:
    files: dict[str, Iterable[bytes]] = {"ledger.jsonl": export_ledger(actor, "tenant.exported")}
    for model in (each for app in ("tenants", "diagnostics") for each in apps.get_app_config(app).get_models()):
        is_the_tenants = model is Tenant or hasattr(model, "tenant") or hasattr(model, "workspace")
        if is_the_tenants and model not in _NOT_AS_ROWS:
            files[f"tables/{model._meta.model_name}.jsonl"] = _rows(model)
    for workspace in Workspace.objects.all():
        files[f"events/{workspace.slug}.jsonl"] = _events(workspace)
    return Archive(f"holacache-{slug}.zip", files.items())


def _rows(model: type[Model]) -> Iterator[bytes]:
    names = [field.attname for field in model._meta.concrete_fields if field.name not in _SECRETS]
    rows: QuerySet[Any] = Workspace.ever.all() if model is Workspace else model._default_manager.all()
    for row in rows.values(*names, *(["user__email"] if model is Member else [])).iterator(_BATCH_SIZE):
        yield msgspec.json.encode(row | {name: json.loads(row[name]) for name in _HOLDS_JSON if row.get(name)}) + b"\n"


def _events(workspace: Workspace) -> Iterator[bytes]:
    """As they were sent, so that they can be sent again."""
    store, events, reached = EventStore(workspace), EventRow.objects.filter(workspace=workspace).order_by("seq"), 0
    while calls := first_calls(events.filter(seq__gt=reached), _BATCH_SIZE):
        labels, reached = store.labels(calls), calls[-1].seq
        yield b"".join(msgspec.json.encode(call.as_sent(labels[call.series_id]).event) + b"\n" for call in calls)
