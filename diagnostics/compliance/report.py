"""The findings of a range, exact while raw events remain and in whole hours after that."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.db.models import Count, Max, Min, Q, QuerySet, Sum, Value
from django.db.models.functions import Coalesce
from msgspec import Struct, field

from diagnostics.reports.summary import pending_calls
from diagnostics.storage.calls import SECOND, from_micros
from diagnostics.storage.models.findings import UNKNOWN_RETENTION, Finding, Verdict
from diagnostics.storage.models.rollups import HOUR
from diagnostics.storage.selection import Selection
from holacache_client.rules.dimensions import PolicyTarget
from tenants.database import snapshot

_KEY = ("workspace_id", *PolicyTarget._fields, "verdict", "retention")
_HOUR = HOUR * SECOND
CLASSES: tuple[str, ...] = tuple(dict.fromkeys(map(str, Verdict.labels)))


class Amount(Struct):
    """`tokens` are those read from or written to the cache."""

    calls: int = 0
    tokens: int = 0


class FindingInfo(Struct, kw_only=True):
    """The calls of one class, caller and model. A null retention is one that is not known."""

    kind: str = field(name="class")
    workspace: str
    workspace_deleted_at: datetime | None
    agent: str | None
    seat: str | None
    provider: str
    model: str
    retention_seconds: int | None
    within_lease: bool
    calls: int
    tokens: int
    first_time: datetime
    last_time: datetime


class Compliance(Struct):
    """`findings` lists the violations, and the calls that are unverifiable or unrequested."""

    before_enrolment: Amount
    covered: Amount
    unverifiable: Amount
    violations: Amount
    unrequested: Amount
    pending: int
    findings: list[FindingInfo]


def compliance(selection: Selection) -> Compliance:
    totals = {name: Amount() for name in CLASSES}
    with snapshot():
        findings, pending = findings_in(selection), sum(pending_calls(selection, Value(0)).values())
    for finding in findings:
        totals[finding.kind].calls += finding.calls
        totals[finding.kind].tokens += finding.tokens
    listed = [each for each in findings if each.kind not in ("covered", "before_enrolment")]
    return Compliance(**totals, pending=pending, findings=listed)


def findings_in(selection: Selection) -> list[FindingInfo]:
    """The latest first."""
    merged: dict[tuple[Any, ...], tuple[int, int, int, int]] = {}
    for row in _sums(selection):
        key, (calls, tokens, first, last) = tuple(row[:-4]), row[-4:]
        known = merged.get(key, (0, 0, first, last))
        merged[key] = (known[0] + calls, known[1] + int(tokens), min(known[2], first), max(known[3], last))
    workspaces = {workspace.id: workspace for workspace in selection.workspaces}
    findings = [
        FindingInfo(
            kind=str(Verdict(verdict).label),
            workspace=workspaces[workspace_id].slug,
            workspace_deleted_at=workspaces[workspace_id].deleted_at,
            agent=agent or None,
            seat=seat or None,
            provider=provider,
            model=model,
            retention_seconds=None if retention == UNKNOWN_RETENTION else retention,
            within_lease=verdict == Verdict.VIOLATION_WITHIN_LEASE,
            calls=calls,
            tokens=tokens,
            first_time=from_micros(first),
            last_time=from_micros(last),
        )
        for (workspace_id, agent, seat, provider, model, verdict, retention), (calls, tokens, first, last) in sorted(
            merged.items()
        )
    ]
    return sorted(findings, key=lambda each: each.last_time, reverse=True)


def _sums(selection: Selection) -> Iterator[Any]:
    start, end = selection.start, selection.end
    rows = Finding.objects.filter(workspace__in=selection.workspaces, time__gt=start - _HOUR, time__lt=end)
    rows = rows.filter(last_time__gte=start, first_time__lt=end, **selection.target_labels)
    within = Q(first_time__gte=start, last_time__lt=end)
    yield from (
        rows.filter(within)
        .values_list(*_KEY)
        .annotate(Sum("calls"), Sum("tokens"), Min("first_time"), Max("last_time"))
    )
    for hour in {start - start % _HOUR, end - end % _HOUR}:
        cut = rows.filter(time=hour).exclude(within).values_list(*_KEY, "calls", "tokens", "first_time", "last_time")
        raw = _raw_sums(selection, hour) if cut else {}
        for row in cut:
            remaining, *exact = raw.get(row[:-4], (0,))
            if remaining < row[-4]:
                yield row
            elif exact[0]:
                yield (*row[:-4], *exact)


def _raw_sums(selection: Selection, hour: int) -> dict[tuple[Any, ...], Any]:
    """For each finding of the hour: how many of its events remain, and the sums of those in the range."""
    events: QuerySet[Any] = replace(selection, start=hour, end=hour + _HOUR, findings={}).events().exclude(verdict=None)
    wanted = Q(time__gte=selection.start, time__lt=selection.end)
    rows = events.values_list(
        "workspace_id", *(f"series__{name}" for name in PolicyTarget._fields), "verdict", "retention"
    ).annotate(
        remaining=Count("seq"),
        calls=Count("seq", filter=wanted),
        read=Coalesce(Sum("cache_read", filter=wanted), 0),
        written=Coalesce(Sum("cache_write", filter=wanted), 0),
        first=Min("time", filter=wanted),
        last=Max("time", filter=wanted),
    )
    return {
        tuple("" if part is None else part for part in key): (remaining, calls, read + written, first, last)
        for *key, remaining, calls, read, written, first, last in rows
    }
