"""Stores each event's segments as a difference from those of its session's previous event, and reads them back.

An event's base is of the same series, and arrived on the same UTC day. So a purge or a deletion takes both together.
"""

from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter

import msgspec

from diagnostics.database import WorkspaceSql, in_index_order
from diagnostics.storage.calls import PACKED_COLUMNS, Call, chain_of
from diagnostics.storage.deltas import NO_BASE, Prompt, pack, unpack
from diagnostics.storage.models.events import SessionTail
from diagnostics.storage.models.rollups import DAY

# Choices. A *line* is an event, its base, the base of that, and so on. Reading one event takes its whole line.
_LONGEST_LINE = 32
# How many events back a base may be. A session that has been quiet for longer loses its tail.
_FURTHEST_BASE = 50_000
_EVENTS_BETWEEN_TIDYINGS = 5000
# With fewer segments, looking the session up would cost more than it saves.
_FEWEST_SEGMENTS_FOR_A_BASE = 5
# How many sessions a reader remembers from one page of events to the next.
_MOST_REMEMBERED = 2000

_EVENT_OF_LINE = "FROM diagnostics_event e WHERE e.workspace_id = line.workspace_id AND e.seq ="
# Some events, their bases, the bases of those, and so on. Subqueries leave the planner no join to get wrong.
_SELECT_LINES = f"""
    WITH RECURSIVE line (workspace_id, seq, distance) AS (
        SELECT workspace_id, seq, base_distance FROM diagnostics_event WHERE workspace_id = %s AND seq IN ({{}})
        UNION
        SELECT workspace_id, seq - distance, (SELECT base_distance {_EVENT_OF_LINE} line.seq - line.distance)
        FROM line WHERE distance IS NOT NULL
    )
    SELECT seq, distance, (SELECT packed {_EVENT_OF_LINE} line.seq) FROM line
"""


class Unpacked(msgspec.Struct, gc=False):
    """An event that is to be packed."""

    seq: int
    # Seconds since 1970.
    received: int
    series_id: int
    session: str | None
    prompt: Prompt


class _Tail(msgspec.Struct, array_like=True, gc=False):
    """The content of a `SessionTail`."""

    seq: int
    series_id: int
    day: int
    # How many rows it takes to read this event.
    line_length: int
    prompt: Prompt

    def can_be_base_of(self, event: Unpacked) -> bool:
        return (
            0 < event.seq - self.seq <= _FURTHEST_BASE
            and self.line_length < _LONGEST_LINE
            and self.day == event.received // DAY
            and self.series_id == event.series_id
        )


_encode_tail = msgspec.msgpack.Encoder().encode
_decode_tail = msgspec.msgpack.Decoder(_Tail).decode


def pack_all(sql: WorkspaceSql, events: Sequence[Unpacked]) -> dict[int, tuple[bytes, int | None]]:
    """The `packed` and `base_distance` of each event that has a short form, by seq. The workspace is locked."""
    keys = [_session_key(event) for event in events]
    select = "SELECT session_key, content FROM diagnostics_sessiontail WHERE workspace_id = %s AND session_key IN ({})"
    tails = {key: _decode_tail(content) for key, content in sql.fetch_among(select, set(keys) - {None})}
    columns: dict[int, tuple[bytes, int | None]] = {}
    new_tails = {}
    for event, key in zip(events, keys, strict=True):
        tail = tails.get(key)
        if tail is not None and tail.can_be_base_of(event):
            packed = pack(event.prompt, tail.prompt)
            distance = event.seq - tail.seq
            line_length = tail.line_length + 1
        else:
            packed = pack(event.prompt, NO_BASE)
            distance = None
            line_length = 1
        if packed is None:
            continue
        columns[event.seq] = (packed, distance)
        if key is not None:
            day = event.received // DAY
            tails[key] = new_tails[key] = _Tail(event.seq, event.series_id, day, line_length, event.prompt)

    rows = [(sql.workspace_id, key, tail.seq, _encode_tail(tail)) for key, tail in new_tails.items()]
    assignments = {"seq": "excluded.seq", "content": "excluded.content"}
    sql.upsert(SessionTail._meta.db_table, ("workspace_id", "session_key"), assignments, rows)
    return columns


