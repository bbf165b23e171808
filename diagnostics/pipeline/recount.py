"""Compares the rollups with a recount of the raw events, and corrects them, while both go on changing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Min, QuerySet

from diagnostics.pipeline.lines import RollupKey, RollupTotals, summed
from diagnostics.pipeline.rollup_changes import (
    LABEL_KEY_COLUMNS,
    ROW_KEY_COLUMNS,
    RollupChanges,
    RollupRows,
    in_each_span,
    save_label_rows,
    save_rows,
)
from diagnostics.storage.calls import DAY_MICROS, HOUR_MICROS, WEEK_MICROS
from diagnostics.storage.models.events import NEW, EventRow, Series, WorkspaceCursor
from diagnostics.storage.models.labels import LabelRollup
from diagnostics.storage.models.rollups import EVERY_SPAN, HOUR, SPANS, Rollup
from diagnostics.storage.selection import Selection
from diagnostics.storage.store import EventStore
from holacache_client.rules.dimensions import REPORT_ONLY_NAMES
from tenants.database import snapshot
from tenants.workspaces.models import Workspace


class Correction(NamedTuple):
    """What must be added to the rows of one week."""

    rollups: RollupRows
    label_rollups: RollupRows

    @property
    def wrong_rows(self) -> int:
        return len(self.rollups) + len(self.label_rollups)


def corrections(workspace: Workspace) -> Iterator[Correction]:
    """One for each week that is wrong."""
    for week in _weeks_with_rows(workspace):
        with snapshot():
            if Series.deleted_in([workspace]).exists():
                # Its events and its rollups are going at different paces.
                return
            correction = _correction_of_week(workspace, week)
        if correction.wrong_rows:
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
            save_rows(store, correction.rollups)
            save_label_rows(store, correction.label_rollups)
        wrong_rows += correction.wrong_rows
    return wrong_rows


def _weeks_with_rows(workspace: Workspace) -> Iterator[int]:
    """The start of each week that has an event or a rollup."""
    tables: list[QuerySet[Any]] = [EventRow.objects.filter(workspace=workspace)]
    # One query for each span, since the rollups' key has the span before the time.
    for span in EVERY_SPAN:
        tables.append(Rollup.objects.filter(workspace=workspace, span=span))
    for dimension, span in product(REPORT_ONLY_NAMES, SPANS):
        tables.append(LabelRollup.objects.filter(workspace=workspace, dimension=dimension, span=span))
    time = _first_time(tables, since=0)
    while time is not None:
        week = time - time % WEEK_MICROS
        yield week
        time = _first_time(tables, since=week + WEEK_MICROS)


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

    def subtract(self, row_key: tuple[Any, ...], totals: Sequence[int]) -> None:
        self.add(row_key, [-total for total in totals])

    def add_all(self, rows: Iterable[tuple[tuple[Any, ...], Sequence[int]]]) -> None:
        for row_key, totals in rows:
            self.add(row_key, totals)


def _correction_of_week(workspace: Workspace, week: int) -> Correction:
    unpurged_from = _first_unpurged_hour(workspace)
    balance = _Balance()
    label_balance = _Balance()
    for day in range(week, week + WEEK_MICROS, DAY_MICROS):
        whole_day = Selection([workspace], start=day, end=day + DAY_MICROS)
        for page in replace(whole_day, start=max(day, unpurged_from)).pages():
            changes = RollupChanges()
            changes.add(call for call in page if call.todo != NEW)
            balance.add_all(changes.rows().items())
            # By their ids, so the calls of an erased user count as they did before.
            label_balance.add_all(changes.label_rows().items())
        _subtract_rollups(balance, whole_day, unpurged_from)
        _subtract_label_rollups(label_balance, whole_day, unpurged_from)
    return Correction(balance.rows, label_balance.rows)


def _first_unpurged_hour(workspace: Workspace) -> int:
    """From this time on, every hour still has all of its raw events."""
    cursor = WorkspaceCursor.objects.filter(workspace=workspace)
    purged_until = cursor.values_list("purged_until", flat=True).first()
    if purged_until is None:
        return 0
    last_purged_hour = purged_until - purged_until % HOUR_MICROS
    return last_purged_hour + HOUR_MICROS


def _subtract_rollups(balance: _Balance, selection: Selection, unpurged_from: int) -> None:
    rollups = selection.narrow(Rollup.objects.filter(span__in=EVERY_SPAN))
    # The hours of purged events stand in for those events, so that the longer spans can still be checked.
    purged_hours = RollupChanges()
    for row_key, totals in _stored(rollups, ROW_KEY_COLUMNS):
        balance.subtract(row_key, totals)
        span, time, series_id, *key = row_key
        if span == HOUR and time < unpurged_from:
            purged_hours.put_in(time, series_id, RollupKey(*key), totals)
    balance.add_all(purged_hours.rows().items())


def _subtract_label_rollups(balance: _Balance, selection: Selection, unpurged_from: int) -> None:
    """As `_subtract_rollups`."""
    rollups = selection.narrow(LabelRollup.objects.filter(dimension__in=REPORT_ONLY_NAMES, span__in=SPANS))
    for row_key, totals in _stored(rollups, LABEL_KEY_COLUMNS):
        balance.subtract(row_key, totals)
        dimension, span, time, *rest_of_key = row_key
        if span == HOUR and time < unpurged_from:
            balance.add_all(in_each_span(dimension, time, rest_of_key, totals))


def _stored(rollups: QuerySet[Any], key_columns: Sequence[str]) -> Iterator[tuple[tuple[Any, ...], Sequence[int]]]:
    """The key and the totals of each row."""
    key_length = len(key_columns)
    for row in rollups.values_list(*key_columns, *RollupTotals._fields).iterator():
        yield row[:key_length], row[key_length:]
