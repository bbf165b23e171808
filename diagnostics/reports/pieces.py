"""Covers a range with few rollups. Six days are a week less a day."""

from collections.abc import Iterator
from typing import NamedTuple

from diagnostics.storage.calls import SECOND


class Piece(NamedTuple):
    # None for what only raw events can cover. Those are never subtracted, since they may have been purged.
    span: int | None
    start: int
    end: int
    sign: int = 1


def pieces_of(start: int, end: int, spans: tuple[int, ...]) -> list[Piece]:
    """`spans` come with the longest first."""
    size = spans[-1] * SECOND
    first = min(-(-start // size) * size, end)
    last = max(end // size * size, first)
    pieces = [Piece(None, start, first), *_of_rollups(first, last, spans, 1), Piece(None, last, end)]
    return [piece for piece in pieces if piece.start < piece.end]


def _of_rollups(start: int, end: int, spans: tuple[int, ...], sign: int) -> Iterator[Piece]:
    if start > end:
        start, end, sign = end, start, -sign
    size = spans[0] * SECOND
    if len(spans) == 1:
        yield Piece(spans[0], start, end, sign)
    elif end - start < size:
        yield from _of_rollups(start, end, spans[1:], sign)
    else:
        first, last = ((time + size // 2) // size * size for time in (start, end))
        yield from _of_rollups(start, first, spans[1:], sign)
        yield Piece(spans[0], first, last, sign)
        yield from _of_rollups(last, end, spans[1:], sign)
