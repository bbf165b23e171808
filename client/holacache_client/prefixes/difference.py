"""Where the prefixes of two request bodies part. It needs no server, key or policy."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

from holacache_client.planning.dialects import Api
from holacache_client.planning.layout import Layout
from holacache_client.planning.prompt import TEXT_FIELDS, Json, Piece, Position
from holacache_client.prefixes.bodies import Body, read_body
from holacache_client.prefixes.values import ABSENT, Mismatch, first_mismatch
from holacache_client.rules.events import InvalidationReason
from holacache_client.rules.losses import reason_for_segment
from holacache_client.rules.reasons import LOSSES


@dataclass(frozen=True)
class Difference:
    """The first thing in a request that keeps it from reading what another one cached."""

    reason: InvalidationReason
    # None for the model and the parameters, which belong to no segment.
    segment: str | None = None
    tool: str | None = None
    # From 1, in the text of the block that changed.
    line: int | None = None
    column: int | None = None


class Finding(NamedTuple):
    """A difference, with what stood there on each side."""

    difference: Difference
    mismatch: Mismatch
    is_sensitive: bool = False

    def describe(self) -> str:
        difference, mismatch = self.difference, self.mismatch
        places = [difference.segment]
        if difference.tool is not None:
            places.append(f"tool {difference.tool!r}")
        if not self.is_sensitive:
            places.append(".".join(map(str, mismatch.path)))
        if difference.line is not None:
            places.append(f"line {difference.line}, column {difference.column}")
        heading = f"{LOSSES[difference.reason].label} ({difference.reason}): {', '.join(filter(None, places))}"
        if self.is_sensitive:
            return f"{heading}\n  It holds tainted or restricted data, which is not shown."
        if mismatch.is_key_order:
            heading += ", in the order of its keys"
        return f"{heading}\n  before: {mismatch.excerpt(mismatch.before)}\n  after:  {mismatch.excerpt(mismatch.after)}"


def first_difference(
    provider: str, before: Json, after: Json, *, api: Api | None = None, model: str | None = None
) -> Difference | None:
    """None if `after` can read all that `before` cached. Raises ValueError for a body that cannot be read.

    `model` stands in where a body names none, and `api` is needed where it is unusual.
    """
    finding = compare(provider, before, after, api=api, model=model)
    return finding.difference if finding else None


def assert_same_prefix(
    provider: str, before: Json, after: Json, *, api: Api | None = None, model: str | None = None
) -> None:
    """As `first_difference`, but a difference raises an AssertionError that shows both sides."""
    # pytest then shows the caller's line, and not this one.
    __tracebackhide__ = True
    if finding := compare(provider, before, after, api=api, model=model):
        raise AssertionError(finding.describe())


def compare(
    provider: str, before: object, after: object, *, api: Api | None = None, model: str | None = None
) -> Finding | None:
    """Of several differences, it finds the one that an event would give as its reason."""
    old = read_body("`before`", provider, before, api, model)
    new = read_body("`after`", provider, after, api, model)
    if old.api != new.api:
        raise ValueError(f"`before` is a request of the API {old.api}, and `after` is one of {new.api}.")
    return (
        _in_fields("model", {"model": old.model}, {"model": new.model})
        or _in_tools(old.layout, new.layout)
        or _in_instructions_and_turns(old.layout, new.layout)
        or _in_fields("history", _cached_content(old), _cached_content(new))
        or _in_parameters(old.layout, new.layout)
    )


def _in_fields(reason: InvalidationReason, before: Json, after: Json) -> Finding | None:
    mismatch = first_mismatch(before, after)
    return Finding(Difference(reason), mismatch) if mismatch else None


def _in_parameters(old: Layout, new: Layout) -> Finding | None:
    mismatch = first_mismatch(old.parameters, new.parameters)
    if mismatch is None:
        return None
    # Marked data in a parameter counts as the very start of the prompt.
    return Finding(Difference("parameters"), mismatch, _is_sensitive(old, 0) or _is_sensitive(new, 0))


def _cached_content(body: Body) -> Json:
    """Gemini's name for a stored prefix. Unlike the id of a previous response, it stays the same as a history grows."""
    request = body.layout.prompt.request
    return {"cachedContent": request.get("cachedContent") or request.get("cached_content")}


