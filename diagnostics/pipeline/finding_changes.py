from collections.abc import Iterable
from typing import Any

from django.db.models import Count, Max, Min

from diagnostics.storage.calls import SECOND, Call, Labels
from diagnostics.storage.models.events import EventRow
from diagnostics.storage.models.findings import Finding, Verdict
from diagnostics.storage.models.rollups import HOUR
from diagnostics.storage.store import EventStore

_KEY = ("workspace_id", "time", *Labels._fields, "verdict", "retention")
_ADDITIONS = {
    "calls": "r.calls + excluded.calls",
    "tokens": "r.tokens + excluded.tokens",
    "first_time": "CASE WHEN excluded.first_time < r.first_time THEN excluded.first_time ELSE r.first_time END",
    "last_time": "CASE WHEN excluded.last_time > r.last_time THEN excluded.last_time ELSE r.last_time END",
}
_DELETE_EMPTY = f"DELETE FROM diagnostics_finding WHERE {' AND '.join(f'{name} = %s' for name in _KEY)} AND calls = 0"
_HOUR = HOUR * SECOND
# No report shows when these began or ended, so a bound that is too wide does no harm.
_UNTIMED = (Verdict.COVERED, Verdict.BEFORE_ENROLMENT)

# The hour, series, verdict and retention of some calls, and the time and tokens of each.
_Groups = dict[tuple[int, int, int, Any], list[tuple[int, int]]]


class FindingChanges:
    def __init__(self, earlier: Iterable[Call]) -> None:
        """`earlier` are calls that are about to be classed again, or replaced."""
        self._earlier = _grouped(earlier)

    def save(self, store: EventStore, now: Iterable[Call]) -> None:
        """After the events themselves are written."""
        later = _grouped(now)
        changed = {key for key in self._earlier.keys() | later.keys() if self._earlier.get(key) != later.get(key)}
        labels = store.series_labels({key[1] for key in changed})
        rows, shrunk = [], []
        for key in changed:
            gone, come = self._earlier.get(key, []), later.get(key, [])
            place = (store.workspace_id, key[0], *(label or "" for label in labels[key[1]]), *key[2:])
            tokens = sum(each[1] for each in come) - sum(each[1] for each in gone)
            rows.append((*place, len(come) - len(gone), tokens, min(come or gone)[0], max(come or gone)[0]))
            shrunk += [(key, place)] if gone else []
        store.upsert("diagnostics_finding", _KEY, _ADDITIONS, rows)
        store.execute_many(_DELETE_EMPTY, [place for _, place in shrunk])
        for (hour, series_id, verdict, retention), place in shrunk:
            if verdict not in _UNTIMED:
                events = EventRow.objects.filter(workspace=store.workspace, time__gte=hour, time__lt=hour + _HOUR)
                left = events.filter(series=series_id, verdict=verdict, retention=retention).aggregate(
                    calls=Count("seq"), first_time=Min("time"), last_time=Max("time")
                )
                # Only if none of the finding's events has been purged.
                Finding.objects.filter(**dict(zip(_KEY, place, strict=True)), calls=left.pop("calls")).update(**left)


def _grouped(calls: Iterable[Call]) -> _Groups:
    groups: _Groups = {}
    for call in calls:
        if call.verdict:
            key = (call.time - call.time % _HOUR, call.series_id, call.verdict, call.retention)
            groups.setdefault(key, []).append((call.time, (call.cache_read or 0) + (call.cache_write or 0)))
    return groups
