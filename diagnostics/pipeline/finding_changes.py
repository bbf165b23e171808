"""Differences to apply to the compliance findings, so that no hour ever has to be summed again."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from django.db.models import Count, Max, Min

from diagnostics.storage.calls import SECOND, Call
from diagnostics.storage.models.events import EventRow, Series
from diagnostics.storage.models.findings import Finding, Verdict
from diagnostics.storage.models.rollups import HOUR
from diagnostics.storage.store import EventStore
from holacache_client.rules.dimensions import PolicyTarget

_KEY_COLUMNS = ("workspace_id", "time", *PolicyTarget._fields, "verdict", "retention")
_ADDITIONS = {
    "calls": "r.calls + excluded.calls",
    "tokens": "r.tokens + excluded.tokens",
    "first_time": "CASE WHEN excluded.first_time < r.first_time THEN excluded.first_time ELSE r.first_time END",
    "last_time": "CASE WHEN excluded.last_time > r.last_time THEN excluded.last_time ELSE r.last_time END",
}
_HAS_KEY = " AND ".join(f"{column} = %s" for column in _KEY_COLUMNS)
_DELETE_EMPTY = f"DELETE FROM diagnostics_finding WHERE {_HAS_KEY} AND calls = 0"
_HOUR = HOUR * SECOND
# No report shows when these began or ended, so a bound that is too wide does no harm.
_UNTIMED = (Verdict.COVERED, Verdict.BEFORE_ENROLMENT)

# The time and the cached tokens of each call. Plain tuples, since the job makes one for every call.
_Calls = list[tuple[int, int]]
# By hour, series id, verdict and retention.
_Groups = dict[tuple[int, int, int, Any], _Calls]


class _FindingKey(NamedTuple):
    hour: int
    target: PolicyTarget
    verdict: int
    retention: int

    def columns(self, workspace_id: int) -> tuple[Any, ...]:
        """The values of `_KEY_COLUMNS`."""
        labels = [label or "" for label in self.target]
        return (workspace_id, self.hour, *labels, self.verdict, self.retention)


class FindingChanges:
    def __init__(self, earlier: Iterable[Call]) -> None:
        """`earlier` are calls that are about to be classified again, or replaced."""
        self._earlier = _grouped(earlier)

    def save(self, store: EventStore, now: Iterable[Call]) -> None:
        """Call this after the events themselves are written."""
        removed, added = self._by_finding(store, _grouped(now))
        rows = []
        for key in removed:
            times = [time for time, _ in added[key] or removed[key]]
            calls = len(added[key]) - len(removed[key])
            tokens = _tokens_of(added[key]) - _tokens_of(removed[key])
            rows.append((*key.columns(store.workspace_id), calls, tokens, min(times), max(times)))
        store.upsert("diagnostics_finding", _KEY_COLUMNS, _ADDITIONS, rows)

        shrunk = [key for key, removed_calls in removed.items() if removed_calls]
        store.execute_many(_DELETE_EMPTY, [key.columns(store.workspace_id) for key in shrunk])
        for key in shrunk:
            if key.verdict not in _UNTIMED:
                _narrow_times(store, key)

    def _by_finding(
        self, store: EventStore, later: _Groups
    ) -> tuple[dict[_FindingKey, _Calls], dict[_FindingKey, _Calls]]:
        """The calls that leave and that join each finding that changes. Several series may share one finding."""
        earlier = self._earlier
        changed = [group for group in earlier.keys() | later.keys() if earlier.get(group) != later.get(group)]
        dimensions = store.series_dimensions({series_id for _, series_id, _, _ in changed})
        removed: dict[_FindingKey, _Calls] = defaultdict(list)
        added: dict[_FindingKey, _Calls] = defaultdict(list)
        for group in changed:
            hour, series_id, verdict, retention = group
            key = _FindingKey(hour, dimensions[series_id].target, verdict, retention)
            removed[key] += earlier.get(group, [])
            added[key] += later.get(group, [])
        return removed, added


def _narrow_times(store: EventStore, key: _FindingKey) -> None:
    """A finding that lost calls may now begin later, or end earlier."""
    series = Series.objects.filter(workspace=store.workspace, **key.target._asdict())
    events = EventRow.objects.filter(workspace=store.workspace, time__gte=key.hour, time__lt=key.hour + _HOUR)
    remaining = events.filter(series__in=series, verdict=key.verdict, retention=key.retention)
    sums = remaining.aggregate(calls=Count("seq"), first_time=Min("time"), last_time=Max("time"))
    finding = Finding.objects.filter(**dict(zip(_KEY_COLUMNS, key.columns(store.workspace_id), strict=True)))
    # If the counts differ, some of its events have been purged, and their times must stay.
    finding.filter(calls=sums["calls"]).update(first_time=sums["first_time"], last_time=sums["last_time"])


def _grouped(calls: Iterable[Call]) -> _Groups:
    groups: _Groups = {}
    for call in calls:
        if call.verdict:
            group = (call.time - call.time % _HOUR, call.series_id, call.verdict, call.retention)
            cached_tokens = (call.cache_read or 0) + (call.cache_write or 0)
            groups.setdefault(group, []).append((call.time, cached_tokens))
    return groups


def _tokens_of(calls: _Calls) -> int:
    return sum(tokens for _, tokens in calls)
