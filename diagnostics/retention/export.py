"""All of a tenant's data, as one JSON Lines file for each kind."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from django.db.models import QuerySet

from diagnostics.retention.exported_columns import EXPORTED_TABLES, ExportedTable
from diagnostics.storage.models.events import EventRow
from diagnostics.storage.models.labels import LabelRollup
from diagnostics.storage.models.rollups import Rollup
from diagnostics.storage.packing import Unpacker
from diagnostics.storage.selection import Selection, first_calls
from diagnostics.storage.store import EventStore
from tenants.api.downloads import Archive
from tenants.ledger.changes import Actor
from tenants.ledger.exports import export_ledger
from tenants.workspaces.models import Workspace

# A choice: the rows that an export holds in memory at a time.
_BATCH_SIZE = 2000


def export_tenant(actor: Actor, slug: str) -> Archive:
    """The tenant's archive. Its tables and events are read only as it is downloaded."""
    files: dict[str, Iterable[bytes]] = {"ledger.jsonl": export_ledger(actor, "tenant.exported")}
    for table in EXPORTED_TABLES:
        files[f"tables/{table.name}.jsonl"] = _rows(table)
    for workspace in Workspace.objects.all():
        files[f"events/{workspace.slug}.jsonl"] = _events(workspace)
    return Archive(f"holacache-{slug}.zip", files.items())


def _rows(table: ExportedTable) -> Iterator[bytes]:
    rows: QuerySet[Any] = table.model._default_manager.all()
    if table.model is Workspace:
        # Deleted ones too, since their consents and findings name them.
        rows = Workspace.with_deleted.all()
    elif table.model in (Rollup, LabelRollup):
        rows = Selection(list(Workspace.objects.all())).of_any_time(rows)
    json_columns = table.json_columns.split()
    for row in rows.values(*table.columns.split()).iterator(_BATCH_SIZE):
        decoded = {name: json.loads(row[name]) for name in json_columns if row[name]}
        yield msgspec.json.encode(row | decoded) + b"\n"


def _events(workspace: Workspace) -> Iterator[bytes]:
    """The workspace's events as they were sent, so that they can be sent again."""
    store = EventStore(workspace)
    unpacker = Unpacker(store)
    events = Selection([workspace]).of_any_time(EventRow.objects.all()).order_by("seq")
    last_seq = 0
    while calls := first_calls(events.filter(seq__gt=last_seq), _BATCH_SIZE):
        unpacker.unpack(calls)
        yield msgspec.json.Encoder().encode_lines([sent.event for sent in store.as_sent(calls)])
        last_seq = calls[-1].seq
