"""One download with all that an auditor needs for a period."""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
from django.template.loader import render_to_string
from django.utils import timezone

from diagnostics.compliance import provider_view, tables
from diagnostics.compliance.report import FindingInfo, report_of, strict_findings_in
from diagnostics.reconciliation.services import reconcile
from diagnostics.storage.calls import END_OF_TIME, from_micros
from diagnostics.storage.selection import Selection
from tenants.api.downloads import Archive
from tenants.consent.models import Consent
from tenants.consent.services import ConsentRecord, record_of, was_in_force
from tenants.database import snapshot
from tenants.keys.names import ActorNames
from tenants.ledger.changes import Actor
from tenants.ledger.exports import export_ledger
from tenants.web import formats
from tenants.web.tables import Table
from tenants.workspaces.models import Tenant


def evidence(actor: Actor, selection: Selection) -> Archive:
    """A zip of the printable report, the consents and findings as CSV, and the signed ledger."""
    start = None
    if selection.start:
        start = from_micros(selection.start)
    end = None
    if selection.end < END_OF_TIME:
        end = from_micros(selection.end)
    with snapshot(), timezone.override(UTC), formats.always_with_year():
        tenant = Tenant.objects.get()
        files = _files(tenant, selection, start, end)

    details = {
        "from": start,
        "to": end,
        "workspaces": [workspace.slug for workspace in selection.workspaces],
        **selection.labels,
        # The digests go into the ledger, so that its checkpoint signs these files too.
        "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
    }
    ledger = export_ledger(actor, "evidence.exported", details)
    members: list[tuple[str, Iterable[bytes]]] = [(name, [content]) for name, content in files.items()]
    members.append(("ledger.jsonl", ledger))
    return Archive(f"holacache-{tenant.slug}-evidence.zip", members)


def _files(tenant: Tenant, selection: Selection, start: datetime | None, end: datetime | None) -> dict[str, bytes]:
    """The files other than the ledger, by name. `start` and `end` are None where the period is open."""
    now = timezone.now()
    findings = strict_findings_in(selection)
    report = report_of(selection, findings.inside)
    first = start or from_micros(0)
    last = now
    if end:
        last = min(from_micros(selection.end - 1), now)
    consents = [consent for consent in tables.consents_of(selection) if was_in_force(consent, first, last)]
    workspace_names = [tables.workspace_name(workspace) for workspace in selection.workspaces]
    comparisons = reconcile(selection)
    context = {
        "unreported": provider_view.unreported_sentence(comparisons),
        "uncovered": provider_view.uncovered_sentence(comparisons),
        "tenant": tenant,
        "start": start,
        "end": end,
        "now": now,
        "workspace_names": workspace_names,
        "labels": selection.labels,
        "status": tables.verdict_sentence(report, "in this period"),
        "pending": report.pending,
        "left_out": _left_out(findings.uncertain),
        "classes": tables.class_amounts(report),
        "tables": [
            tables.matrix("Who could keep prompts", consents, selection.workspaces, first, last),
            *tables.finding_tables(report.findings).values(),
            *([provider_view.uncovered_writes(comparisons)] if comparisons else []),
            tables.history(consents),
        ],
    }
    return {
        "report.html": render_to_string("diagnostics/compliance/evidence.html", context).encode(),
        "consents.csv": _as_csv(_NamedConsent, _with_key_names(consents)),
        "findings.csv": _as_csv(FindingInfo, findings.inside),
    }


def _left_out(uncertain: list[FindingInfo]) -> str:
    """A sentence on the calls that may or may not be in the period, if there are any."""
    if not uncertain:
        return ""
    calls = sum(finding.calls for finding in uncertain)
    violations = sum(finding.calls for finding in uncertain if finding.kind == "violations")
    return (
        f"This leaves out {formats.counted(calls, 'call')}, with"
        f" {formats.counted(violations, 'violation')}, from an hour that the period starts or ends in."
        " Their exact times are no longer stored. A period of whole UTC hours has no such gap."
    )


class _NamedConsent(ConsentRecord, frozen=True, kw_only=True):
    recorded_by_name: str
    revoked_by_name: str


def _with_key_names(consents: list[Consent]) -> Iterator[_NamedConsent]:
    names = ActorNames()
    for consent in consents:
        yield _NamedConsent(
            **msgspec.structs.asdict(record_of(consent)),
            recorded_by_name=names.of(consent.recorded_by),
            revoked_by_name=names.of(consent.revoked_by or ""),
        )


def _as_csv(row_type: type[msgspec.Struct], rows: Iterable[Any]) -> bytes:
    """A column for each field, under its name in the API."""
    table = Table("", [field.encode_name for field in msgspec.structs.fields(row_type)])
    for row in rows:
        fields = msgspec.to_builtins(row)
        table.add(*(fields.get(name) for name in table.headings))
    return table.as_csv().content
