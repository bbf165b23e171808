"""A request's prompt in a form that every dialect shares, and the edits that a plan makes to it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from msgspec import Struct

Json = dict[str, Any]
# `results` is a turn of tool results, `reply` is the model's, and `note` is an instruction in mid-conversation.
Kind = Literal["tools", "system", "user", "results", "reply", "note"]
# What these fields hold is the user's own, such as a tool's arguments or a schema. Its keys mean nothing to us.
USER_DATA_FIELDS = frozenset(
    {"input", "arguments", "args", "response", "json"}
    | {"input_schema", "input_examples", "inputSchema", "output_schema", "parameters", "schema", "json_schema"}
    | {"parametersJsonSchema", "parameters_json_schema", "responseSchema", "responseJsonSchema", "response_schema"}
    | {"metadata", "requestMetadata", "promptVariables", "annotations", "attributes", "configs", "headers"}
)
# The fields that hold a block's text, or the blocks within a tool's result.
TEXT_FIELDS = ("text", "content", "output", "thinking", "toolResult")


class Position(NamedTuple):
    """A block's place in the prompt. Positions sort in prefix order."""

    piece: int
    block: int


# An index that sorts after every real piece or block.
_AFTER_ALL = 2**31
# The position of a marker on the request as a whole, which the provider puts on the last block.
WHOLE_REQUEST = Position(_AFTER_ALL, 0)
# The block index that stands for the tag. The tag takes the marker where the tools or instructions cannot hold one.
TAG_BLOCK = _AFTER_ALL


class ToolResult(NamedTuple):
    position: Position
    # None where the call that it answers is not in the request.
    tool: str | None


class NestedMarkers(NamedTuple):
    """Markers of the caller's that stay inside their block, such as those on the content of a tool result."""

    # The block with those markers still in it.
    block: Json
    markers: list[Any]


class Piece(Struct, gc=False):
    """One segment: all the tools, one part of the instructions, or one turn."""

    kind: Kind
    # As it came: a message, or else a list of blocks.
    source: Any
    # What is hashed: no markers, and text spelled as a block.
    canonical: Any
    blocks: list[Json]
    # The field in which a message holds its blocks.
    field: str | None = None
    # The caller's markers, by the index of their block. None where there are none, to save a dict for each piece.
    markers: dict[int, Any] | None = None
    nested: dict[int, NestedMarkers] | None = None

    def add_marker(self, index: int, marker: Any) -> None:
        if self.markers is None:
            self.markers = {}
        self.markers[index] = marker

    def add_nested(self, index: int, nested: NestedMarkers) -> None:
        if self.nested is None:
            self.nested = {}
        self.nested[index] = nested


class Prompt(NamedTuple):
    """A request, split into pieces in prefix order: the tools, then the instructions, then the turns."""

    request: Json
    pieces: list[Piece]
    # The index in `pieces` at which the turns start.
    first_turn: int

    @classmethod
    def of(cls, request: Json, tools: Piece, system: list[Piece], turns: list[Piece]) -> "Prompt":
        """The first piece is always the tools, even where there are none."""
        return cls(request, [tools, *system, *turns], 1 + len(system))

    def blocks_of_turns(self) -> Iterator[tuple[Position, Json]]:
        for number in range(self.first_turn, len(self.pieces)):
            for index, block in enumerate(self.pieces[number].blocks):
                yield Position(number, index), block

    def segment_id(self, piece: int) -> str:
        """The name by which events and expert breakpoints refer to the piece with this index."""
        if piece >= self.first_turn:
            return f"turn.{piece - self.first_turn}"
        if piece == 0:
            return "tools"
        if piece == self.first_turn - 1:
            return "system"
        return f"system.{piece - 1}"


@dataclass
class Edits:
    """The changes that a dialect is to write into a request."""

    # The caller's markers to take out, and ours to put in.
    removed: set[Position] = field(default_factory=set)
    added: set[Position] = field(default_factory=set)
    ttl_seconds: int | None = None
    # Goes into the description of the first tool that can hold it.
    tool_tag: str | None = None
    # The first goes before the instructions, and the second after them.
    first_tag: str | None = None
    second_tag: str | None = None
    # For OpenAI's `prompt_cache_key`.
    key: str | None = None
    # Whether the caller's cache options give way to ours.
    overrides: bool = False
    # Whether any of the caller's markers stay in the request.
    keeps_markers: bool = False
    # Whether the provider is told to cache at markers alone, and so nowhere if there are none.
    only_at_markers: bool = False
