"""Splits a range of time into pieces that few rollups cover.

A piece may be subtracted: a range that starts a day into a week can be read as that week, minus its first day.
"""

from collections.abc import Iterator
from typing import NamedTuple

from diagnostics.storage.calls import SECOND


class Piece(NamedTuple):
    # The span of the rollups to read, in seconds.
    # None for what only raw events can cover. Those are never subtracted, since they may have been purged.
    span: int | None
    start: int
    end: int
    # 1 to add the piece, and -1 to subtract it.
    sign: int = 1


def pieces_of(start: int, end: int, spans: tuple[int, ...]) -> list[Piece]:
    """The pieces that sum to the range. Times are in microseconds, and `spans` in seconds, the longest first."""
    shortest = spans[-1] * SECOND
    rollups_start = min(round_up(start, shortest), end)
    rollups_end = max(round_down(end, shortest), rollups_start)
    pieces = [
        Piece(None, start, rollups_start),
        *_rollup_pieces(rollups_start, rollups_end, spans, sign=1),
        Piece(None, rollups_end, end),
    ]
    return [piece for piece in pieces if piece.start < piece.end]


def _rollup_pieces(start: int, end: int, spans: tuple[int, ...], sign: int) -> Iterator[Piece]:
    """Cover the middle with the longest span, and correct each end with the shorter ones."""
    if start > end:
        # The longer span overshot this end, so the excess is taken out again.
        yield from _rollup_pieces(end, start, spans, -sign)
        return
    span = spans[0]
    shorter_spans = spans[1:]
    size = span * SECOND
    if not shorter_spans:
        yield Piece(span, start, end, sign)
    elif end - start < size:
        yield from _rollup_pieces(start, end, shorter_spans, sign)
    else:
        middle_start = _round_to_nearest(start, size)
        middle_end = _round_to_nearest(end, size)
        yield from _rollup_pieces(start, middle_start, shorter_spans, sign)
        yield Piece(span, middle_start, middle_end, sign)
        yield from _rollup_pieces(middle_end, end, shorter_spans, sign)


def round_down(time: int, step: int) -> int:
    return time - time % step


def round_up(time: int, step: int) -> int:
    return round_down(time + step - 1, step)


def _round_to_nearest(time: int, step: int) -> int:
    return round_down(time + step // 2, step)
