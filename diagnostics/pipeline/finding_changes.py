"""Differences to apply to the compliance findings, so that no hour ever has to be summed again."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.db.models import Count, Max, Min

from diagnostics.storage.calls import HOUR_MICROS, Call
from diagnostics.storage.models.events import EventRow, Series
from diagnostics.storage.models.findings import Finding, Verdict
from diagnostics.storage.store import EventStore
from holacache_client.rules.dimensions import PolicyTarget

_KEY_COLUMNS = ("workspace_id", "time", *PolicyTarget._fields, "verdict", "retention")
# What an existing finding `r` becomes when a difference is added to it.
_ADDITIONS = {
    "calls": "r.calls + excluded.calls",
    "tokens": "r.tokens + excluded.tokens",
    "first_time": "CASE WHEN excluded.first_time < r.first_time THEN excluded.first_time ELSE r.first_time END",
    "last_time": "CASE WHEN excluded.last_time > r.last_time THEN excluded.last_time ELSE r.last_time END",
}
_HAS_KEY = " AND ".join(f"{column} = %s" for column in _KEY_COLUMNS)
_DELETE_EMPTY = f"DELETE FROM diagnostics_finding WHERE {_HAS_KEY} AND calls = 0"
# No report shows when these began or ended, so a bound that is too wide does no harm.
_UNTIMED = (Verdict.COVERED, Verdict.BEFORE_ENROLMENT)

# The time and the cached tokens of each call. Plain tuples, since the job makes one for every call.
_Calls = list[tuple[int, int]]
# By hour, series id, verdict and retention.
_Groups = dict[tuple[int, int, int, Any], _Calls]


class _FindingKey(NamedTuple):
    """Names one row of `Finding` within a workspace."""

    hour: int
    target: PolicyTarget
    verdict: int
    retention: int

    def columns(self, workspace_id: int) -> tuple[Any, ...]:
        """The values of `_KEY_COLUMNS`."""
        target_columns = [label or "" for label in self.target]
        return (workspace_id, self.hour, *target_columns, self.verdict, self.retention)


@dataclass
class _Difference:
    """The calls that leave a finding, and those that join it."""

    removed: _Calls = field(default_factory=list)
    added: _Calls = field(default_factory=list)

    def columns(self) -> tuple[int, int, int, int]:
        """The values of `_ADDITIONS`."""
        calls = len(self.added) - len(self.removed)
        tokens = _tokens_of(self.added) - _tokens_of(self.removed)
        # The times of removed calls lie within the finding's bounds already, so they leave those as they are.
        times = [time for time, _ in self.added or self.removed]
        return calls, tokens, min(times), max(times)


class FindingChanges:
    """Moves some calls from the findings that they were in to those that they are in now."""

    def __init__(self, earlier: Iterable[Call]) -> None:
        """`earlier` are calls that are about to be classified again, or replaced."""
        self._earlier = _grouped(earlier)

    def save(self, store: EventStore, now: Iterable[Call]) -> None:
        """`now` are the calls as they have become. Call this after the events themselves are written."""
        differences = self._differences(store, _grouped(now))
        rows = [(*key.columns(store.workspace_id), *difference.columns()) for key, difference in differences.items()]
        store.upsert("diagnostics_finding", _KEY_COLUMNS, _ADDITIONS, rows)

        shrunk = [key for key, difference in differences.items() if difference.removed]
        store.execute_many(_DELETE_EMPTY, [key.columns(store.workspace_id) for key in shrunk])
        for key in shrunk:
            if key.verdict not in _UNTIMED:
                _narrow_times(store, key)

    def _differences(self, store: EventStore, later: _Groups) -> dict[_FindingKey, _Difference]:
        """For each finding that changes. Several series may share one finding."""
        earlier = self._earlier
        groups = earlier.keys() | later.keys()
        changed = [group for group in groups if earlier.get(group) != later.get(group)]
        targets = store.series_targets({series_id for _, series_id, _, _ in changed})
        differences: dict[_FindingKey, _Difference] = defaultdict(_Difference)
        for group in changed:
            hour, series_id, verdict, retention = group
            difference = differences[_FindingKey(hour, targets[series_id], verdict, retention)]
            difference.removed += earlier.get(group, [])
            difference.added += later.get(group, [])
        return differences


def _narrow_times(store: EventStore, key: _FindingKey) -> None:
    """Recompute the first and last time of a finding that lost calls: it may now begin later, or end earlier."""
    series = Series.with_deleted.filter(workspace=store.workspace, **key.target._asdict())
    events = EventRow.objects.filter(workspace=store.workspace, time__gte=key.hour, time__lt=key.hour + HOUR_MICROS)
    remaining = events.filter(series__in=series, verdict=key.verdict, retention=key.retention)
    sums = remaining.aggregate(calls=Count("seq"), first_time=Min("time"), last_time=Max("time"))
    key_by_column = dict(zip(_KEY_COLUMNS, key.columns(store.workspace_id), strict=True))
    finding = Finding.objects.filter(**key_by_column)
    # If the counts differ, some of its events have been purged, and their times must stay.
    finding.filter(calls=sums["calls"]).update(first_time=sums["first_time"], last_time=sums["last_time"])


def _grouped(calls: Iterable[Call]) -> _Groups:
    groups: _Groups = {}
    for call in calls:
        if call.verdict:
            hour = call.time - call.time % HOUR_MICROS
            group = (hour, call.series_id, call.verdict, call.retention)
            cached_tokens = (call.cache_read or 0) + (call.cache_write or 0)
            groups.setdefault(group, []).append((call.time, cached_tokens))
    return groups


def _tokens_of(calls: _Calls) -> int:
    return sum(tokens for _, tokens in calls)
