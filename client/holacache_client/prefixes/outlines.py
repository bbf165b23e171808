"""A hash for each tool or line of one segment: enough to say where it changed, without keeping its text.

The hashes are Python's own, which are fast. They never leave the process's memory.
"""

from array import array
from collections.abc import Iterator
from typing import Any, NamedTuple

from holacache_client.planning.layout import json_as_given
from holacache_client.planning.planner import SentPrefix
from holacache_client.planning.prompt import TEXT_FIELDS, Piece
from holacache_client.prefixes.values import first_unequal

# A choice that bounds the work for one call. A change after this many lines is named by its segment alone.
_MOST_LINES = 50_000
# As long as any provider allows.
_LONGEST_TOOL_NAME = 128


class Outline(NamedTuple):
    piece: int
    hashes: "array[int]"


def outline_of(prefix: SentPrefix, piece: int) -> Outline:
    hashes = array("q")
    if piece == 0:
        hashes.extend(hash(json_as_given(tool)) for _, tool in prefix.named_tools())
    else:
        for _, text in _texts(prefix.prompt.pieces[piece]):
            hashes.extend(map(hash, text.split("\n", _MOST_LINES)[: _MOST_LINES - len(hashes)]))
    return Outline(piece, hashes)


def place_of_change(prefix: SentPrefix, outline: Outline, earlier: list[Outline]) -> str:
    """In words, where the outline of `prefix` parts from the earlier one that is most like it."""
    others = [other.hashes for other in earlier if other.piece == outline.piece]
    if outline.piece == 0:
        return _changed_tool(prefix, outline, others)
    segment = prefix.prompt.segment_id(outline.piece)
    unlike = [hashes for hashes in others if hashes != outline.hashes]
    if not unlike:
        return segment
    index = max(first_unequal(hashes, outline.hashes) for hashes in unlike)
    piece = prefix.prompt.pieces[outline.piece]
    for block, text in _texts(piece):
        line_count = text.count("\n") + 1
        if index >= line_count:
            index -= line_count
        elif len(piece.blocks) > 1:
            return f"{segment}, block {block}, line {index + 1}"
        else:
            return f"{segment}, line {index + 1}"
    return f"the end of {segment}"


def _changed_tool(prefix: SentPrefix, outline: Outline, others: list["array[int]"]) -> str:
    known = {tool_hash for hashes in others for tool_hash in hashes}
    for (name, _), tool_hash in zip(prefix.named_tools(), outline.hashes, strict=True):
        if known and tool_hash not in known:
            return f"the tool {name[:_LONGEST_TOOL_NAME]!r}"
    return "the list of tools"


def _texts(piece: Piece) -> Iterator[tuple[int, str]]:
    """Each text in the piece, with the index of its block."""
    for index, block in enumerate(piece.blocks or [piece.canonical]):
        for text in _texts_in(block):
            yield index, text


def _texts_in(node: Any) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    elif isinstance(node, list | tuple):
        for item in node:
            yield from _texts_in(item)
    elif isinstance(node, dict):
        for name in TEXT_FIELDS:
            yield from _texts_in(node.get(name))
