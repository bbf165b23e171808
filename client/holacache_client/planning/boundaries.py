"""Where markers go."""

from holacache_client.planning.layout import Layout
from holacache_client.planning.prompt import TAG_BLOCK, WHOLE_REQUEST, Position
from holacache_client.rules.events import BypassReason

# No model that takes markers has a longer context.
_LARGEST_PREFIX_TOKENS = 1_050_000

# The position of each marker, and its TTL in seconds.
Markers = list[tuple[Position, int]]


class Bypass(Exception):
    """The request cannot be marked as the policy asks, so caching is bypassed."""

    def __init__(self, reason: BypassReason, explanation: str) -> None:
        super().__init__(explanation)
        self.reason: BypassReason = reason
        self.explanation = explanation


def automatic(layout: Layout, minimum: int, written: Position | None) -> list[Position]:
    """The useful boundaries, the most useful first. `written` is the session's last entry, where that is known."""
    tail = layout.last_markable(layout.end)
    if tail is None:
        return []
    earlier_entries = _entries_out_of_reach(layout, tail, written)
    end_of_instructions = layout.last_markable(Position(layout.prompt.first_turn, 0))
    end_of_tools = layout.last_markable(Position(1, 0))
    candidates = [tail, *earlier_entries[:1], end_of_instructions, *earlier_entries[1:], end_of_tools]
    distinct = dict.fromkeys(candidates)
    return [position for position in distinct if position and not layout.is_short_through(position, minimum)]


def _entries_out_of_reach(layout: Layout, tail: Position, written: Position | None) -> list[Position]:
    """Where earlier calls left entries too far back for the tail's marker to find. Each needs a marker of its own."""
    entries = []
    if written:
        entries.append(layout.last_markable(Position(written.piece, written.block + 1)))
    entries.append(layout.last_markable(layout.end_one_call_ago()))
    return [entry for entry in entries if entry and layout.blocks_between(entry, tail) >= layout.dialect.lookback]


def expert(layout: Layout, segment_ids: list[str], limit: int) -> list[Position]:
    """The boundaries that the policy names, the last first. Raises `Bypass` if any of them cannot be marked."""
    if not segment_ids:
        raise Bypass("breakpoints", "The mode is expert, and no layer names any breakpoints.")
    piece_numbers = _piece_numbers_by_segment_id(layout)
    positions: set[Position] = set()
    for segment_id in segment_ids:
        try:
            positions.add(_boundary(layout, piece_numbers.get(segment_id)))
            if len(positions) > limit:
                raise ValueError(f"is one too many: there is room for {limit}, beside any markers of the caller's")
        except ValueError as cause:
            raise Bypass("breakpoints", f"The breakpoint {segment_id} {cause}.") from None
    return sorted(positions, reverse=True)


def _piece_numbers_by_segment_id(layout: Layout) -> dict[str, int]:
    prompt = layout.prompt
    numbers = {prompt.segment_id(number): number for number, encoded in enumerate(layout.encoded) if encoded}
    if prompt.first_turn > 1:
        # The last part of the instructions is called `system`, and may also be named by its index.
        last_part = prompt.first_turn - 1
        numbers[f"system.{last_part - 1}"] = last_part
    return numbers


def _boundary(layout: Layout, number: int | None) -> Position:
    """Where the marker for this piece goes. The text of a ValueError completes "The breakpoint ..."."""
    if number is None:
        raise ValueError("is unknown: the request has no such segment")
    if layout.sensitive and number >= layout.sensitive.piece:
        raise ValueError("is unsafe: its prefix holds tainted or restricted data")
    if number >= layout.end.piece or number in layout.current_turn:
        raise ValueError("is outside the stable prefix: it is, or follows, the user's current turn")
    end_of_piece = Position(number + 1, 0)
    if layout.tokens_before(end_of_piece) > _LARGEST_PREFIX_TOKENS:
        raise ValueError(f"is oversized: its prefix is over {_LARGEST_PREFIX_TOKENS:,} tokens")
    if layout.dialect.takes_markers:
        position = layout.last_markable(end_of_piece)
        if position is not None and position.piece == number:
            return position
    raise ValueError("is unsupported: this model or API takes no marker there")


def fit_among_callers(layout: Layout, wanted: list[Position], kept: Markers, ttl: int, limit: int) -> list[Position]:
    """Those of `wanted` that fit among the markers that the caller set."""
    taken = {position for position, _ in kept}
    if WHOLE_REQUEST in taken and layout.end.piece == len(layout.pieces):
        # The provider puts that marker on the last block, which here is also the end of the stable prefix.
        taken.add(layout.last_markable(layout.end) or WHOLE_REQUEST)
    free = [position for position in wanted if position not in taken]
    ordered = kept if layout.dialect.orders_ttls else []
    callers_shorter = [position for position, callers_ttl in ordered if callers_ttl < ttl]
    callers_longer = [position for position, callers_ttl in ordered if callers_ttl > ttl]
    if free and callers_shorter and min(callers_shorter) < max(free):
        fix = "Give it the same TTL, or set caller_markers to replace."
        raise Bypass("ttl", f"A marker of {ttl} seconds cannot follow the caller's shorter one. {fix}")

    taken_pieces = {position.piece for position in taken}
    fitting = []
    for position in free:
        # The tag comes before the instructions, although its position stands for their end.
        if position.block == TAG_BLOCK and position.piece in taken_pieces:
            continue
        if callers_longer and position < max(callers_longer):
            continue
        fitting.append(position)
    room = max(limit - len(kept), 0)
    return fitting[:room]
