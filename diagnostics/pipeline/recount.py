"""Compares the rollups with a recount of the raw events, and corrects them, while both go on changing."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db import transaction
from django.db.models import Min, QuerySet

from diagnostics.pipeline.lines import RollupKey, RollupTotals, summed
from diagnostics.pipeline.rollup_changes import ROW_KEY_COLUMNS, RollupChanges, RollupRows, save_rows
from diagnostics.storage.calls import SECOND
from diagnostics.storage.models.events import NEW, EventRow, Series, WorkspaceCursor
from diagnostics.storage.models.rollups import DAY, EVERY_SPAN, HOUR, WEEK, Rollup
from diagnostics.storage.selection import Selection
from diagnostics.storage.store import EventStore
from tenants.database import snapshot
from tenants.workspaces.models import Workspace

# In microseconds.
_HOUR = HOUR * SECOND
_DAY = DAY * SECOND
_WEEK = WEEK * SECOND


def corrections(workspace: Workspace) -> Iterator[RollupRows]:
    """For each week that is wrong, what must be added to its rows."""
    for week in _weeks_with_rows(workspace):
        with snapshot():
            if Series.deleted_in([workspace]).exists():
                # Its events and its rollups are going at different paces.
                return
            correction = _correction_of_week(workspace, week)
        if correction:
            yield correction


def rebuild(workspace: Workspace) -> int:
    """Correct the rollups. Returns how many rows were wrong.

    A correction is a difference, so it holds whatever the job has added since.
    """
    store = EventStore(workspace)
    wrong_rows = 0
    for correction in corrections(workspace):
        with transaction.atomic():
            store.lock()
            save_rows(store, correction)
        wrong_rows += len(correction)
    return wrong_rows


def _weeks_with_rows(workspace: Workspace) -> Iterator[int]:
    """The start of each week that has an event or a rollup."""
    tables: list[QuerySet[Any]] = [EventRow.objects.filter(workspace=workspace)]
    # One query for each span, since the rollups' key has the span before the time.
    for span in EVERY_SPAN:
        tables.append(Rollup.objects.filter(workspace=workspace, span=span))
    time = _first_time(tables, since=0)
    while time is not None:
        week = time - time % _WEEK
        yield week
        time = _first_time(tables, since=week + _WEEK)


def _first_time(tables: list[QuerySet[Any]], since: int) -> int | None:
    times: list[int] = []
    for rows in tables:
        first = rows.filter(time__gte=since).aggregate(first=Min("time"))["first"]
        if first is not None:
            times.append(first)
    return min(times, default=None)


class _Balance:
    """What the rollups should hold, less what they do hold. A row that balances is dropped, to save memory."""

    def __init__(self) -> None:
        self.rows: RollupRows = {}

    def add(self, row_key: tuple[Any, ...], totals: Sequence[int]) -> None:
        balance = summed([self.rows.get(row_key, RollupTotals()), totals])
        if any(balance):
            self.rows[row_key] = balance
        else:
            self.rows.pop(row_key, None)

    def add_changes(self, changes: RollupChanges) -> None:
        for row_key, totals in changes.rows().items():
            self.add(row_key, totals)


def _correction_of_week(workspace: Workspace, week: int) -> RollupRows:
    unpurged_from = _first_unpurged_hour(workspace)
    balance = _Balance()
    for day in range(week, week + _WEEK, _DAY):
        end = day + _DAY
        _add_events(balance, Selection([workspace], start=max(day, unpurged_from), end=end))
        _subtract_rollups(balance, Selection([workspace], start=day, end=end), unpurged_from)
    return balance.rows


def _first_unpurged_hour(workspace: Workspace) -> int:
    """From this time on, every hour still has all of its raw events."""
    cursor = WorkspaceCursor.objects.filter(workspace=workspace)
    purged_until = cursor.values_list("purged_until", flat=True).first()
    if purged_until is None:
        return 0
    last_purged_hour = purged_until - purged_until % _HOUR
    return last_purged_hour + _HOUR


def _add_events(balance: _Balance, selection: Selection) -> None:
    for page in selection.pages():
        changes = RollupChanges()
        changes.add(call for call in page if call.todo != NEW)
        balance.add_changes(changes)


def _subtract_rollups(balance: _Balance, selection: Selection, unpurged_from: int) -> None:
    rollups = selection.narrow(Rollup.objects.all()).filter(span__in=EVERY_SPAN)
    key_length = len(ROW_KEY_COLUMNS)
    # The hours of purged events stand in for those events, so that the longer spans can still be checked.
    purged_hours = RollupChanges()
    for row in rollups.values_list(*ROW_KEY_COLUMNS, *RollupTotals._fields).iterator():
        row_key = row[:key_length]
        negated_totals = [-total for total in row[key_length:]]
        balance.add(row_key, negated_totals)
        span, time, series_id, *key = row_key
        if span == HOUR and time < unpurged_from:
            # Taking out the negated totals adds the hour.
            purged_hours.take_out(time, series_id, RollupKey(*key), negated_totals)
    balance.add_changes(purged_hours)
