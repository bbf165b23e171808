"""What the compliance page and the evidence both show."""

import math
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Max, Q
from django.template.defaultfilters import capfirst, yesno
from django.utils import timezone

from diagnostics.compliance.report import Amount, Compliance, FindingInfo
from diagnostics.storage.calls import to_micros
from diagnostics.storage.models.findings import UNKNOWN_RETENTION, Finding, Verdict
from diagnostics.storage.selection import Selection
from holacache_client.rules.capabilities import Capabilities
from holacache_client.rules.consents import CacheUse, accepts_retention, applies_to
from tenants.capabilities.services import tenant_catalog
from tenants.consent.models import Consent
from tenants.consent.services import end_of, record_of, terms_of, was_in_force
from tenants.keys.names import ActorNames
from tenants.web import formats
from tenants.web.tables import Cell, Table, count, when
from tenants.workspaces.models import Workspace

# A choice: a consent is about to lapse when it has this long left.
_LAPSING_WITHIN = timedelta(days=30)
# A choice: how many findings a table shows before "Show all".
_FINDINGS_SHOWN = 20
_CLASS_WORDS = {
    "covered": "Covered",
    "violations": "Violations",
    "unverifiable": "Unverifiable",
    "unrequested": "Cached unasked",
    "before_enrolment": "Before enrolment",
}
# The classes whose findings are listed, each with its table's title and what that says when it is empty.
_FINDING_TABLES = {
    "violations": ("Violations", "No agent reported caching beyond a consent."),
    "unverifiable": ("Consented, but the retention is not known", "None."),
    "unrequested": ("Caching that providers did unasked", "None was reported."),
}


def consents_of(selection: Selection) -> list[Consent]:
    """The consents that bear on the selection, ended ones too, the latest first."""
    consents = Consent.objects.filter(Q(workspace=None) | Q(workspace__in=selection.workspaces))
    if provider := selection.labels.get("provider"):
        consents = consents.filter(provider=provider)
    return list(consents.select_related("workspace").order_by("-id"))


def verdict_sentence(report: Compliance, period_words: str) -> str:
    if calls := report.violations.calls:
        return f"{formats.counted(calls, 'call')} went beyond consent {period_words}."
    return f"No reported call went beyond consent {period_words}."


def class_amounts(report: Compliance) -> list[tuple[str, Amount]]:
    """The title of each class, with its calls and tokens."""
    return [(words, getattr(report, name)) for name, words in _CLASS_WORDS.items()]


def matrix(title: str, consents: list[Consent], workspaces: list[Workspace], start: datetime, last: datetime) -> Table:
    """The longest that each provider could keep prompts in each workspace, at any instant from `start` to `last`."""
    columns = [workspace for workspace in workspaces if _existed(workspace, start, last)]
    workspace_names = [workspace_name(workspace) for workspace in columns]
    table = Table(title, ["Provider", *workspace_names], "No consent had been given.")
    in_force = [consent for consent in consents if was_in_force(consent, start, last)]
    providers = {consent.provider for consent in consents if consent.recorded_at <= last}
    names = ActorNames()
    for provider in sorted(providers):
        of_provider = [consent for consent in in_force if consent.provider == provider]
        cells = []
        for workspace in columns:
            applicable = [consent for consent in of_provider if consent.workspace_id in (None, workspace.id)]
            cells.append(_permission(applicable, start, last, names))
        table.add(provider, *cells)
    return table


def _existed(workspace: Workspace, start: datetime, last: datetime) -> bool:
    existed_until = workspace.deleted_at or last
    return workspace.created_at <= last and existed_until >= start


def _permission(consents: list[Consent], start: datetime, last: datetime, names: ActorNames) -> Cell:
    """A cell of the matrix: the longest retention of these consents, with a note on each of them."""
    if not consents:
        return Cell("No consent", tone="plain")
    longest_first = sorted(consents, key=_retention_limit, reverse=True)
    notes = []
    for consent in longest_first:
        phrases = _consent_phrases(consent, start, last, names)
        if len(consents) > 1:
            phrases.insert(0, _retention_cell(consent).text)
        notes.append(", ".join(phrases))
    longest = _retention_cell(longest_first[0]).text
    note = "; ".join(notes)
    return Cell(f"{longest} ({note})", longest, note=capfirst(note), tone="good")


def _retention_limit(consent: Consent) -> float:
    if consent.max_retention_seconds is None:
        return math.inf
    return consent.max_retention_seconds


def _consent_phrases(consent: Consent, start: datetime, last: datetime, names: ActorNames) -> list[str]:
    """What a consent is for, who agreed to it, and whether it began or ended between `start` and `last`."""
    phrases = []
    if consent.model:
        phrases.append(f"only {consent.model}")
    approver = consent.approved_by or names.of(consent.recorded_by).removeprefix("user:")
    phrases.append(f"agreed by {approver}")
    if consent.recorded_at > start:
        phrases.append(f"from {formats.moment(consent.recorded_at)}")
    end = end_of(consent)
    if end and end <= last:
        phrases.append(f"until {formats.moment(end)}")
    return phrases


def history(consents: Iterable[Consent]) -> Table:
    headings = ["State", "Provider", "Workspace", "Retention", "Notice", "Given", "Ends"]
    table = Table("Each consent's history", headings, "No consent has been given.", hidden_on_phone=(2, 4, 6))
    names = ActorNames()
    for consent in consents:
        table.add(
            _state_cell(consent),
            _provider_cell(consent),
            _workspace_cell(consent),
            _retention_cell(consent),
            _notice_cell(consent),
            _given_cell(consent, names),
            _end_cell(consent, names),
        )
    return table


