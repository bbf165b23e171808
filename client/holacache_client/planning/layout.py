"""How large a prompt's pieces are, and where its stable part ends."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from holacache_client.planning.dialects.base import Dialect
from holacache_client.planning.keys import canonical_json
from holacache_client.planning.prompt import TAG_BLOCK, Json, Position, Prompt
from holacache_client.planning.sensitive import SensitiveText, dump_model

_BYTES_PER_TOKEN = 4
# An image costs about this much, however many bytes it has.
_MEDIA_BYTES = 1600 * _BYTES_PER_TOKEN
_MEDIA_FIELDS = frozenset({"data", "bytes", "url", "image_url", "file_data"})


class Layout:
    def __init__(self, dialect: Dialect, prompt: Prompt) -> None:
        self.dialect, self.prompt, self.pieces = dialect, prompt, prompt.pieces
        marked: list[str] = []
        given = {name: prompt.request[name] for name in dialect.parameters if prompt.request.get(name) is not None}
        self.parameters: Json = _plain(given, marked)
        # The first block that is tainted or restricted. A parameter, such as a template's variable, may go anywhere.
        self.sensitive = Position(0, 0) if marked else None
        self.encoded = [self._encode(number, piece.canonical) for number, piece in enumerate(self.pieces)]
        if not self.pieces[0].blocks:
            self.encoded[0] = b""
        sizes = map(_size, self.encoded, (piece.canonical for piece in self.pieces))
        self._bytes_before = [0, *accumulate(sizes)]
        self._unrestricted_end, self.current_turn = self._stable_end(len(self.pieces))
        self.cut_short = self.sensitive is not None and self.sensitive < self._unrestricted_end
        # The first block that is not part of the stable prefix.
        self.end = min(self._unrestricted_end, self.sensitive or self._unrestricted_end)
        self.prefix_tokens = self.tokens_before(self.end)

    def tokens_before(self, position: Position) -> int:
        size = self._bytes_before[position.piece]
        if position.block:
            blocks = self.pieces[position.piece].blocks
            if position.block >= len(blocks):
                size = self._bytes_before[position.piece + 1]
            else:
                some = _plain(blocks[: position.block], [])
                size += _size(canonical_json(some), some)
        return size // _BYTES_PER_TOKEN

    def tokens_through(self, position: Position) -> int:
        return self.tokens_before(Position(position.piece, position.block + 1))

    def markable_before(self, end: Position) -> Iterator[Position]:
        """The blocks that may take a marker of ours, from the last to the first."""
        for number in range(min(end.piece, len(self.pieces) - 1), -1, -1):
            piece = self.pieces[number]
            count = min(end.block, len(piece.blocks)) if number == end.piece else len(piece.blocks)
            if number == self.prompt.first_turn - 1 and number < end.piece and self._tag_must_carry():
                yield Position(number, TAG_BLOCK)
            if number not in self.current_turn:
                for index in reversed(range(count)):
                    if self.dialect.can_mark(piece, piece.blocks[index]):
                        yield Position(number, index)

    def last_markable(self, end: Position) -> Position | None:
        return next(self.markable_before(min(end, self.end)), None)

    def end_one_call_ago(self) -> Position:
        """Where the stable prefix ended in the request that the latest reply answered."""
        count = len(self.pieces)
        while count > self.prompt.first_turn and self.pieces[count - 1].kind != "reply":
            count -= 1
        return self._stable_end(count)[0]

    def blocks_between(self, earlier: Position, later: Position) -> int:
        whole = sum(len(piece.blocks) for piece in self.pieces[earlier.piece : later.piece])
        return whole + later.block - min(earlier.block, len(self.pieces[earlier.piece].blocks) - 1)

    def _tag_must_carry(self) -> bool:
        """Tools at OpenAI, and its `instructions`, can hold no marker, but a tag that follows them can."""
        filled = [number for number in range(self.prompt.first_turn) if self.encoded[number]]
        if not filled:
            return False
        can_mark, leading = self.dialect.can_mark, self.pieces[min(filled[-1], 1) : filled[-1] + 1]
        return not any(can_mark(piece, block) for piece in leading for block in piece.blocks)

    def _stable_end(self, count: int) -> tuple[Position, range]:
        """Of the first `count` pieces: where history ends, and the pieces of the user's current turn."""
        pieces, first = self.pieces, self.prompt.first_turn
        end = None
        stop = count
        while stop > first and pieces[stop - 1].kind != "user":
            stop -= 1
            if end is None and pieces[stop].kind == "results":
                blocks = pieces[stop].blocks
                # Text after the results is the user's, and new.
                words = next((i for i, block in enumerate(blocks) if not self.dialect.is_result(block)), None)
                end = Position(stop + 1, 0) if words is None else Position(stop, words)
        start = stop
        while start > first and pieces[start - 1].kind in ("user", "note"):
            start -= 1
        return end or Position(start, 0), range(start, stop)

    def _encode(self, number: int, value: Any) -> bytes:
        try:
            return canonical_json(value)
        except (TypeError, UnicodeError):
            # The encoder takes only plain data, so this is also how marked text shows, at no cost where there is none.
            found: list[str] = []
            plain = _plain(value, found)
        if found and self.sensitive is None:
            blocks = self.pieces[number].blocks
            self.sensitive = Position(number, next((i for i, block in enumerate(blocks) if _is_marked(block)), 0))
        return canonical_json(plain)


def _is_marked(value: Any) -> bool:
    found: list[str] = []
    _plain(value, found)
    return bool(found)


def _plain(value: Any, marked: list[str]) -> Any:
    if isinstance(value, str):
        if isinstance(value, SensitiveText):
            marked.append(value)
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, Mapping):
        return {str(_plain(key, marked)): _plain(item, marked) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, marked) for item in value]
    return dump_model(value) if hasattr(value, "model_dump") else value


def _size(encoded: bytes, value: Any) -> int:
    return len(encoded) if len(encoded) < _MEDIA_BYTES else len(encoded) - _excess_media(value)


def _excess_media(value: Any, field: str = "") -> int:
    if isinstance(value, dict):
        return sum(_excess_media(item, name) for name, item in value.items())
    if isinstance(value, list):
        return sum(map(_excess_media, value))
    if field in _MEDIA_FIELDS and isinstance(value, bytes):
        return max(len(value) * 4 // 3 - _MEDIA_BYTES, 0)
    # A document of plain text is in `data` too.
    if field in _MEDIA_FIELDS and isinstance(value, str) and " " not in value[:200]:
        return max(len(value) - _MEDIA_BYTES, 0)
    return 0