def _in_tools(old: Layout, new: Layout) -> Finding | None:
    old_tools, new_tools = old.pieces[0].blocks, new.pieces[0].blocks
    if old.end.piece == 0:
        old_tools, new_tools = old_tools[: old.end.block], new_tools[: old.end.block]
    whole = first_mismatch(old_tools, new_tools, all_keys_ordered=True)
    if whole is None:
        return None
    is_sensitive = _is_sensitive(new, 0)
    old_by_name = dict(old.dialect.named_tools(old_tools))
    new_by_name = dict(new.dialect.named_tools(new_tools))
    for name in sorted(old_by_name | new_by_name):
        before, after = old_by_name.get(name, ABSENT), new_by_name.get(name, ABSENT)
        if mismatch := first_mismatch(before, after, all_keys_ordered=True):
            return Finding(Difference("tools", "tools", name), mismatch, is_sensitive)
    # Two tools share a name, or the same tools are grouped in another way.
    return Finding(Difference("tools", "tools"), whole, is_sensitive)


def _in_instructions_and_turns(old: Layout, new: Layout) -> Finding | None:
    is_stored = any(side.dialect.continues_stored_prompt(side.prompt.request) for side in (old, new))
    for old_number, new_number in zip_longest(_instructions(old, is_stored), _instructions(new, is_stored)):
        # An added block stands where the turns began.
        start = Position(old_number or old.prompt.first_turn, 0)
        if old.cut_short and start >= old.end and old.end.piece < old.prompt.first_turn:
            return None
        if finding := _in_piece(old, old_number, new, new_number, old.end):
            return finding
    if is_stored:
        # The turns in the request are not the ones that come first.
        return None
    end = _end_of_compared_turns(old, new)
    new_turns = iter(range(new.prompt.first_turn, len(new.pieces)))
    for old_number in range(old.prompt.first_turn, len(old.pieces)):
        if Position(old_number, 0) >= end:
            break
        if finding := _in_piece(old, old_number, new, next(new_turns, None), end):
            return finding
    return None


def _end_of_compared_turns(old: Layout, new: Layout) -> Position:
    """The client caches no current turn, so that it may hold per-call values. A marker of the caller's does."""
    turn = old.current_turn
    if not turn:
        return old.end
    end_of_turn = Position(turn[-1], len(old.pieces[turn[-1]].blocks))
    has_become_history = new.current_turn.start - new.prompt.first_turn > turn.start - old.prompt.first_turn
    end = old.end
    for marked, _ in old.dialect.caller_markers(old.prompt):
        covered = min(Position(marked.piece, marked.block + 1), end_of_turn)
        # A marker at the turn's end is for the next turn of the conversation, and not for another question.
        if covered < end_of_turn or has_become_history:
            end = max(end, covered)
    return min(end, old.sensitive or end)


def _instructions(layout: Layout, is_stored: bool) -> list[int]:
    """The numbers of the pieces, but for those that held only a marker."""
    numbers = [number for number in range(1, layout.prompt.first_turn) if layout.pieces[number].canonical]
    if is_stored:
        # Those that are messages were stored with the conversation, and are not sent again.
        return [number for number in numbers if layout.pieces[number].field is None]
    return numbers


def _in_piece(
    old: Layout, old_number: int | None, new: Layout, new_number: int | None, end: Position
) -> Finding | None:
    """A number is None on the side that lacks the piece. The blocks from `end` on are not compared."""
    stable_blocks = end.block if old_number == end.piece else None
    before = after = ABSENT
    segment = ""
    if old_number is not None:
        before = _content(old.pieces[old_number], stable_blocks)
        segment = old.prompt.segment_id(old_number)
    if new_number is not None:
        after = _content(new.pieces[new_number], stable_blocks)
        segment = new.prompt.segment_id(new_number)
    mismatch = first_mismatch(before, after)
    if mismatch is None:
        return None
    line = column = None
    if mismatch.path and mismatch.path[-1] in TEXT_FIELDS:
        line, column = mismatch.line_and_column() or (None, None)
    difference = Difference(reason_for_segment(segment), segment, None, line, column)
    return Finding(difference, mismatch, _is_sensitive(old, old_number) or _is_sensitive(new, new_number))


def _content(piece: Piece, most_blocks: int | None) -> Any:
    if piece.field:
        return {**piece.canonical, piece.field: piece.blocks[:most_blocks]}
    if isinstance(piece.canonical, list) and len(piece.canonical) == 1:
        return piece.canonical[0]
    return piece.canonical


def _is_sensitive(layout: Layout, number: int | None) -> bool:
    """Whether the piece may hold marked data. The layout knows only where the first of it is."""
    return layout.sensitive is not None and number is not None and layout.sensitive.piece <= number
