"""The auditor's pages."""

from dataclasses import replace
from datetime import UTC
from functools import cached_property
from typing import Any

import msgspec
from django.db.models import JSONField, TextField
from django.db.models.fields.json import KT
from django.db.models.functions import Cast
from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone

from diagnostics.compliance import tables
from diagnostics.compliance.evidence import evidence
from diagnostics.compliance.report import compliance
from diagnostics.reports.pages.filters import FilteredPage
from diagnostics.storage.calls import END_OF_TIME, SECOND, from_micros, to_micros
from diagnostics.storage.models.rollups import DAY
from diagnostics.storage.selection import Selection
from holacache_client.rules.dimensions import PolicyTarget
from tenants.api.fields import Input, Text, WholeNumber
from tenants.keys.roles import AUDITORS
from tenants.ledger.changes import AuditEntry
from tenants.ledger.exports import check_chain, ledger_download
from tenants.ledger.models import LedgerEntry
from tenants.policy.yaml_text import difference
from tenants.web.base import InTenant
from tenants.workspaces.models import Workspace
from tenants.workspaces.services import workspaces_ever

_ENTRIES_ON_A_PAGE = 50


class Compliance(FilteredPage):
    roles, section, title, template = AUDITORS, "compliance", "Compliance", "diagnostics/compliance/compliance.html"
    dimension_names = PolicyTarget._fields

    @cached_property
    def named_workspace(self) -> Workspace | None:
        slug = self.request.GET.get("workspace")
        return workspaces_ever(slug)[-1] if slug else None

    @cached_property
    def audited(self) -> Selection:
        return replace(
            self.selection, workspaces=workspaces_ever(self.request.GET.get("workspace") or None), findings={}
        )

    def context(self) -> dict[str, Any]:
        selection, report, consents = self.audited, compliance(self.audited), tables.consents_of(self.audited)
        start = last = timezone.now()
        title = "Who may keep prompts now"
        if selection.end < END_OF_TIME:
            last = timezone.localtime(from_micros(selection.end - 1))
            start, title = (
                last.replace(hour=0, minute=0, second=0, microsecond=0, fold=0),
                f"Who could keep prompts on {last.day} {last:%b %Y}",
            )
        return {
            "status": tables.verdict_sentence(report, self.period_words),
            "pending": report.pending,
            "classes": [(words, getattr(report, name)) for name, words in tables.CLASS_WORDS.items()],
            "matrix": tables.matrix(title, consents, selection.workspaces, start, last),
            **tables.finding_tables(report.findings),
            "attention": tables.needing_attention(consents),
            "history": tables.history(consents),
            "evidence_url": f"{self.url('evidence')}?{self.request.GET.urlencode()}",
        }


class Evidence(Compliance):
    def get(self, request: HttpRequest, **path: Any) -> Any:
        return evidence(self.actor, self.audited)


class _LedgerQuery(Input):
    actor = Text(required=False, max_length=200)
    action = Text(required=False, max_length=200)
    object = Text(required=False, max_length=500)
    before = WholeNumber(required=False)


class Ledger(FilteredPage):
    roles, section, title, template = AUDITORS, "compliance", "Ledger", "diagnostics/compliance/ledger.html"

    def context(self) -> dict[str, Any]:
        query, rows = self.query(_LedgerQuery), LedgerEntry.objects.annotate(entry=Cast("canonical", JSONField()))
        for name in query.keys() - {"before"}:
            rows = rows.annotate(**{name: KT(f"entry__{name}")}).filter(**{f"{name}__icontains": query[name]})
        if "before" in query:
            rows = rows.filter(seq__lt=query["before"])
        if not self.period:
            # Times in UTC sort as text.
            ends = (self.selection.start, min(self.selection.end, to_micros(timezone.now()) + DAY * SECOND))
            start, end = (f"{from_micros(each).astimezone(UTC):%Y-%m-%dT%H:%M:%S}" for each in ends)
            rows = rows.annotate(time=Cast(KT("entry__time"), TextField())).filter(time__gte=start, time__lt=end)
        found = list(rows.order_by("-seq").values_list("seq", "canonical")[: _ENTRIES_ON_A_PAGE + 1])
        entries = [entry for _, text in found[:_ENTRIES_ON_A_PAGE] if (entry := _readable(text))]
        length, damage = check_chain()
        texts = [(name, name.capitalize(), "text") for name in ("actor", "action", "object")]
        fields = [*texts, ("first", "First day", "date"), ("last", "Last day", "date")]
        return {
            "length": length,
            "damage": damage,
            "fields": [(*field, self.request.GET.get(field[0], "")) for field in fields],
            "entries": [(entry, difference(entry.before or {}, entry.after or {})) for entry in entries],
            "older": len(found) > _ENTRIES_ON_A_PAGE and self.here(before=found[-2][0]),
        }


def _readable(canonical: str) -> AuditEntry | None:
    """The page has to open on a damaged ledger, to say that it is."""
    try:
        return msgspec.json.decode(canonical, type=AuditEntry)
    except msgspec.DecodeError:
        return None


class LedgerExport(InTenant):
    roles, section = AUDITORS, "compliance"

    def get(self, request: HttpRequest, **path: Any) -> HttpResponseBase:
        return ledger_download(self.actor, self.tenant.slug)
