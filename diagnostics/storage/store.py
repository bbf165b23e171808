"""One workspace's events. Every statement here costs what its batch costs, however long the history is."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import starmap
from operator import attrgetter
from typing import Any

from diagnostics.database import WorkspaceSql, in_index_order
from diagnostics.storage.calls import COLUMNS, FINDINGS, Call
from diagnostics.storage.models.events import STALE
from holacache_client.rules.dimensions import DIMENSION_NAMES, Dimensions, PolicyTarget

_SELECT_CALLS = f"SELECT {', '.join(COLUMNS)} FROM diagnostics_event WHERE workspace_id = %s"
_IN_CHAIN = "FROM diagnostics_event n WHERE n.workspace_id = e.workspace_id AND n.chain = e.chain"
_MOST_SPANS = 400
_LATEST = tuple(
    f"last_{name}"
    for name in ("time", "outcome", "bypass_reason", "policy_revision", "prefix_tokens", "reason_time", "reason")
)


class EventStore(WorkspaceSql):
    def lock(self) -> int:
        """Hold the workspace until the transaction ends, and flag it for the job. Returns the last `seq`."""
        self.execute(
            "INSERT INTO diagnostics_stream (workspace_id, last_seq, has_work) VALUES (%s, 0, TRUE)"
            " ON CONFLICT (workspace_id) DO UPDATE SET has_work = TRUE",
            self.workspace_id,
        )
        return int(
            self.fetch("SELECT last_seq FROM diagnostics_stream WHERE workspace_id = %s", self.workspace_id)[0][0]
        )

    def is_deleted(self) -> bool:
        return not self.fetch("SELECT 1 FROM tenants_workspace WHERE id = %s AND deleted_at IS NULL", self.workspace_id)

    def set_last_seq(self, seq: int) -> None:
        self.execute("UPDATE diagnostics_stream SET last_seq = %s WHERE workspace_id = %s", seq, self.workspace_id)

    def set_idle(self) -> None:
        self.execute("UPDATE diagnostics_stream SET has_work = FALSE WHERE workspace_id = %s", self.workspace_id)

    def dimensions(self, calls: Iterable[Call]) -> dict[int, Dimensions]:
        return self.series_dimensions({call.series_id for call in calls})

    def series_dimensions(self, ids: Collection[int]) -> dict[int, Dimensions]:
        select = (
            f"SELECT id, {', '.join(DIMENSION_NAMES)} FROM diagnostics_series WHERE workspace_id = %s AND id IN ({{}})"
        )
        return {row[0]: Dimensions(row[1:]) for row in self.fetch_among(select, ids)}

    def targets(self, calls: Iterable[Call]) -> dict[int, PolicyTarget]:
        """By series id."""
        return {series_id: dimensions.target for series_id, dimensions in self.dimensions(calls).items()}

    def receipts(self, digests: Collection[bytes]) -> dict[bytes, int]:
        select = "SELECT digest, seq FROM diagnostics_receipt WHERE workspace_id = %s AND digest IN ({})"
        return dict(self.fetch_among(select, digests))

    def add_events(self, columns: Mapping[str, Sequence[Any]]) -> None:
        self.insert("diagnostics_event", columns)

    def add_receipts(self, seqs: dict[bytes, int]) -> None:
        self.insert("diagnostics_receipt", {"digest": list(seqs), "seq": list(seqs.values())})

    def remove(self, calls: Collection[Call]) -> None:
        """Delete events, and have the job look again at whatever came next in their sessions."""
        self.mark_stale(self.neighbour_seqs({call.seq for call in calls}))
        rows = [(self.workspace_id, call.seq) for call in calls]
        self.execute_many("DELETE FROM diagnostics_event WHERE workspace_id = %s AND seq = %s", rows)

    def calls(self, seqs: Collection[int]) -> list[Call]:
        return list(starmap(Call, self.fetch_among(_SELECT_CALLS + " AND seq IN ({})", seqs)))

    def pending(self, limit: int) -> list[Call]:
        sql = f"{_SELECT_CALLS} AND todo IS NOT NULL ORDER BY time LIMIT %s"
        with in_index_order():
            return list(starmap(Call, self.fetch(sql, self.workspace_id, limit)))

    def neighbour_seqs(self, seqs: set[int]) -> set[int]:
        """The other events that come just before or after these in their sessions, ties in time included."""
        places = "SELECT chain, time, seq FROM diagnostics_event WHERE workspace_id = %s AND seq IN ({})"
        # One event speaks for all at its instant. Otherwise a backfill with one time would cost its size squared.
        speakers = {(chain, time): seq for chain, time, seq in self.fetch_among(places, seqs) if chain is not None}
        return self._around(speakers.values()) - seqs

    def neighbours(self, calls: Collection[Call]) -> list[Call]:
        sessions: dict[int, list[Call]] = defaultdict(list)
        for call in sorted((call for call in calls if call.chain is not None), key=attrgetter("time")):
            sessions[call.chain or 0].append(call)
        # Mostly nothing else lies among a session's calls, and then only the first and the last have neighbours.
        spans = [(chain, its[0].time, its[-1].time) for chain, its in sessions.items() if len(its) > 3]
        count = """
            SELECT chain, (SELECT COUNT(*) FROM (
                SELECT 1 FROM diagnostics_event e
                WHERE e.workspace_id = %s AND e.chain = spans.chain AND e.time BETWEEN first AND last LIMIT {limit}
            ) among) FROM spans
        """
        for start in range(0, len(spans), _MOST_SPANS):
            some = spans[start : start + _MOST_SPANS]
            values = ", ".join(f"({chain}, {first}, {last})" for chain, first, last in some)
            limit = max(len(sessions[chain]) for chain, *_ in some) + 1
            sql = f"WITH spans (chain, first, last) AS (VALUES {values}) {count.format(limit=limit)}"
            for chain, found in self.fetch(sql, self.workspace_id):
                if found == len(sessions[chain]):
                    del sessions[chain][1:-1]
        speakers = {(chain, call.time): call.seq for chain, its in sessions.items() for call in its}
        return self.calls(self._around(speakers.values()) - {call.seq for call in calls})

    def _around(self, seqs: Collection[int]) -> set[int]:
        # CROSS JOIN keeps SQLite from choosing to start at the neighbours.
        select = f"""
            SELECT near.seq FROM diagnostics_event e CROSS JOIN diagnostics_event near
            WHERE e.workspace_id = %s AND e.seq IN ({{}}) AND near.workspace_id = e.workspace_id
              AND near.chain = e.chain
              AND near.time >= COALESCE((SELECT MAX(n.time) {_IN_CHAIN} AND n.time < e.time), e.time)
              AND near.time <= COALESCE((SELECT MIN(n.time) {_IN_CHAIN} AND n.time > e.time), e.time)
        """
        return {seq for (seq,) in self.fetch_among(select, seqs)}

    def seqs_from(self, call: Call, limit: int) -> list[int]:
        """The next events of a call's session."""
        sql = """
            SELECT seq FROM diagnostics_event WHERE workspace_id = %s AND chain = %s AND time >= %s
            ORDER BY time LIMIT %s
        """
        return [seq for (seq,) in self.fetch(sql, self.workspace_id, call.chain, call.time, limit)]

    def mark_stale(self, seqs: Iterable[int]) -> None:
        sql = f"UPDATE diagnostics_event SET todo = {STALE} WHERE workspace_id = %s AND seq = %s AND todo IS NULL"
        self.execute_many(sql, [(self.workspace_id, seq) for seq in seqs])

    def save_findings(self, calls: Iterable[Call]) -> None:
        found = attrgetter(*FINDINGS, "seq")
        self.update("diagnostics_event", "seq", ("todo", *FINDINGS), [(None, *found(call)) for call in calls])

    def note_latest(self, calls: Collection[Call]) -> None:
        select = f"SELECT {', '.join(_LATEST)}, id FROM diagnostics_series WHERE workspace_id = %s AND id IN ({{}})"
        rows = {row[-1]: list(row) for row in self.fetch_among(select, {call.series_id for call in calls})}
        for call in sorted(calls, key=attrgetter("time")):
            row = rows[call.series_id]
            if (row[0] or 0) <= call.time:
                row[:5] = call.time, call.outcome, call.bypass_reason, call.policy_revision, call.prefix_tokens
            if call.reason and (row[5] or 0) <= call.time:
                row[5:7] = call.time, call.reason
            elif row[5] == call.time:
                # A late event can take a reason away again.
                row[5:7] = None, None
        self.update("diagnostics_series", "id", _LATEST, list(rows.values()))