def _state_cell(consent: Consent) -> Cell:
    state = record_of(consent).state
    tone = "good" if state == "live" else "plain"
    return Cell(state, state.capitalize(), tone=tone)


def _provider_cell(consent: Consent) -> Cell:
    return Cell(consent.provider, note=consent.model or "")


def _workspace_cell(consent: Consent) -> Cell:
    if consent.workspace is None:
        return Cell("all")
    return Cell(workspace_name(consent.workspace))


def _retention_cell(consent: Consent) -> Cell:
    limit = consent.max_retention_seconds
    if limit is None:
        return Cell("any", "Any time")
    return Cell(limit, f"Up to {formats.duration(limit)}")


def _notice_cell(consent: Consent) -> Cell:
    digest = ""
    if consent.notice_sha256:
        digest = f"SHA-256 {consent.notice_sha256}"
    if consent.notice_url:
        note = ", ".join(filter(None, [consent.notice_version, digest]))
        return Cell(consent.notice_url, "Notice", consent.notice_url, note=note)
    return Cell(consent.notice_version or None, note=digest)


def _given_cell(consent: Consent, names: ActorNames) -> Cell:
    cell = when(consent.recorded_at)
    cell.note = f"by {names.of(consent.recorded_by)}"
    if consent.approved_by:
        cell.note += f", approved by {consent.approved_by}"
    return cell


def _end_cell(consent: Consent, names: ActorNames) -> Cell:
    cell = when(end_of(consent))
    if consent.revoked_by:
        cell.note = f"by {names.of(consent.revoked_by)}"
    return cell


class _CoveredUse(NamedTuple):
    """Caching that some consent covered, and the last time that it happened."""

    workspace_id: int
    provider: str
    model: str
    # None if it is not known.
    retention_seconds: int | None
    last_time: int


def needing_attention(consents: list[Consent]) -> Table:
    """The consents in force that are about to lapse, or were never used. One that is both has two rows."""
    now = timezone.now()
    catalog = tenant_catalog()
    uses = _covered_uses()
    headings = ["Why", "Provider", "Workspace", "Retention", "Lapses"]
    table = Table("Consents about to lapse, or never used", headings, "None.", hidden_on_phone=(2,))
    for consent in consents:
        if not was_in_force(consent, now, now):
            continue
        causes = []
        if consent.expires_at and consent.expires_at - now <= _LAPSING_WITHIN:
            causes.append("About to lapse")
        if not _was_used(consent, uses, catalog):
            causes.append("Never used")
        for cause in causes:
            table.add(
                Cell(cause, tone="warn"),
                _provider_cell(consent),
                _workspace_cell(consent),
                _retention_cell(consent),
                when(consent.expires_at),
            )
    return table


def _covered_uses() -> list[_CoveredUse]:
    covered = Finding.objects.filter(verdict=Verdict.COVERED)
    rows = covered.values_list("workspace_id", "provider", "model", "retention").annotate(Max("last_time"))
    uses = []
    for workspace_id, provider, model, retention, last_time in rows:
        known_retention: int | None = retention
        if retention == UNKNOWN_RETENTION:
            known_retention = None
        uses.append(_CoveredUse(workspace_id, provider, model, known_retention, last_time))
    return uses


def _was_used(consent: Consent, uses: list[_CoveredUse], catalog: Capabilities) -> bool:
    """Whether any caching since the consent was given is of a kind that it covers."""
    terms = terms_of(consent)
    return any(
        consent.workspace_id in (None, use.workspace_id)
        and use.last_time >= to_micros(consent.recorded_at)
        and accepts_retention(consent.max_retention_seconds, use.retention_seconds)
        and applies_to(terms, catalog, CacheUse(terms.workspace, use.provider, use.model))
        for use in uses
    )


def finding_tables(findings: list[FindingInfo]) -> dict[str, Table]:
    """A table for each class whose findings are listed, by the class's name."""
    tables = {}
    for class_name, (title, empty) in _FINDING_TABLES.items():
        shows_lease = class_name == "violations"
        headings = ["Agent", "Workspace", "Model", "Kept for", "Calls", "Tokens", "First", "Last"]
        if shows_lease:
            headings.append("Within a lease of a revocation")
        table = Table(title, headings, empty, hidden_on_phone=(1, 3, 5, 6, 8), shown=_FINDINGS_SHOWN)
        for finding in findings:
            if finding.kind != class_name:
                continue
            cells = _finding_cells(finding)
            if shows_lease:
                cells.append(Cell(yesno(finding.within_lease, "yes,no")))
            table.add(*cells)
        tables[class_name] = table
    return tables


def _finding_cells(finding: FindingInfo) -> list[Cell]:
    caller = finding.agent or "(none)"
    if finding.seat:
        caller += f" · {finding.seat}"
    if finding.keep_alive:
        caller += " (keep-alives)"
    workspace = finding.workspace
    if finding.workspace_deleted_at:
        workspace += " (deleted)"
    return [
        Cell(caller),
        Cell(workspace),
        Cell(f"{finding.provider}/{finding.model}", finding.model, note=finding.provider),
        Cell(finding.retention_seconds, formats.duration(finding.retention_seconds)),
        count(finding.calls),
        count(finding.tokens),
        when(finding.first_time),
        when(finding.last_time),
    ]


def workspace_name(workspace: Workspace) -> str:
    if workspace.deleted_at:
        return f"{workspace.slug} (deleted)"
    return workspace.slug
