"""The auditor's pages."""

from dataclasses import replace
from datetime import UTC
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
from django.db.models import JSONField, QuerySet, TextField
from django.db.models.fields.json import KT
from django.db.models.functions import Cast
from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone

from diagnostics.compliance import provider_view, tables
from diagnostics.compliance.evidence import evidence
from diagnostics.compliance.report import compliance
from diagnostics.reconciliation.services import reconcile
from diagnostics.reports.pages.filters import FilteredPage
from diagnostics.storage.calls import DAY_MICROS, END_OF_TIME, from_micros, to_micros
from diagnostics.storage.selection import Selection
from holacache_client.rules.dimensions import PolicyTarget
from tenants.api.fields import Input, Text, WholeNumber
from tenants.consent.models import Consent
from tenants.keys.names import ActorNames
from tenants.keys.roles import AUDITORS
from tenants.ledger.changes import AuditEntry
from tenants.ledger.exports import check_chain, ledger_download
from tenants.ledger.models import LedgerEntry
from tenants.policy.yaml_text import difference
from tenants.web.base import TenantPage
from tenants.web.tables import Table
from tenants.workspaces.models import Workspace
from tenants.workspaces.services import workspaces_with_deleted

# A choice: how much one page shows.
_ENTRIES_ON_A_PAGE = 50
# Choices that bound the text of a search.
_NAME_SEARCH_LENGTH = 200
_OBJECT_SEARCH_LENGTH = 500


class Compliance(FilteredPage):
    """Whether the period's calls stayed within their consents, and what those consents are."""

    roles = AUDITORS
    section = "compliance"
    title = "Compliance"
    template = "diagnostics/compliance/compliance.html"
    dimension_names = PolicyTarget._fields

    @cached_property
    def named_workspace(self) -> Workspace | None:
        """Unlike on other pages, it may be a deleted one."""
        slug = self.request.GET.get("workspace")
        if not slug:
            return None
        return workspaces_with_deleted(slug)[-1]

    def workspace_slugs(self) -> list[str]:
        return sorted({workspace.slug for workspace in workspaces_with_deleted(None)})

    @cached_property
    def audited(self) -> Selection:
        """The page's selection with deleted workspaces too, and with no filter by reason."""
        selection = self.selection
        slug = self.request.GET.get("workspace") or None
        return replace(selection, workspaces=workspaces_with_deleted(slug), column_filters={})

    def context(self) -> dict[str, Any]:
        report = compliance(self.audited)
        consents = tables.consents_of(self.audited)
        comparisons = reconcile(self.audited)
        return {
            "unreported": provider_view.unreported_sentence(comparisons),
            "uncovered": provider_view.uncovered_sentence(comparisons),
            "uncovered_writes": provider_view.uncovered_writes(comparisons),
            "status": tables.verdict_sentence(report, self.period_words),
            "pending": report.pending,
            "classes": tables.class_amounts(report),
            "matrix": self._matrix(consents),
            **tables.finding_tables(report.findings),
            "attention": tables.needing_attention(consents),
            "history": tables.history(consents),
            "evidence_url": f"{self.url('evidence')}?{self.request.GET.urlencode()}",
        }

    def _matrix(self, consents: list[Consent]) -> Table:
        """Who could keep prompts on the period's last day or, if it has none, who may now."""
        selection = self.audited
        if selection.end >= END_OF_TIME:
            now = timezone.now()
            return tables.matrix("Who may keep prompts now", consents, selection.workspaces, now, now)
        last = timezone.localtime(from_micros(selection.end - 1))
        midnight = last.replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
        title = f"Who could keep prompts on {last.day} {last:%b %Y}"
        return tables.matrix(title, consents, selection.workspaces, midnight, last)


class Evidence(Compliance):
    def get(self, request: HttpRequest, **path: Any) -> Any:
        return evidence(self.actor, self.audited)


class _LedgerQuery(Input):
    actor = Text(required=False, max_length=_NAME_SEARCH_LENGTH)
    action = Text(required=False, max_length=_NAME_SEARCH_LENGTH)
    object = Text(required=False, max_length=_OBJECT_SEARCH_LENGTH)
    before = WholeNumber(required=False)


class _FilterField(NamedTuple):
    name: str
    label: str
    input_type: str


_LEDGER_FIELDS = (
    _FilterField("actor", "Actor", "text"),
    _FilterField("action", "Action", "text"),
    _FilterField("object", "Object", "text"),
    _FilterField("first", "First day", "date"),
    _FilterField("last", "Last day", "date"),
)


class Ledger(FilteredPage):
    """The ledger's entries, the latest first, and whether its chain verifies."""

    roles = AUDITORS
    section = "compliance"
    title = "Ledger"
    passes_filters_on = False
    template = "diagnostics/compliance/ledger.html"

    def context(self) -> dict[str, Any]:
        # One more than a page shows whether there are older entries.
        rows = list(self._matching().order_by("-seq").values_list("seq", "canonical")[: _ENTRIES_ON_A_PAGE + 1])
        shown = rows[:_ENTRIES_ON_A_PAGE]
        older_url = None
        if len(rows) > len(shown):
            oldest_seq, _ = shown[-1]
            older_url = self.here(before=oldest_seq)

        names = ActorNames()
        entries = []
        for _, canonical in shown:
            if entry := _decode_entry(canonical):
                entries.append((entry, names.of(entry.actor), difference(entry.before or {}, entry.after or {})))
        length, damage = check_chain()
        return {
            "length": length,
            "damage": damage,
            "fields": [(field, self.request.GET.get(field.name, "")) for field in _LEDGER_FIELDS],
            "entries": entries,
            "older_url": older_url,
        }

    def _matching(self) -> QuerySet[Any]:
        """The rows that the filters select. An entry is stored as JSON text, so the database looks inside that."""
        query = self.query(_LedgerQuery)
        rows: QuerySet[Any] = LedgerEntry.objects.annotate(entry=Cast("canonical", JSONField()))
        for name in ("actor", "action", "object"):
            if name in query:
                rows = rows.annotate(**{name: KT(f"entry__{name}")})
                rows = rows.filter(**{f"{name}__icontains": query[name]})
        if "before" in query:
            rows = rows.filter(seq__lt=query["before"])

        has_dates = not self.period
        if has_dates:
            # An open end is beyond the last year that a datetime can hold.
            tomorrow = to_micros(timezone.now()) + DAY_MICROS
            start = _sortable_time(self.selection.start)
            end = _sortable_time(min(self.selection.end, tomorrow))
            rows = rows.annotate(time=Cast(KT("entry__time"), TextField()))
            rows = rows.filter(time__gte=start, time__lt=end)
        return rows


def _sortable_time(micros: int) -> str:
    """A time as text that compares with an entry's. Times in UTC sort as text."""
    return f"{from_micros(micros).astimezone(UTC):%Y-%m-%dT%H:%M:%S}"


def _decode_entry(canonical: str) -> AuditEntry | None:
    """The entry, or None if it cannot be read. The page has to open on a damaged ledger, to say that it is."""
    try:
        return msgspec.json.decode(canonical, type=AuditEntry)
    except msgspec.DecodeError:
        return None


class LedgerExport(TenantPage):
    roles = AUDITORS
    section = "compliance"

    def get(self, request: HttpRequest, **path: Any) -> HttpResponseBase:
        return ledger_download(self.actor, self.tenant.slug)