def _session_key(event: Unpacked) -> int | None:
    if len(event.prompt.ids) < _FEWEST_SEGMENTS_FOR_A_BASE:
        return None
    return chain_of(None, None, f"{event.series_id} {event.session}")


def drop_quiet_tails(sql: WorkspaceSql, earlier_last_seq: int, last_seq: int) -> None:
    """Call it after each batch of new events. It acts only now and then."""
    if earlier_last_seq // _EVENTS_BETWEEN_TIDYINGS != last_seq // _EVENTS_BETWEEN_TIDYINGS:
        sql.delete(SessionTail, "seq < %s", last_seq - _FURTHEST_BASE)


def pack_stored(sql: WorkspaceSql, calls: Iterable[Call]) -> None:
    """Pack those of the calls whose segments an earlier release stored as JSON."""
    events = [
        Unpacked(call.seq, call.received, call.series_id, call.session, _prompt_of(call))
        for call in sorted(calls, key=attrgetter("seq"))
        if call.segments
    ]
    blanks = [None] * len(PACKED_COLUMNS)
    rows = [(*columns, *blanks, seq) for seq, columns in pack_all(sql, events).items()]
    sql.update("diagnostics_event", "seq", ("packed", "base_distance", *PACKED_COLUMNS), rows)


def _prompt_of(call: Call) -> Prompt:
    return Prompt.of(call.segment_list(), call.reuse_key, call.principal)


def release_bases(sql: WorkspaceSql, calls: Collection[Call]) -> None:
    """Before these calls are removed, see to it that no event builds on them."""
    seqs = [call.seq for call in calls if call.packed]
    if not seqs:
        return
    select = """
        SELECT seq FROM diagnostics_event
        WHERE workspace_id = %s AND seq > %s AND seq <= %s AND seq - base_distance = %s ORDER BY seq LIMIT 1
    """
    # Only one event can build on another, since it takes that one's place as its session's tail.
    with in_index_order():
        found = [sql.fetch(select, sql.workspace_id, seq, seq + _FURTHEST_BASE, seq) for seq in seqs]
    successors = {seq for rows in found for (seq,) in rows}
    prompts = _read_lines(sql, successors)
    rows = [(pack(prompts[seq], NO_BASE), None, seq) for seq in successors if seq in prompts]
    sql.update("diagnostics_event", "seq", ("packed", "base_distance"), rows)
    sql.delete(SessionTail, "seq BETWEEN %s AND %s", min(seqs), max(seqs))


class Unpacker:
    """Fills in the packed fields of one workspace's calls. It is quickest if it is given them page after page."""

    def __init__(self, sql: WorkspaceSql) -> None:
        self._sql = sql
        # By seq: the latest event of each session so far.
        self._prompts: dict[int, Prompt] = {}

    def unpack(self, calls: Iterable[Call]) -> None:
        by_seq = {call.seq: call for call in calls if call.packed and call.unpacked_segments is None}
        base_seqs = {call.seq - call.base_distance for call in by_seq.values() if call.base_distance}
        missing = base_seqs - by_seq.keys() - self._prompts.keys()
        prompts = self._prompts
        prompts |= {seq: prompt for seq, prompt in _read_lines(self._sql, missing).items() if seq in missing}
        for seq in sorted(by_seq):
            call = by_seq[seq]
            base = prompts.pop(seq - call.base_distance, None) if call.base_distance else NO_BASE
            if base is None:
                # A purge has taken its base, and is about to take it too.
                call.unpacked_segments = []
                continue
            prompts[seq] = prompt = unpack(call.packed or b"", base)
            call.unpacked_segments = prompt.segments()
            call.reuse_key, call.principal = prompt.keys
        if len(prompts) > _MOST_REMEMBERED:
            self._prompts = dict(list(prompts.items())[-_MOST_REMEMBERED:])


def _read_lines(sql: WorkspaceSql, seqs: Collection[int]) -> dict[int, Prompt]:
    """The prompts of these events, and of those that they build on."""
    rows = {seq: (distance, packed) for seq, distance, packed in sql.fetch_among(_SELECT_LINES, seqs)}
    prompts: dict[int, Prompt] = {}
    for seq, (distance, packed) in sorted(rows.items()):
        base = prompts.get(seq - distance) if distance else NO_BASE
        if packed and base is not None:
            prompts[seq] = unpack(packed, base)
    return prompts
