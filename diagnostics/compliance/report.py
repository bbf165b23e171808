"""The findings of a range, exact while raw events remain and in whole hours after that."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Count, Max, Min, Q, QuerySet, Sum
from django.db.models.functions import Coalesce
from msgspec import Struct, field

from diagnostics.reports.pieces import round_down
from diagnostics.reports.tallies import pending_calls
from diagnostics.storage.calls import HOUR_MICROS, from_micros
from diagnostics.storage.models.findings import IS_VIOLATION, RENEWAL_VERDICTS, UNKNOWN_RETENTION, Finding, Verdict
from diagnostics.storage.selection import Selection
from holacache_client.rules.dimensions import PolicyTarget
from tenants.database import snapshot
from tenants.workspaces.models import Workspace

# The names of the classes of call. Several verdicts may share one.
CLASSES: tuple[str, ...] = tuple(dict.fromkeys(str(label) for label in Verdict.labels))
# These need no attention, so the report only counts them.
_UNLISTED_CLASSES = ("covered", "before_enrolment")
_WITHIN_LEASE = (Verdict.VIOLATION_WITHIN_LEASE, Verdict.RENEWAL_VIOLATION_WITHIN_LEASE)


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
    # Whether these are renewals. The retention is then the longest of theirs.
    keep_alive: bool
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


class _FindingKey(NamedTuple):
    """The columns of `Finding` that its hours are summed by. As there, "" stands for no agent or no seat."""

    workspace_id: int
    agent: str
    seat: str
    provider: str
    model: str
    verdict: int
    retention: int


class _Sums(NamedTuple):
    calls: int
    tokens: int
    first_time: int
    last_time: int

    def plus(self, other: "_Sums") -> "_Sums":
        return _Sums(
            calls=self.calls + other.calls,
            tokens=self.tokens + other.tokens,
            first_time=min(self.first_time, other.first_time),
            last_time=max(self.last_time, other.last_time),
        )


class _RawEvents(NamedTuple):
    """The raw events of one finding in one hour."""

    # How many of them have not been purged.
    remaining: int
    # The sums of those in the range.
    in_range: _Sums


_NO_RAW_EVENTS = _RawEvents(remaining=0, in_range=_Sums(0, 0, 0, 0))


class StrictFindings(NamedTuple):
    """The findings of the calls that are known to be in a range, and of those that may or may not be."""

    inside: list[FindingInfo]
    uncertain: list[FindingInfo]


def compliance(selection: Selection) -> Compliance:
    """The calls and tokens of each class, and the findings that need attention."""
    with snapshot():
        return report_of(selection, findings_in(selection))


def report_of(selection: Selection, findings: list[FindingInfo]) -> Compliance:
    """Call it in the snapshot in which the findings were read."""
    pending = pending_calls(selection).total()
    totals = {name: Amount() for name in CLASSES}
    for finding in findings:
        totals[finding.kind].calls += finding.calls
        totals[finding.kind].tokens += finding.tokens
    listed = [finding for finding in findings if finding.kind not in _UNLISTED_CLASSES]
    return Compliance(**totals, pending=pending, findings=listed)


def findings_in(selection: Selection) -> list[FindingInfo]:
    """The findings of every class, each summed over the range, the latest first.

    An hour that the range cuts, and whose raw events are gone, counts whole.
    """
    return _merged(selection, _partial_sums(selection, Finding.objects.all()))


def violations_in(selection: Selection) -> list[FindingInfo]:
    """Those of `findings_in` that are violations. It does not read the others, which grow with the calls."""
    with snapshot():
        return _merged(selection, _partial_sums(selection, Finding.objects.filter(IS_VIOLATION)))


def strict_findings_in(selection: Selection) -> StrictFindings:
    """As `findings_in`, but with such an hour kept apart."""
    inside = []
    uncertain = []
    for key, sums in _partial_sums(selection, Finding.objects.all()):
        if selection.start <= sums.first_time and sums.last_time < selection.end:
            inside.append((key, sums))
        else:
            uncertain.append((key, sums))
    return StrictFindings(_merged(selection, inside), _merged(selection, uncertain))


def _merged(selection: Selection, partial_sums: Iterable[tuple[_FindingKey, _Sums]]) -> list[FindingInfo]:
    merged: dict[_FindingKey, _Sums] = {}
    for key, sums in _with_longest_renewals(list(partial_sums)):
        if key in merged:
            merged[key] = merged[key].plus(sums)
        else:
            merged[key] = sums
    workspaces = {workspace.id: workspace for workspace in selection.workspaces}
    findings = [_finding_info(key, merged[key], workspaces[key.workspace_id]) for key in sorted(merged)]
    return sorted(findings, key=lambda finding: finding.last_time, reverse=True)


def _with_longest_renewals(partial_sums: list[tuple[_FindingKey, _Sums]]) -> Iterator[tuple[_FindingKey, _Sums]]:
    """Nearly every renewal has a retention of its own. Giving them all the longest makes them one finding."""
    longest: dict[_FindingKey, _FindingKey] = {}
    for key, _ in sorted(partial_sums):
        if key.verdict in RENEWAL_VERDICTS.values():
            longest[key._replace(retention=0)] = key
    for key, sums in partial_sums:
        yield longest.get(key._replace(retention=0), key), sums


def _finding_info(key: _FindingKey, sums: _Sums, workspace: Workspace) -> FindingInfo:
    retention_seconds = None if key.retention == UNKNOWN_RETENTION else key.retention
    return FindingInfo(
        kind=str(Verdict(key.verdict).label),
        workspace=workspace.slug,
        workspace_deleted_at=workspace.deleted_at,
        agent=key.agent or None,
        seat=key.seat or None,
        provider=key.provider,
        model=key.model,
        retention_seconds=retention_seconds,
        within_lease=key.verdict in _WITHIN_LEASE,
        keep_alive=key.verdict in RENEWAL_VERDICTS.values(),
        calls=sums.calls,
        tokens=sums.tokens,
        first_time=from_micros(sums.first_time),
        last_time=from_micros(sums.last_time),
    )


def _partial_sums(selection: Selection, rows: QuerySet[Finding]) -> Iterator[tuple[_FindingKey, _Sums]]:
    """The sums of the hourly rows that lie wholly in the range, and then of those that its ends cut."""
    start = selection.start
    end = selection.end
    rows = rows.filter(workspace__in=selection.workspaces, time__gt=start - HOUR_MICROS, time__lt=end)
    rows = rows.filter(last_time__gte=start, first_time__lt=end, **selection.target_labels)
    wholly_in_range = Q(first_time__gte=start, last_time__lt=end)

    whole_rows = rows.filter(wholly_in_range).values_list(*_FindingKey._fields)
    for row in whole_rows.annotate(Sum("calls"), Sum("tokens"), Min("first_time"), Max("last_time")):
        yield _key_and_sums(row)
    for hour in {round_down(start, HOUR_MICROS), round_down(end, HOUR_MICROS)}:
        cut_rows = rows.filter(time=hour).exclude(wholly_in_range)
        yield from _sums_of_cut_hour(selection, hour, cut_rows)


def _key_and_sums(row: tuple[Any, ...]) -> tuple[_FindingKey, _Sums]:
    *key, calls, tokens, first_time, last_time = row
    # PostgreSQL gives a sum of big integers as a decimal.
    return _FindingKey(*key), _Sums(calls, int(tokens), first_time, last_time)


def _sums_of_cut_hour(
    selection: Selection, hour: int, cut_rows: QuerySet[Finding]
) -> Iterator[tuple[_FindingKey, _Sums]]:
    """The exact sums from raw events. A row whose events are no longer all there counts whole."""
    rows = cut_rows.values_list(*_FindingKey._fields, *_Sums._fields)
    if not rows:
        return
    raw_events = _raw_events_in(selection, hour)
    for row in rows:
        key, whole_hour = _key_and_sums(row)
        events = raw_events.get(key, _NO_RAW_EVENTS)
        if events.remaining < whole_hour.calls:
            yield key, whole_hour
        elif events.in_range.calls:
            yield key, events.in_range


def _raw_events_in(selection: Selection, hour: int) -> dict[_FindingKey, _RawEvents]:
    whole_hour = replace(selection, start=hour, end=hour + HOUR_MICROS, column_filters={})
    events: QuerySet[Any] = whole_hour.events().exclude(verdict=None)
    in_range = Q(time__gte=selection.start, time__lt=selection.end)
    target_columns = [f"series__{name}" for name in PolicyTarget._fields]
    rows = events.values_list("workspace_id", *target_columns, "verdict", "retention").annotate(
        remaining=Count("seq"),
        calls=Count("seq", filter=in_range),
        read=Coalesce(Sum("cache_read", filter=in_range), 0),
        written=Coalesce(Sum("cache_write", filter=in_range), 0),
        first=Min("time", filter=in_range),
        last=Max("time", filter=in_range),
    )
    raw_events = {}
    for *columns, remaining, calls, read, written, first, last in rows:
        key = _FindingKey(*columns)
        # A series has a null where a finding has "".
        key = key._replace(agent=key.agent or "", seat=key.seat or "")
        raw_events[key] = _RawEvents(remaining, _Sums(calls, int(read + written), first, last))
    return raw_events
