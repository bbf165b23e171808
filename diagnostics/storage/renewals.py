"""Finds the renewals of a session's calls, and the calls around its renewals.

A renewal has no `chain`, so no call is compared with it. Its `renewed_chain` is the `chain` of its session's calls.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from diagnostics.database import WorkspaceSql, by_key_lookups, bytewise, in_index_order
from diagnostics.storage.calls import END_OF_TIME, Call

_GIVEN = "e.workspace_id = %s AND e.seq IN ({})"
_RENEWS_SESSION = "r.workspace_id = e.workspace_id AND r.renewed_chain = e.chain"
_FORGET_CALL = """
    UPDATE diagnostics_event SET renewed_time = NULL
    WHERE workspace_id = %s AND renewed_chain = %s AND renewed_time = %s
"""


class RenewedCall(NamedTuple):
    seq: int
    time: int
    last_write_ttl: int | None


class Renewals:
    """A renewal belongs to its session's last hit or miss, which may be of the same instant."""

    def __init__(self, sql: WorkspaceSql) -> None:
        self._sql = sql

    def renewed_calls(self, renewals: Collection[Call]) -> dict[int, RenewedCall]:
        """By the renewal's seq. One whose session has no earlier call is absent."""
        select = f"""
            SELECT e.seq, c.seq, c.time, c.last_write_ttl FROM diagnostics_event e CROSS JOIN diagnostics_event c
            WHERE {_GIVEN} AND c.workspace_id = e.workspace_id AND c.seq = ({_nearest_call("<=", "DESC")})
        """
        with by_key_lookups():
            rows = self._sql.fetch_among(select, _seqs_of_renewals(renewals))
        return {seq: RenewedCall(*columns) for seq, *columns in rows}

    def latest_times(self, calls: Iterable[Call]) -> dict[int, int]:
        """By each call's seq, the time of the last renewal before it that reached the cache."""
        latest = f"""
            SELECT r.time FROM diagnostics_event r
            WHERE {_RENEWS_SESSION} AND r.time < e.time
              AND r.outcome IN ('hit', 'miss') AND (r.cache_read > 0 OR r.cache_write > 0)
            ORDER BY r.time DESC LIMIT 1
        """
        select = f"SELECT e.seq, ({latest}) FROM diagnostics_event e WHERE {_GIVEN}"
        with in_index_order():
            rows = self._sql.fetch_among(select, self._seqs_that_may_be_renewed(calls))
        return {seq: time for seq, time in rows if time is not None}

    def seqs_of_next_calls(self, calls: Iterable[Call]) -> set[int]:
        """The call that follows each of the renewals among these."""
        select = f"SELECT ({_nearest_call('>', 'ASC')}) FROM diagnostics_event e WHERE {_GIVEN}"
        with by_key_lookups():
            return {seq for (seq,) in self._sql.fetch_among(select, _seqs_of_renewals(calls)) if seq is not None}

    def seqs_after(self, calls: Iterable[Call]) -> set[int]:
        """The renewals from each of the hits and misses among these up to the next."""
        next_time = """
            SELECT MIN(n.time) FROM diagnostics_event n
            WHERE n.workspace_id = e.workspace_id AND n.chain = e.chain AND n.time > e.time
        """
        select = f"""
            SELECT r.seq FROM diagnostics_event e CROSS JOIN diagnostics_event r
            WHERE {_GIVEN} AND {_RENEWS_SESSION}
              AND r.time >= e.time AND r.time < COALESCE(({next_time}), {END_OF_TIME})
        """
        seqs = self._seqs_that_may_be_renewed(calls)
        if not seqs:
            return set()
        with by_key_lookups():
            return {seq for (seq,) in self._sql.fetch_among(select, seqs)}

    def unlink(self, calls: Collection[Call]) -> set[int]:
        """For events that are about to be replaced. Returns the seqs of the events that this outdates."""
        renewal_seqs = self.seqs_after(calls)
        if renewal_seqs:
            rows = [(self._sql.workspace_id, call.chain, call.time) for call in calls if call.chain is not None]
            self._sql.execute_many(_FORGET_CALL, rows)
        return renewal_seqs | self.seqs_of_next_calls(calls)

    def _seqs_that_may_be_renewed(self, calls: Iterable[Call]) -> list[int]:
        """Empty in a workspace without renewals, which then pays for only this one look-up."""
        seqs = [call.seq for call in calls if call.chain is not None]
        if not seqs:
            return []
        has_any = "SELECT 1 FROM diagnostics_event WHERE workspace_id = %s AND renewed_chain IS NOT NULL"
        with in_index_order():
            if not self._sql.fetch(f"{has_any} ORDER BY renewed_chain LIMIT 1", self._sql.workspace_id):
                return []
        return seqs


def _seqs_of_renewals(calls: Iterable[Call]) -> list[int]:
    return [call.seq for call in calls if call.renewed_chain is not None]


def _nearest_call(comparison: str, direction: str) -> str:
    """SQL for the seq of the hit or miss on one side of the renewal `e`."""
    in_session = "FROM diagnostics_event n WHERE n.workspace_id = e.workspace_id AND n.chain = e.renewed_chain"
    instant = f"SELECT n.time {in_session} AND n.time {comparison} e.time ORDER BY n.time {direction} LIMIT 1"
    return f"SELECT n.seq {in_session} AND n.time = ({instant}) ORDER BY {bytewise('n.call_id')} {direction} LIMIT 1"
