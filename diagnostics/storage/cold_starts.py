"""Finds the cold starts next to others in their series, by time and then by id.

The job notes each one in its event's `cold_start`, so that comparing with it needs no segments. Ingest never does.
"""

import zlib
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import starmap
from typing import NamedTuple

from diagnostics.database import WorkspaceSql, bytewise, in_index_order
from diagnostics.storage.calls import SECOND, Call
from holacache_client.rules.losses import COLD_STARTS_COMPARED, ColdStart

# A choice: how many are read at once, where calls arrive among those that are stored.
_PAGE = 8 * COLD_STARTS_COMPARED


class Entry(NamedTuple):
    """A cold start in its place. Entries sort as the index does."""

    time: int
    call_id: str
    seq: int
    # None marks the place of a call that is no cold start any more.
    note: str | None

    @classmethod
    def of(cls, call: Call) -> "Entry":
        return cls(call.time, call.call_id, call.seq, call.cold_start)

    def cold_start(self) -> ColdStart:
        assert self.note is not None
        audience, tools, prefix, tokens, read = self.note.split()
        return ColdStart(self.time / SECOND, audience, tools, prefix, int(tokens), int(read))


def note_of(start: ColdStart) -> str:
    """Stored events have this form. Each hash is compared with only a few others, so 32 bits of it are enough."""
    hashes = [f"{zlib.crc32(digits.encode()):x}" for digits in (start.audience, start.tools, start.prefix)]
    return " ".join([*hashes, str(start.tokens), str(start.read)])


def by_series(calls: Iterable[Call]) -> dict[int, list[Entry]]:
    """The places of the calls, in order."""
    entries = defaultdict(list)
    for call in calls:
        entries[call.series_id].append(Entry.of(call))
    return {series_id: sorted(places) for series_id, places in entries.items()}


def seqs_that_follow(line: list[Entry], places: Iterable[Entry]) -> set[int]:
    """Those of a series' entries that look back as far as any of these places."""
    seqs: set[int] = set()
    reached = 0
    for place in places:
        start = bisect_right(line, _position(place), key=_position)
        end = start + COLD_STARTS_COMPARED
        seqs.update(entry.seq for entry in line[max(start, reached) : end])
        reached = end
    return seqs


def _position(entry: Entry) -> tuple[int, str]:
    return entry.time, entry.call_id


class ColdStarts:
    def __init__(self, sql: WorkspaceSql) -> None:
        self._sql = sql

    def around(self, series_id: int, places: list[Entry]) -> list[Entry]:
        """In order, the stored ones that these places look back on, and those that look back on them."""
        found: set[Entry] = set()
        done = 0
        with in_index_order():
            while done < len(places):
                found.update(self._nearest(series_id, places[done], "<", "DESC", COLD_STARTS_COMPARED))
                page = self._nearest(series_id, places[done], ">=", "ASC", _PAGE)
                found.update(page)
                if len(page) < _PAGE:
                    break
                # The page serves every place that has enough of it still to come.
                done = bisect_left(places, _position(page[-COLD_STARTS_COMPARED]), key=_position)
        return sorted(found)

    def seqs_after(self, calls: Iterable[Call]) -> set[int]:
        """The stored ones that look back on any of these calls."""
        seqs: set[int] = set()
        for series_id, places in by_series(calls).items():
            seqs |= seqs_that_follow(self.around(series_id, places), places)
        return seqs

    def _nearest(self, series_id: int, place: Entry, comparison: str, direction: str, limit: int) -> list[Entry]:
        call_id = bytewise("call_id")
        select = f"""
            SELECT time, call_id, seq, cold_start FROM diagnostics_event
            WHERE workspace_id = %s AND series_id = %s AND cold_start IS NOT NULL
              AND (time, {call_id}) {comparison} (%s, %s)
            ORDER BY time {direction}, {call_id} {direction} LIMIT {limit}
        """
        return list(starmap(Entry, self._sql.fetch(select, self._sql.workspace_id, series_id, *_position(place))))
