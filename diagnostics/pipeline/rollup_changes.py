"""Differences to apply to the rollups, so that no hour ever has to be summed again."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from diagnostics.database import WorkspaceSql
from diagnostics.pipeline.lines import RollupKey, RollupTotals, lines_of, summed
from diagnostics.storage.calls import HOUR_MICROS, SECOND, Call
from diagnostics.storage.models.events import NEW
from diagnostics.storage.models.rollups import SPANS

# The columns that name a rollup within its workspace.
ROW_KEY_COLUMNS = ("span", "time", "series_id", *RollupKey._fields)
LABEL_KEY_COLUMNS = ("dimension", "span", "time", "series_id", "team_id", "label_id", *RollupKey._fields)
# What an existing rollup `r` becomes when a difference is added to it.
_ADDITIONS = {name: f"r.{name} + excluded.{name}" for name in RollupTotals._fields}
# The series id of a workspace's totals, which also have a negative span.
ALL_SERIES = 0

# From the values of a table's key columns to those of `RollupTotals`. Plain sequences, since a batch makes thousands.
RollupRows = dict[tuple[Any, ...], Sequence[int]]


class RollupChanges:
    """Collects what calls add to the rollups and take out of them, and saves the difference."""

    def __init__(self) -> None:
        # The totals to add, by hour, series id, key and the id of a long run.
        self._by_hour: dict[tuple[int, int, RollupKey, int | None], list[Sequence[int]]] = defaultdict(list)
        # The same for calls that have a team, a user or a release: by hour, series id, key and those ids.
        self._by_labels: dict[tuple[Any, ...], list[Sequence[int]]] = defaultdict(list)

    def add(self, calls: Iterable[Call]) -> None:
        by_hour = self._by_hour
        for call in calls:
            hour = call.time - call.time % HOUR_MICROS
            for key, totals in lines_of(call):
                by_hour[hour, call.series_id, key, call.long_run_id or None].append(totals)
                if call.team_id or call.user_id or call.release_id:
                    self._by_labels[hour, call.series_id, key, *call.label_ids].append(totals)

    def retract(self, calls: Iterable[Call]) -> None:
        """Take out those of the calls that are in the rollups. A new call is not in them yet."""
        for call in calls:
            if call.todo == NEW:
                continue
            hour = call.time - call.time % HOUR_MICROS
            for key, totals in lines_of(call):
                negated = [-total for total in totals]
                self._by_hour[hour, call.series_id, key, call.long_run_id or None].append(negated)
                if any(call.label_ids):
                    self._by_labels[hour, call.series_id, key, *call.label_ids].append(negated)

    def put_in(self, hour: int, series_id: int, key: RollupKey, totals: Sequence[int]) -> None:
        self._by_hour[hour, series_id, key, None].append(totals)

    def rows(self) -> RollupRows:
        """The difference for each rollup that changes: the hour, day and week, of the series and of the workspace."""
        differences = []
        for (hour, series_id, key, _), lines in self._by_hour.items():
            totals = summed(lines)
            for span in SPANS:
                start = hour - hour % (span * SECOND)
                differences.append(((span, start, series_id, *key), totals))
                differences.append(((-span, start, ALL_SERIES, *key), totals))
        return sum_rows(differences)

    def label_rows(self) -> RollupRows:
        """As `rows`, for the rollups of teams, users and releases."""
        differences = []
        for (hour, series_id, key, team_id, user_id, release_id), lines in self._by_labels.items():
            totals = summed(lines)
            # None means no row. A team's own rows have its id in `team_id`, and 0 as their `label_id`.
            label_ids = {"team": 0 if team_id else None, "user": user_id, "release": release_id}
            for dimension, label_id in label_ids.items():
                if label_id is not None:
                    differences += in_each_span(dimension, hour, (series_id, team_id or 0, label_id, *key), totals)
        return sum_rows(differences)

    def save(self, sql: WorkspaceSql) -> None:
        save_rows(sql, self.rows())
        self.save_to_runs(sql)
        save_label_rows(sql, self.label_rows())

    def save_to_runs(self, sql: WorkspaceSql) -> None:
        """Apply the differences to the sums of long runs alone."""
        rows = []
        for (hour, series_id, key, long_run_id), lines in self._by_hour.items():
            if long_run_id and any(totals := summed(lines)):
                rows.append((sql.workspace_id, long_run_id, hour, series_id, *key, *totals))
        key_columns = ("workspace_id", "long_run_id", "time", "series_id", *RollupKey._fields)
        sql.upsert("diagnostics_runrollup", key_columns, _ADDITIONS, rows)


def in_each_span(
    dimension: str, hour: int, rest_of_key: Sequence[Any], totals: Sequence[int]
) -> list[tuple[tuple[Any, ...], Sequence[int]]]:
    """The label rollups that an hour's totals count in. `rest_of_key` is what follows the time in a row's key."""
    return [((dimension, span, hour - hour % (span * SECOND), *rest_of_key), totals) for span in SPANS]


def sum_rows(differences: Iterable[tuple[tuple[Any, ...], Sequence[int]]]) -> RollupRows:
    """Add up the differences of each row. One that comes to nothing is left out."""
    lines_by_row: dict[tuple[Any, ...], list[Sequence[int]]] = defaultdict(list)
    for row_key, totals in differences:
        lines_by_row[row_key].append(totals)
    rows = {}
    for row_key, lines in lines_by_row.items():
        totals = summed(lines)
        if any(totals):
            rows[row_key] = totals
    return rows


def save_rows(sql: WorkspaceSql, rows: RollupRows) -> None:
    """Add differences to the stored rollups."""
    _add_to_table(sql, "diagnostics_rollup", ROW_KEY_COLUMNS, rows)


def save_label_rows(sql: WorkspaceSql, rows: RollupRows) -> None:
    _add_to_table(sql, "diagnostics_labelrollup", LABEL_KEY_COLUMNS, rows)


def _add_to_table(sql: WorkspaceSql, table: str, key_columns: Sequence[str], rows: RollupRows) -> None:
    whole_rows = [(sql.workspace_id, *row_key, *rows[row_key]) for row_key in sorted(rows)]
    sql.upsert(table, ("workspace_id", *key_columns), _ADDITIONS, whole_rows)
