"""What the compliance page and the evidence both show."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db.models import Max, Q
from django.utils import timezone

from diagnostics.compliance.report import Compliance, FindingInfo
from diagnostics.storage.calls import to_micros
from diagnostics.storage.models.findings import UNKNOWN_RETENTION, Finding, Verdict
from diagnostics.storage.selection import Selection
from holacache_client.rules.consents import CacheUse, accepts_retention, applies_to
from tenants.capabilities.services import tenant_catalog
from tenants.consent.models import Consent
from tenants.consent.services import end_of, record_of, terms_of, was_in_force
from tenants.web import formats
from tenants.web.tables import Cell, Table, count, when
from tenants.workspaces.models import Workspace

LAPSING_WITHIN = timedelta(days=30)
CLASS_WORDS = {
    "covered": "Covered",
    "violations": "Violations",
    "unverifiable": "Unverifiable",
    "unrequested": "Cached unasked",
    "before_enrolment": "Before enrolment",
}
_FINDING_TABLES = {
    "violations": ("Violations", "No agent reported caching beyond a consent."),
    "unverifiable": ("Consented, but the retention is not known", "None."),
    "unrequested": ("Caching that providers did unasked", "None was reported."),
}


def consents_of(selection: Selection) -> list[Consent]:
    consents = Consent.objects.filter(Q(workspace=None) | Q(workspace__in=selection.workspaces))
    if provider := selection.labels.get("provider"):
        consents = consents.filter(provider=provider)
    return list(consents.select_related("workspace").order_by("-id"))


def verdict_sentence(report: Compliance, period_words: str) -> str:
    if calls := report.violations.calls:
        return f"{calls:,} call{'s' * (calls != 1)} went beyond consent {period_words}."
    return f"No reported call went beyond consent {period_words}."


def matrix(title: str, consents: list[Consent], workspaces: list[Workspace], start: datetime, last: datetime) -> Table:
    """The longest that each provider could keep prompts, at any instant from `start` to `last`."""
    existing = [each for each in workspaces if each.created_at <= last and (each.deleted_at or last) >= start]
    table = Table(title, ["Provider", *map(_name, existing)], "No consent had been given.")
    in_force = [consent for consent in consents if was_in_force(consent, start, last)]
    for provider in sorted({consent.provider for consent in consents if consent.recorded_at <= last}):
        own = [consent for consent in in_force if consent.provider == provider]
        table.add(
            provider,
            *(_permission([c for c in own if c.workspace_id in (None, each.id)], start, last) for each in existing),
        )
    return table


def _permission(consents: list[Consent], start: datetime, last: datetime) -> Cell:
    if not consents:
        return Cell("No consent", tone="plain")
    consents.sort(key=lambda each: (each.max_retention_seconds is None, each.max_retention_seconds), reverse=True)
    notes = []
    for consent in consents:
        words = [_limit(consent).text] if len(consents) > 1 else []
        words += [f"only {consent.model}"] if consent.model else []
        words.append(f"agreed by {consent.approved_by or consent.recorded_by.removeprefix('user:')}")
        words += [f"from {formats.moment(consent.recorded_at)}"] if consent.recorded_at > start else []
        words += [f"until {formats.moment(end)}"] if (end := end_of(consent)) and end <= last else []
        notes.append(", ".join(words))
    longest, note = _limit(consents[0]).text, "; ".join(notes)
    return Cell(f"{longest} ({note})", longest, note=note[0].upper() + note[1:], tone="good")


def history(consents: Iterable[Consent]) -> Table:
    headings = ["State", "Provider", "Workspace", "Retention", "Notice", "Given", "Ends"]
    table = Table("Each consent's history", headings, "No consent has been given.", minor=(2, 4, 6))
    for consent in consents:
        state, end = record_of(consent).state, end_of(consent)
        approval = f", approved by {consent.approved_by}" if consent.approved_by else ""
        notice = consent.notice_version or ("Notice" if consent.notice_url else "")
        digest = f"SHA-256 {consent.notice_sha256}" if consent.notice_sha256 else ""
        table.add(
            Cell(state, state.capitalize(), tone="good" if state == "live" else "plain"),
            Cell(consent.provider, note=consent.model or ""),
            _name(consent.workspace) if consent.workspace else "all",
            _limit(consent),
            Cell(consent.notice_url or notice or None, notice, consent.notice_url or "", digest),
            Cell(
                consent.recorded_at.isoformat(),
                formats.moment(consent.recorded_at),
                note=f"by {consent.recorded_by}{approval}",
            ),
            Cell(
                end and end.isoformat(),
                formats.moment(end),
                note=f"by {consent.revoked_by}" if consent.revoked_by else "",
            ),
        )
    return table


def needing_attention(consents: list[Consent]) -> Table:
    now, catalog = timezone.now(), tenant_catalog()
    covered = Finding.objects.filter(verdict=Verdict.COVERED).values_list(
        "workspace_id", "provider", "model", "retention"
    )
    uses = list(covered.annotate(Max("last_time")))

    def was_used(consent: Consent) -> bool:
        terms = terms_of(consent)
        return any(
            consent.workspace_id in (None, workspace_id)
            and last >= to_micros(consent.recorded_at)
            and accepts_retention(consent.max_retention_seconds, None if kept == UNKNOWN_RETENTION else kept)
            and applies_to(terms, catalog, CacheUse(terms.workspace, provider, model))
            for workspace_id, provider, model, kept, last in uses
        )

    table = Table(
        "Consents about to lapse, or never used",
        ["Why", "Provider", "Workspace", "Retention", "Lapses"],
        "None.",
        minor=(2,),
    )
    for consent in (each for each in consents if was_in_force(each, now, now)):
        causes = ["About to lapse"] if consent.expires_at and consent.expires_at - now <= LAPSING_WITHIN else []
        for cause in causes + ([] if was_used(consent) else ["Never used"]):
            workspace = consent.workspace.slug if consent.workspace else "all"
            provider = Cell(consent.provider, note=consent.model or "")
            table.add(Cell(cause, tone="warn"), provider, workspace, _limit(consent), when(consent.expires_at))
    return table


def finding_tables(findings: list[FindingInfo]) -> dict[str, Table]:
    tables = {}
    for kind, (title, empty) in _FINDING_TABLES.items():
        headings = ["Agent", "Workspace", "Model", "Kept for", "Calls", "Tokens", "First", "Last"]
        headings += ["Within a lease of a revocation"] if kind == "violations" else []
        tables[kind] = table = Table(title, headings, empty, minor=(1, 3, 5, 6, 8), shown=20)
        for each in (finding for finding in findings if finding.kind == kind):
            table.add(
                " · ".join(filter(None, (each.agent or "(none)", each.seat))),
                f"{each.workspace} (deleted)" if each.workspace_deleted_at else each.workspace,
                Cell(f"{each.provider}/{each.model}", each.model, note=each.provider),
                Cell(each.retention_seconds, formats.duration(each.retention_seconds)),
                count(each.calls),
                count(each.tokens),
                when(each.first_time),
                when(each.last_time),
                *(["yes" if each.within_lease else "no"] if kind == "violations" else []),
            )
    return tables


def _limit(consent: Consent) -> Cell:
    limit = consent.max_retention_seconds
    return Cell("any" if limit is None else limit, "Any time" if limit is None else f"Up to {formats.duration(limit)}")


def _name(workspace: Workspace) -> str:
    return f"{workspace.slug} (deleted)" if workspace.deleted_at else workspace.slug
