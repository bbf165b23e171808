"""Finds the events next to others in their sessions: those of one `chain`, by time and then by id.

The usual index has no ids, so all events of an instant are read to order them. A session with a great many at one
instant, such as a backfill, is flagged as *crowded*, which puts its events into an index that has their ids.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from operator import attrgetter

from diagnostics.database import WorkspaceSql, bytewise, in_index_order
from diagnostics.storage.calls import Call
from diagnostics.storage.models.events import NEW

_IN_SAME_SESSION = "FROM diagnostics_event n WHERE n.workspace_id = e.workspace_id AND n.chain = e.chain"
_IN_CROWDED_SESSION = f"{_IN_SAME_SESSION} AND n.is_crowded IS NOT NULL"
# A choice: more calls than this at one instant make a session crowded.
_MOST_AT_AN_INSTANT = 50
# A choice: for a session with fewer calls in the batch, counting its events could save one look-up at most.
_FEWEST_CALLS_WORTH_COUNTING = 4
# A choice, which keeps the statement that lists them short.
_MOST_SESSIONS_IN_A_QUERY = 400


class Sessions:
    def __init__(self, sql: WorkspaceSql) -> None:
        self._sql = sql

    def neighbour_seqs(self, seqs: set[int]) -> set[int]:
        """The other events that come just before or after these, and perhaps others of the same instants."""
        select = "SELECT chain, time, seq FROM diagnostics_event WHERE workspace_id = %s AND seq IN ({})"
        rows = [row for row in self._sql.fetch_among(select, seqs) if row[0] is not None]
        crowded = self._crowded_among({chain: seq for chain, _, seq in rows})
        # Elsewhere, events of one session and instant have the same neighbours, so one of them is enough.
        one_per_instant = {(chain, time): seq for chain, time, seq in rows if chain not in crowded}
        found = self._next_in_crowds([seq for chain, _, seq in rows if chain in crowded])
        found.update(self._instants_around(one_per_instant.values()))
        return found - seqs

    def around(self, calls: Collection[Call], is_locked: bool) -> set[int]:
        """As `neighbour_seqs`, with fewer look-ups. With the workspace locked, it flags the crowded sessions."""
        sessions = _by_session(calls)
        crowded = self._crowded_among({chain: session[0].seq for chain, session in sessions.items()})
        instants = self._instants_around_sessions({chain: sessions[chain] for chain in sessions.keys() - crowded})
        if is_locked:
            sizes = Counter(instants.values())
            for chain in {chain for (chain, _), size in sizes.items() if size > _MOST_AT_AN_INSTANT}:
                self._flag_as_crowded(chain)
                crowded.add(chain)
        in_crowds = [call for chain in crowded for call in sessions[chain]]
        for call in in_crowds:
            call.is_crowded = True
        found = self._next_in_crowds([call.seq for call in in_crowds])
        found.update(seq for seq, (chain, _) in instants.items() if chain not in crowded)
        return found - {call.seq for call in calls}

    def seqs_from(self, call: Call, limit: int) -> list[int]:
        """The events of a call's session, from its own place on."""
        select = "SELECT seq FROM diagnostics_event WHERE workspace_id = %s AND chain = %s"
        place: list[object] = [call.time]
        if call.is_crowded:
            order = f"time, {bytewise('call_id')}"
            select += f" AND is_crowded IS NOT NULL AND ({order}) >= (%s, %s) ORDER BY {order}"
            place.append(call.call_id)
        else:
            select += " AND time >= %s ORDER BY time"
        with in_index_order():
            rows = self._sql.fetch(f"{select} LIMIT %s", self._sql.workspace_id, call.chain, *place, limit)
        return [seq for (seq,) in rows]

    def _crowded_among(self, seq_by_chain: dict[int, int]) -> set[int]:
        """Which of these sessions are flagged. Each is given with any one of its events."""
        has_any = "SELECT 1 FROM diagnostics_event WHERE workspace_id = %s AND is_crowded IS NOT NULL"
        first_flagged = f"SELECT n.seq {_IN_CROWDED_SESSION} ORDER BY n.time, {bytewise('n.call_id')} LIMIT 1"
        select = f"""
            SELECT e.chain FROM diagnostics_event e
            WHERE e.workspace_id = %s AND e.seq IN ({{}}) AND ({first_flagged}) IS NOT NULL
        """
        with in_index_order():
            if not self._sql.fetch(f"{has_any} ORDER BY chain LIMIT 1", self._sql.workspace_id):
                return set()
            return {chain for (chain,) in self._sql.fetch_among(select, seq_by_chain.values())}

    def _flag_as_crowded(self, chain: int) -> None:
        """A new event is flagged when the job reaches it. It then has the job look again at the one after it."""
        flag = "UPDATE diagnostics_event SET is_crowded = TRUE WHERE workspace_id = %s AND chain = %s"
        self._sql.execute(f"{flag} AND COALESCE(todo, 0) <> {NEW}", self._sql.workspace_id, chain)

    def _next_in_crowds(self, seqs: Collection[int]) -> set[int]:
        """For each event, the flagged one before it and the flagged one after it."""
        if not seqs:
            return set()
        select = f"""
            SELECT {_nearest_flagged("<", "DESC")} AS earlier, {_nearest_flagged(">", "ASC")} AS later
            FROM diagnostics_event e WHERE e.workspace_id = %s AND e.seq IN ({{}})
        """
        with in_index_order():
            return {seq for pair in self._sql.fetch_among(select, seqs) for seq in pair if seq is not None}

    def _instants_around_sessions(self, sessions: dict[int, list[Call]]) -> dict[int, tuple[int, int]]:
        # Mostly nothing else lies among a session's calls, and then only the first and the last have neighbours.
        for chain in self._unbroken_chains(sessions):
            session = sessions[chain]
            sessions[chain] = [session[0], session[-1]]
        one_per_instant = {(chain, call.time): call.seq for chain, session in sessions.items() for call in session}
        return self._instants_around(one_per_instant.values())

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
        return self._sql.fetch(sql, self._sql.workspace_id)

    def _instants_around(self, seqs: Collection[int]) -> dict[int, tuple[int, int]]:
        """The events from the instant before each of these to the instant after it: their chain and time, by seq."""
        # CROSS JOIN keeps SQLite from choosing to start at the neighbours.
        select = f"""
            SELECT near.seq, near.chain, near.time FROM diagnostics_event e CROSS JOIN diagnostics_event near
            WHERE e.workspace_id = %s AND e.seq IN ({{}}) AND near.workspace_id = e.workspace_id
              AND near.chain = e.chain
              AND near.time >= COALESCE((SELECT MAX(n.time) {_IN_SAME_SESSION} AND n.time < e.time), e.time)
              AND near.time <= COALESCE((SELECT MIN(n.time) {_IN_SAME_SESSION} AND n.time > e.time), e.time)
        """
        return {seq: (chain, time) for seq, chain, time in self._sql.fetch_among(select, seqs)}


def _nearest_flagged(comparison: str, direction: str) -> str:
    """SQL for the seq of the flagged event on one side of `e`. In two steps, each of which is one look-up."""
    call_id = bytewise("n.call_id")
    flagged = f"SELECT n.seq {_IN_CROWDED_SESSION}"
    at_same_instant = f"{flagged} AND n.time = e.time AND {call_id} {comparison} {bytewise('e.call_id')}"
    at_another_instant = f"{flagged} AND n.time {comparison} e.time"
    nearest = f"ORDER BY n.time {direction}, {call_id} {direction} LIMIT 1"
    return f"COALESCE(({at_same_instant} {nearest}), ({at_another_instant} {nearest}))"


def _by_session(calls: Iterable[Call]) -> dict[int, list[Call]]:
    """The calls of each chain, in the order of their times."""
    sessions: dict[int, list[Call]] = defaultdict(list)
    for call in sorted(calls, key=attrgetter("time")):
        if call.chain is not None:
            sessions[call.chain].append(call)
    return sessions
