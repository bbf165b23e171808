"""One download with all that an auditor needs for a period."""

import hashlib
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import msgspec
from django.template.loader import render_to_string
from django.utils import timezone

from diagnostics.compliance import tables
from diagnostics.compliance.report import FindingInfo, compliance, findings_in
from diagnostics.storage.calls import END_OF_TIME, from_micros
from diagnostics.storage.selection import Selection
from tenants.api.downloads import Archive
from tenants.consent.services import ConsentRecord, record_of, was_in_force
from tenants.database import snapshot
from tenants.ledger.changes import Actor
from tenants.ledger.exports import export_ledger
from tenants.web import formats
from tenants.web.tables import Cell, Table
from tenants.workspaces.models import Tenant


def evidence(actor: Actor, selection: Selection) -> Archive:
    start = from_micros(selection.start) if selection.start else None
    end = from_micros(selection.end) if selection.end < END_OF_TIME else None
    with snapshot(), timezone.override(UTC), formats.always_with_year():
        tenant = Tenant.objects.get()
        files = _files(tenant, selection, start, end)
    # In the ledger, so that the checkpoint signs these files too.
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    filters = {"from": start, "to": end, "workspaces": [each.slug for each in selection.workspaces], **selection.labels}
    ledger = export_ledger(actor, "evidence.exported", filters | {"sha256": digests})
    parts: dict[str, Iterable[bytes]] = {name: [content] for name, content in files.items()}
    return Archive(f"holacache-{tenant.slug}-evidence.zip", [*parts.items(), ("ledger.jsonl", ledger)])


def _files(tenant: Tenant, selection: Selection, start: datetime | None, end: datetime | None) -> dict[str, bytes]:
    now, report = timezone.now(), compliance(selection)
    first, last = start or from_micros(0), min(from_micros(selection.end - 1), now) if end else now
    consents = [each for each in tables.consents_of(selection) if was_in_force(each, first, last)]
    context = {
        "tenant": tenant,
        "start": start,
        "end": end,
        "now": now,
        "selection": selection,
        "status": tables.verdict_sentence(report, "in this period"),
        "pending": report.pending,
        "classes": [(words, getattr(report, name)) for name, words in tables.CLASS_WORDS.items()],
        "tables": [
            tables.matrix("Who could keep prompts", consents, selection.workspaces, first, last),
            *tables.finding_tables(report.findings).values(),
            tables.history(consents),
        ],
    }
    return {
        "report.html": render_to_string("diagnostics/compliance/evidence.html", context).encode(),
        "consents.csv": _as_csv(ConsentRecord, map(record_of, consents)),
        "findings.csv": _as_csv(FindingInfo, findings_in(selection)),
    }


def _as_csv(shape: type[msgspec.Struct], rows: Iterable[Any]) -> bytes:
    table = Table("", [field.encode_name for field in msgspec.structs.fields(shape)])
    for row in rows:
        table.add(*map(Cell, msgspec.to_builtins(row).values()))
    return table.as_csv().content
