"""How large a prompt's pieces are, and where its stable part ends."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from holacache_client.planning.dialects.base import Dialect
from holacache_client.planning.keys import canonical_json
from holacache_client.planning.prompt import TAG_BLOCK, Json, Position, Prompt
from holacache_client.planning.sizes import BYTES_PER_TOKEN, counted_bytes, has_unknown_size
from holacache_client.rules.gates import is_too_short
from holacache_client.sensitive.marks import SensitiveText, dump_model
from holacache_client.sensitive.memory import MARKED_TEXTS, Place


class _StablePart(NamedTuple):
    # The first block after the history.
    end: Position
    # The pieces of the user's current turn.
    current_turn: range


class Layout:
    """Measures one prompt, and finds the blocks that may take a marker."""

    def __init__(self, dialect: Dialect, prompt: Prompt, sensitive_tools: Collection[str] = ()) -> None:
        self.dialect = dialect
        self.prompt = prompt
        self.pieces = prompt.pieces

        # The first block that is tainted or restricted. `_encode` sets it too.
        self.sensitive: Position | None = None
        marked: list[str] = []
        given = {name: prompt.request[name] for name in dialect.parameters if prompt.request.get(name) is not None}
        self.parameters: Json = _plain(given, marked)
        if marked:
            # A parameter, such as a template's variable, may go anywhere in the prompt.
            self.sensitive = Position(0, 0)

        self.encoded = [self._encode(number, piece.canonical) for number, piece in enumerate(self.pieces)]
        has_tools = bool(self.pieces[0].blocks)
        if not has_tools:
            self.encoded[0] = b""
        self._find_marked_text()
        if sensitive_tools:
            self._find_result_of(sensitive_tools)
        self._bytes_before = self._running_sizes()

        stable = self._stable_part(len(self.pieces))
        self.current_turn = stable.current_turn
        # The first block that is not part of the stable prefix.
        self.end = stable.end
        # Whether sensitive data ends the prefix before the history does.
        self.cut_short = False
        if self.sensitive is not None and self.sensitive < stable.end:
            self.end = self.sensitive
            self.cut_short = True
        self.prefix_tokens = self.tokens_before(self.end)

    def tokens_before(self, position: Position) -> int:
        """The estimated size of all that comes before this block."""
        size = self._bytes_before[position.piece]
        if position.block:
            blocks = self.pieces[position.piece].blocks
            if position.block >= len(blocks):
                size = self._bytes_before[position.piece + 1]
            else:
                earlier_blocks = _plain(blocks[: position.block], [])
                size += counted_bytes(canonical_json(earlier_blocks), earlier_blocks)
        return size // BYTES_PER_TOKEN

    def is_short_before(self, position: Position, minimum: int) -> bool:
        """Whether all that comes before this block is known to be under the minimum. An unknown size is not short."""
        if not is_too_short(self.tokens_before(position), minimum):
            return False
        if self.dialect.names_template(self.prompt.request):
            return False
        content = [piece.canonical for piece in self.pieces[: position.piece]]
        if position.block:
            content += self.pieces[position.piece].blocks[: position.block]
        return not has_unknown_size(content)

    def is_short_through(self, position: Position, minimum: int) -> bool:
        """Whether a marker on this block would cover too little."""
        after = Position(position.piece, position.block + 1)
        if position.piece == 0 and position.block != TAG_BLOCK:
            # The estimate alone decides whether the tools get the tag, and no marker of ours may come before the tag.
            return is_too_short(self.tokens_before(after), minimum)
        return self.is_short_before(after, minimum)

    def has_unmarkable_results(self, end: Position) -> bool:
        """Whether tool results lie between the last block that can take a marker and `end`."""
        last = self.last_markable(end)
        start = last.piece + 1 if last else 0
        return any(piece.kind == "results" for piece in self.pieces[start : end.piece])

    def markable_before(self, end: Position) -> Iterator[Position]:
        """The blocks that may take a marker of ours, from the last to the first."""
        last_piece = min(end.piece, len(self.pieces) - 1)
        last_before_turns = self.prompt.first_turn - 1
        for number in reversed(range(last_piece + 1)):
            if number == last_before_turns and number < end.piece and self._tag_must_hold_marker():
                yield Position(number, TAG_BLOCK)
            if number in self.current_turn:
                continue
            piece = self.pieces[number]
            block_count = len(piece.blocks)
            if number == end.piece:
                block_count = min(end.block, block_count)
            for index in reversed(range(block_count)):
                position = Position(number, index)
                if self.dialect.can_mark_at(self.prompt, position):
                    yield position

    def last_markable(self, end: Position) -> Position | None:
        """The last block that may take a marker, before `end` and within the stable prefix."""
        return next(self.markable_before(min(end, self.end)), None)

    def end_one_call_ago(self) -> Position:
        """Where the stable prefix ended in the request that the latest reply answered."""
        count = len(self.pieces)
        while count > self.prompt.first_turn and self.pieces[count - 1].kind != "reply":
            count -= 1
        return self._stable_part(count).end

    def blocks_between(self, earlier: Position, later: Position) -> int:
        in_whole_pieces = sum(len(piece.blocks) for piece in self.pieces[earlier.piece : later.piece])
        # A marker on the tag counts as one on its piece's last block.
        earlier_block = min(earlier.block, len(self.pieces[earlier.piece].blocks) - 1)
        return in_whole_pieces + later.block - earlier_block

    def _end_prefix_at(self, position: Position) -> None:
        if self.sensitive is None or position < self.sensitive:
            self.sensitive = position

    def _find_marked_text(self) -> None:
        """By its content, for text that has lost its type on the way here."""
        if self.parameters and MARKED_TEXTS.occur_in(canonical_json(self.parameters), "setup"):
            self._end_prefix_at(Position(0, 0))
        for number, encoded in enumerate(self.encoded):
            if self.sensitive is not None and self.sensitive.piece < number:
                return
            place = self._place_of(number)
            if place == "turn" and not MARKED_TEXTS:
                return
            if MARKED_TEXTS.occur_in(encoded, place):
                self._end_prefix_at(Position(number, _first_with_marked_text(self.pieces[number].blocks, place)))

    def _place_of(self, number: int) -> Place:
        if number >= self.prompt.first_turn:
            return "turn"
        if number == 0:
            return "setup"
        return "instructions"

    def _find_result_of(self, tools: Collection[str]) -> None:
        for position, tool in self.dialect.tool_results(self.prompt):
            # A result whose call is no longer in the request may be of any tool.
            if tool is None or tool in tools:
                self._end_prefix_at(position)
                return

    def _running_sizes(self) -> list[int]:
        """The bytes before each piece, and then those of the whole prompt."""
        total = 0
        totals = [total]
        for piece, encoded in zip(self.pieces, self.encoded, strict=True):
            total += counted_bytes(encoded, piece.canonical)
            totals.append(total)
        return totals

    def _tag_must_hold_marker(self) -> bool:
        """Whether the instructions or, where there are none, the tools have no block that takes a marker.

        That is so of OpenAI's tools and `instructions`. A tag that follows them can hold the marker for them.
        """
        filled = [number for number in range(self.prompt.first_turn) if self.encoded[number]]
        if not filled:
            return False
        last = filled[-1]
        first = min(last, 1)
        for piece in self.pieces[first : last + 1]:
            if any(self.dialect.can_mark(piece, block) for block in piece.blocks):
                return False
        return True

    def _stable_part(self, count: int) -> _StablePart:
        """Where the history ends among the first `count` pieces.

        It ends after the last tool results, if any follow the user's current turn, and otherwise before that turn.
        """
        pieces = self.pieces
        first_turn = self.prompt.first_turn
        end_of_results = None
        turn_stop = count
        while turn_stop > first_turn and pieces[turn_stop - 1].kind != "user":
            turn_stop -= 1
            if end_of_results is None and pieces[turn_stop].kind == "results":
                end_of_results = self._end_of_results(turn_stop)
        turn_start = turn_stop
        while turn_start > first_turn and pieces[turn_start - 1].kind in ("user", "note"):
            turn_start -= 1
        end = end_of_results or Position(turn_start, 0)
        return _StablePart(end, range(turn_start, turn_stop))

    def _end_of_results(self, number: int) -> Position:
        for index, block in enumerate(self.pieces[number].blocks):
            # Text after the results is the user's, and new.
            if not self.dialect.is_result(block):
                return Position(number, index)
        return Position(number + 1, 0)

    def _encode(self, number: int, value: Any) -> bytes:
        """The piece as canonical JSON. If it is the first with marked text, `sensitive` is set to that block."""
        try:
            return canonical_json(value)
        except (TypeError, UnicodeError):
            # The encoder takes only plain data, so this is also how marked text shows, at no cost where there is none.
            marked: list[str] = []
            plain = _plain(value, marked)
        if marked and self.sensitive is None:
            self.sensitive = Position(number, _first_marked(self.pieces[number].blocks))
        return canonical_json(plain)


def json_as_given(value: Any) -> bytes:
    """JSON with the keys in their own order, which canonical JSON hides."""
    try:
        return msgspec.json.encode(value)
    except (TypeError, UnicodeError):
        return msgspec.json.encode(_plain(value, []))


def _first_marked(blocks: list[Json]) -> int:
    """The index of the first block with marked text. It is 0 if the mark is on the message, outside its blocks."""
    for index, block in enumerate(blocks):
        marked: list[str] = []
        _plain(block, marked)
        if marked:
            return index
    return 0


def _first_with_marked_text(blocks: list[Json], place: Place) -> int:
    """As `_first_marked`, but by content."""
    for index, block in enumerate(blocks):
        if MARKED_TEXTS.occur_in(canonical_json(_plain(block, [])), place):
            return index
    return 0


def _plain(value: Any, marked: list[str]) -> Any:
    """A copy of `value` that the encoder takes. The marked strings in it are appended to `marked`."""
    if isinstance(value, str):
        if isinstance(value, SensitiveText):
            marked.append(value)
        # A lone surrogate cannot be encoded, so it is escaped.
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, Mapping):
        return {str(_plain(key, marked)): _plain(item, marked) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, marked) for item in value]
    if hasattr(value, "model_dump"):
        return dump_model(value)
    return value
