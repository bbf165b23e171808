"""One workspace's events. Every statement here costs what its batch costs, however long the history is."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import starmap
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from diagnostics.database import WorkspaceSql, in_index_order
from diagnostics.storage.calls import COLUMNS, RESULT_COLUMNS, Call
from diagnostics.storage.models.events import RULES_VERSION, STALE
from holacache_client.rules.dimensions import DIMENSION_NAMES, Dimensions, PolicyTarget

_SELECT_CALLS = f"SELECT {', '.join(COLUMNS)} FROM diagnostics_event WHERE workspace_id = %s"
_IN_SAME_SESSION = "FROM diagnostics_event n WHERE n.workspace_id = e.workspace_id AND n.chain = e.chain"
# A choice: for a session with fewer calls in the batch, counting its events could save one look-up at most.
_FEWEST_CALLS_WORTH_COUNTING = 4
# A choice, which keeps the statement that lists them short.
_MOST_SESSIONS_IN_A_QUERY = 400


class _SeriesLatest(Struct, gc=False):
    """The columns of `Series` that describe its latest calls. `id` comes last, as `update` expects."""

    last_time: int | None
    last_outcome: str | None
    last_bypass_reason: str | None
    last_policy_revision: int | None
    last_prefix_tokens: int | None
    last_reason_time: int | None
    last_reason: str | None
    id: int


_LATEST_COLUMNS = [name for name in _SeriesLatest.__struct_fields__ if name != "id"]


class EventStore(WorkspaceSql):
    """Reads and writes a workspace's events, receipts and series. A session's calls are those with one `chain`."""

    def lock(self) -> int:
        """Hold the workspace until the transaction ends, and flag it for the job. Returns the last `seq`."""
        self.execute(
            "INSERT INTO diagnostics_stream (workspace_id, last_seq, has_work, rules_version)"
            " VALUES (%s, 0, TRUE, %s) ON CONFLICT (workspace_id) DO UPDATE SET has_work = TRUE",
            self.workspace_id,
            RULES_VERSION,
        )
        rows = self.fetch("SELECT last_seq FROM diagnostics_stream WHERE workspace_id = %s", self.workspace_id)
        (last_seq,) = rows[0]
        return int(last_seq)

    def is_deleted(self) -> bool:
        return not self.fetch("SELECT 1 FROM tenants_workspace WHERE id = %s AND deleted_at IS NULL", self.workspace_id)

    def set_last_seq(self, seq: int) -> None:
        self.execute("UPDATE diagnostics_stream SET last_seq = %s WHERE workspace_id = %s", seq, self.workspace_id)

    def set_idle(self) -> None:
        """Clear the flag that `lock` sets, so that sweeps pass the workspace by."""
        self.execute("UPDATE diagnostics_stream SET has_work = FALSE WHERE workspace_id = %s", self.workspace_id)

    def dimensions(self, calls: Iterable[Call]) -> dict[int, Dimensions]:
        """By series id."""
        return self.series_dimensions({call.series_id for call in calls})

    def series_dimensions(self, ids: Collection[int]) -> dict[int, Dimensions]:
        columns = ", ".join(DIMENSION_NAMES)
        select = f"SELECT id, {columns} FROM diagnostics_series WHERE workspace_id = %s AND id IN ({{}})"
        return {series_id: Dimensions(tuple(values)) for series_id, *values in self.fetch_among(select, ids)}

    def targets(self, calls: Iterable[Call]) -> dict[int, PolicyTarget]:
        """By series id."""
        return {series_id: dimensions.target for series_id, dimensions in self.dimensions(calls).items()}

    def receipts(self, digests: Collection[bytes]) -> dict[bytes, int]:
        """The `seq` that each of the known digests leads to."""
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
        """The earliest calls that wait for the job."""
        sql = f"{_SELECT_CALLS} AND todo IS NOT NULL ORDER BY time LIMIT %s"
        with in_index_order():
            return list(starmap(Call, self.fetch(sql, self.workspace_id, limit)))

    def neighbour_seqs(self, seqs: set[int]) -> set[int]:
        """The other events that come just before or after these in their sessions, ties in time included."""
        select = "SELECT chain, time, seq FROM diagnostics_event WHERE workspace_id = %s AND seq IN ({})"
        # Events of one session and instant have the same neighbours, so one of them is enough.
        # Otherwise a backfill with one time would cost its size squared.
        one_per_instant = {}
        for chain, time, seq in self.fetch_among(select, seqs):
            if chain is not None:
                one_per_instant[chain, time] = seq
        return self._seqs_around(one_per_instant.values()) - seqs

    def neighbours(self, calls: Collection[Call]) -> list[Call]:
        """The calls that `neighbour_seqs` would find, with fewer look-ups for long sessions."""
        sessions = _by_session(calls)
        # Mostly nothing else lies among a session's calls, and then only the first and the last have neighbours.
        for chain in self._unbroken_chains(sessions):
            session = sessions[chain]
            sessions[chain] = [session[0], session[-1]]
        one_per_instant = {}
        for chain, session in sessions.items():
            for call in session:
                one_per_instant[chain, call.time] = call.seq
        own_seqs = {call.seq for call in calls}
        return self.calls(self._seqs_around(one_per_instant.values()) - own_seqs)

    def _unbroken_chains(self, sessions: dict[int, list[Call]]) -> list[int]:
        """The sessions that have no other stored event between the first and the last of these calls."""
        long_chains = [chain for chain, session in sessions.items() if len(session) >= _FEWEST_CALLS_WORTH_COUNTING]
        unbroken = []
        for start in range(0, len(long_chains), _MOST_SESSIONS_IN_A_QUERY):
            chunk = {chain: sessions[chain] for chain in long_chains[start : start + _MOST_SESSIONS_IN_A_QUERY]}
            for chain, stored_count in self._count_events_among(chunk):
                if stored_count == len(sessions[chain]):
                    unbroken.append(chain)
        return unbroken

    def _count_events_among(self, sessions: dict[int, list[Call]]) -> list[tuple[int, int]]:
        """Each chain, with the number of its stored events from the first of these calls to the last."""
        spans = ", ".join(f"({chain}, {session[0].time}, {session[-1].time})" for chain, session in sessions.items())
        # One event too many is enough to show that a session is broken, so the count stops there.
        limit = max(len(session) for session in sessions.values()) + 1
        sql = f"""
            WITH spans (chain, first, last) AS (VALUES {spans})
            SELECT chain, (SELECT COUNT(*) FROM (
                SELECT 1 FROM diagnostics_event e
                WHERE e.workspace_id = %s AND e.chain = spans.chain AND e.time BETWEEN first AND last LIMIT {limit}
            ) among) FROM spans
        """
        return self.fetch(sql, self.workspace_id)

    def _seqs_around(self, seqs: Collection[int]) -> set[int]:
        """For each event, those of its session from the instant before it to the instant after it, itself included."""
        # CROSS JOIN keeps SQLite from choosing to start at the neighbours.
        select = f"""
            SELECT near.seq FROM diagnostics_event e CROSS JOIN diagnostics_event near
            WHERE e.workspace_id = %s AND e.seq IN ({{}}) AND near.workspace_id = e.workspace_id
              AND near.chain = e.chain
              AND near.time >= COALESCE((SELECT MAX(n.time) {_IN_SAME_SESSION} AND n.time < e.time), e.time)
              AND near.time <= COALESCE((SELECT MIN(n.time) {_IN_SAME_SESSION} AND n.time > e.time), e.time)
        """
        return {seq for (seq,) in self.fetch_among(select, seqs)}

    def seqs_from(self, call: Call, limit: int) -> list[int]:
        """The events of a call's session, from its own time on."""
        sql = """
            SELECT seq FROM diagnostics_event WHERE workspace_id = %s AND chain = %s AND time >= %s
            ORDER BY time LIMIT %s
        """
        return [seq for (seq,) in self.fetch(sql, self.workspace_id, call.chain, call.time, limit)]

    def mark_stale(self, seqs: Iterable[int]) -> None:
        """Have the job look at these events again. One that is still new stays new."""
        sql = f"UPDATE diagnostics_event SET todo = {STALE} WHERE workspace_id = %s AND seq = %s AND todo IS NULL"
        self.execute_many(sql, [(self.workspace_id, seq) for seq in seqs])

    def save_results(self, calls: Iterable[Call]) -> None:
        """Store the job's results, and clear `todo`."""
        results_and_seq = attrgetter(*RESULT_COLUMNS, "seq")
        rows = [(None, *results_and_seq(call)) for call in calls]
        self.update("diagnostics_event", "seq", ("todo", *RESULT_COLUMNS), rows)

    def note_latest(self, calls: Collection[Call]) -> None:
        """Bring up to date what each series says of its latest call, and of its latest invalidation."""
        columns = ", ".join(_SeriesLatest.__struct_fields__)
        select = f"SELECT {columns} FROM diagnostics_series WHERE workspace_id = %s AND id IN ({{}})"
        rows = self.fetch_among(select, {call.series_id for call in calls})
        by_series = {latest.id: latest for latest in starmap(_SeriesLatest, rows)}
        for call in sorted(calls, key=attrgetter("time")):
            latest = by_series[call.series_id]
            if (latest.last_time or 0) <= call.time:
                latest.last_time = call.time
                latest.last_outcome = call.outcome
                latest.last_bypass_reason = call.bypass_reason
                latest.last_policy_revision = call.policy_revision
                latest.last_prefix_tokens = call.prefix_tokens
            if call.reason and (latest.last_reason_time or 0) <= call.time:
                latest.last_reason_time = call.time
                latest.last_reason = call.reason
            elif latest.last_reason_time == call.time:
                # A late event can take a reason away again.
                latest.last_reason_time = None
                latest.last_reason = None
        self.update("diagnostics_series", "id", _LATEST_COLUMNS, [astuple(latest) for latest in by_series.values()])


def _by_session(calls: Iterable[Call]) -> dict[int, list[Call]]:
    """The calls of each chain, in the order of their times."""
    sessions: dict[int, list[Call]] = defaultdict(list)
    for call in sorted(calls, key=attrgetter("time")):
        if call.chain is not None:
            sessions[call.chain].append(call)
    return sessions
