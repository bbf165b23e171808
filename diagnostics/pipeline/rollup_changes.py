from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from diagnostics.database import WorkspaceSql
from diagnostics.pipeline.lines import RollupKey, RollupTotals, lines_of, summed
from diagnostics.storage.calls import SECOND, Call
from diagnostics.storage.models.events import NEW
from diagnostics.storage.models.rollups import HOUR, SPANS

KEY = ("workspace_id", "span", "time", "series_id", *RollupKey._fields)
_ADDITIONS = {name: f"r.{name} + excluded.{name}" for name in RollupTotals._fields}
_HOUR = HOUR * SECOND


class RollupChanges:
    """Differences to apply to the rollups, so that no hour ever has to be summed again."""

    def __init__(self) -> None:
        self._hours: dict[tuple[int, int, RollupKey], list[Sequence[int]]] = defaultdict(list)

    def count(self, calls: Iterable[Call]) -> None:
        hours = self._hours
        for call in calls:
            for kind, amounts in lines_of(call):
                hours[call.time - call.time % _HOUR, call.series_id, kind].append(amounts)

    def retract(self, calls: Iterable[Call]) -> None:
        """Take out those of the calls that are in the rollups."""
        for call in calls:
            for kind, amounts in lines_of(call) if call.todo != NEW else ():
                self.take_out(call.time - call.time % _HOUR, call.series_id, kind, amounts)

    def take_out(self, hour: int, series_id: int, kind: RollupKey, amounts: Sequence[int]) -> None:
        self._hours[hour, series_id, kind].append([-amount for amount in amounts])

    def rows(self) -> dict[tuple[Any, ...], Sequence[int]]:
        """By the key, after its workspace."""
        parts: dict[tuple[Any, ...], list[Sequence[int]]] = defaultdict(list)
        for (hour, series_id, kind), lines in self._hours.items():
            amounts = summed(lines)
            for span in SPANS:
                start = hour - hour % (span * SECOND)
                parts[span, start, series_id, *kind].append(amounts)
                parts[-span, start, 0, *kind].append(amounts)
        return {key: amounts for key, lines in parts.items() if any(amounts := summed(lines))}

    def save(self, sql: WorkspaceSql) -> None:
        save_rows(sql, self.rows())


def save_rows(sql: WorkspaceSql, rows: dict[tuple[Any, ...], Sequence[int]]) -> None:
    sql.upsert("diagnostics_rollup", KEY, _ADDITIONS, [(sql.workspace_id, *key, *rows[key]) for key in sorted(rows)])
