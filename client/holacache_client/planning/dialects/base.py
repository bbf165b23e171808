"""What all request dialects do alike. No method changes what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import Any

from holacache_client.planning.prompt import (
    TAG_BLOCK,
    WHOLE_REQUEST,
    Edits,
    Json,
    Kind,
    NestedMarkers,
    Piece,
    Position,
    Prompt,
    ToolResult,
)
from holacache_client.rules.capabilities import Capability
from holacache_client.rules.durations import parse_duration, spell_duration
from holacache_client.rules.usage import COUNT_LIMIT
from holacache_client.sensitive.marks import dump_model

# The TTL of a marker that names none, at Anthropic and Bedrock.
FIVE_MINUTES = 300
# The longest TTL that an event can hold.
_ENDLESS_TTL = COUNT_LIMIT - 1
# The block index of a marker that is a block of its own, and stands before the first block of content.
_BEFORE_FIRST_BLOCK = -1


class Dialect(ABC):
    """Reads one API's requests into a `Prompt`, and writes `Edits` back. The defaults are Anthropic's."""

    # The field of a block that holds a marker.
    marker_field: str = "cache_control"
    # The fields that hold blocks within a block.
    containers: frozenset[str] = frozenset()
    # The values of a capability's `marker` under which this API takes markers.
    marker_styles: tuple[str, ...] = ()
    # How many blocks a marker searches for an earlier entry, itself included.
    lookback = 1
    # Whether a marker with a longer TTL must come before those with shorter ones.
    orders_ttls = True
    # The fields, besides the prompt, whose change loses the cache.
    parameters: tuple[str, ...] = ()

    def __init__(self, capability: Capability | None) -> None:
        self.capability = capability
        self.style = capability.marker if capability else None
        # Whether this model takes markers through this API.
        self.takes_markers = self.style in self.marker_styles and bool(capability and capability.max_breakpoints)
        # Whether the provider caches even a request that has no markers.
        self.caches_implicitly = capability is not None and capability.caching in ("implicit", "both")

    @abstractmethod
    def read(self, request: Json) -> Prompt: ...

    @abstractmethod
    def assemble(
        self, request: Json, tools: list[Any] | None, system: list[Any] | None, turns: list[Any] | None
    ) -> None:
        """Put the parts that changed into `request`, which is a copy. A part that is None has not changed."""

    @abstractmethod
    def tool_name(self, tool: Json) -> str: ...

    @abstractmethod
    def tagged_tool(self, tool: Json, tag: str) -> Json | None:
        """The tool with the tag in its description, or None if it has no description to hold the tag."""

    @abstractmethod
    def tool_results(self, prompt: Prompt) -> Iterator[ToolResult]:
        """Each result of a tool, in prefix order."""

    def can_mark(self, piece: Piece, block: Json) -> bool:
        """Whether the provider takes a marker on this block."""
        return False

    def can_mark_at(self, prompt: Prompt, position: Position) -> bool:
        """As `can_mark`, for a dialect in which that also depends on the blocks before."""
        piece = prompt.pieces[position.piece]
        return self.can_mark(piece, piece.blocks[position.block])

    def marks_tail_itself(self, request: Json, overrides: bool) -> bool:
        """Whether the provider can add a marker of its own at the end. With `overrides`, the caller has no say."""
        return False

    def names_template(self, request: Json) -> bool:
        """Whether the prompt starts with a template that the provider has stored."""
        return False

    def ttls_by_option(self, request: Json) -> list[int]:
        """The TTLs that the caller asks for in a field that is no marker."""
        return []

    def is_result(self, block: Json) -> bool:
        """Whether a block of a `results` turn is a tool's result, and not the user's words after them."""
        return True

    def continues_stored_prompt(self, request: Json) -> bool:
        """Whether the request continues a prompt that the provider has stored."""
        return False

    def asks_by_option(self, request: Json) -> bool:
        """Whether a field that is no marker asks for caching."""
        return False

    def ttl_to_ask(self, ttl_seconds: int | None) -> int | None:
        """The TTL of our markers, given the policy's."""
        return ttl_seconds

    def ttl_problem(self, ttl_seconds: int | None) -> str | None:
        """Why this API cannot take the TTL, or None if it can."""
        return None

    def text_block(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def marker(self, request: Json, ttl_seconds: int | None) -> Json:
        """A marker of ours."""
        return {"type": "ephemeral"} | ttl_field(ttl_seconds, FIVE_MINUTES)

    def marker_ttl(self, request: Json, marker: Any) -> int:
        return ttl_of(marker, FIVE_MINUTES)

    def request_marker(self, request: Json) -> Any:
        """The caller's marker on the request as a whole, if there is one."""
        return request.get("cache_control")

    def attach(self, block: Json, marker: Any) -> list[Json]:
        """The blocks that spell `block` with a marker on it."""
        return [{**block, self.marker_field: marker}]

    def tag_items(self, prompt: Prompt, tag: str, marker: Json | None) -> list[Json]:
        """What to add to the instructions for a tag, with a marker on it if one is given."""
        block = self.text_block(tag)
        if marker:
            return self.attach(block, marker)
        return [block]

    def set_options(self, request: Json, edits: Edits) -> None:
        """Edit the cache options at the top level of `request`, which is a copy."""
        if WHOLE_REQUEST in edits.removed:
            request.pop("cache_control", None)

    def switch_off(self, request: Json, model: str) -> None:
        """Tell the provider to cache nothing, in a copy of a request that has no markers."""
        return

    def piece(self, kind: Kind, source: Any, field: str | None = None) -> Piece:
        """Read a piece from a list of blocks or, with `field`, from a message."""
        content = source[field] if field else source
        if field and isinstance(content, str):
            blocks = [self.text_block(content)]
            return Piece(kind, source, {**source, field: blocks}, blocks, field)
        if not self._may_hold_markers(content):
            # The usual case. The source is already in canonical form, so nothing is copied.
            return Piece(kind, source, source, content, field)
        piece = Piece(kind, source, None, [], field)
        for block in content:
            self.take_block(piece, as_object(block))
        if field:
            piece.canonical = {**source, field: piece.blocks}
        else:
            piece.canonical = piece.blocks
        return piece

    def _may_hold_markers(self, blocks: Any) -> bool:
        """False only for plain dicts with no marker at any depth. It sees every block, so it tests exact types."""
        if type(blocks) is not list:
            blocks = as_list(blocks)
        for block in blocks:
            if type(block) is not dict or self.marker_field in block:
                return True
            for container in self.containers.intersection(block):
                inner = block[container]
                if isinstance(inner, dict):
                    inner = [inner]
                if isinstance(inner, list | tuple) and self._may_hold_markers(inner):
                    return True
        return False

    def take_block(self, piece: Piece, block: Json) -> None:
        """Add a block to the piece without its markers, and note where they were."""
        index = len(piece.blocks)
        if block.get(self.marker_field) is not None:
            piece.add_marker(index, block[self.marker_field])
        without_own_marker = {name: value for name, value in block.items() if name != self.marker_field}
        inner_markers: list[Any] = []
        piece.blocks.append(self._without_markers(without_own_marker, inner_markers))
        if inner_markers:
            piece.add_nested(index, NestedMarkers(without_own_marker, inner_markers))

    def _without_markers(self, node: Any, found: list[Any]) -> Any:
        """A copy of `node` with no marker at any depth. The markers that it had are appended to `found`."""
        if isinstance(node, list | tuple):
            return [self._without_markers(item, found) for item in node]
        if not isinstance(node, dict):
            return node
        if node.get(self.marker_field) is not None:
            found.append(node[self.marker_field])
        unmarked = {}
        for name, value in node.items():
            if name in self.containers:
                unmarked[name] = self._without_markers(value, found)
            elif name != self.marker_field:
                unmarked[name] = value
        return unmarked

    def caller_markers(self, prompt: Prompt) -> Iterator[tuple[Position, int]]:
        """The position and TTL of each marker that the caller set, in prefix order."""
        for number, piece in enumerate(prompt.pieces):
            if piece.markers or piece.nested:
                for index, marker in _markers_in_order(piece):
                    yield Position(number, index), self.marker_ttl(prompt.request, marker)
        if marker := self.request_marker(prompt.request):
            yield WHOLE_REQUEST, self.marker_ttl(prompt.request, marker)

    def named_tools(self, tools: list[Json]) -> list[tuple[str, Json]]:
        """Each tool's name and definition."""
        return [(self.tool_name(tool), tool) for tool in tools]

    def sorted_tools(self, tools: list[Json]) -> list[Json]:
        return sorted(tools, key=self.tool_name)

    def in_canonical_order(self, prompt: Prompt) -> Prompt:
        """The prompt with its tools sorted by name.

        A marker among the tools stays at its place in the list, so that it covers as many tools as it did.
        """
        given = prompt.pieces[0]
        blocks = self.sorted_tools(given.blocks)
        tools = Piece("tools", None, blocks, blocks)
        for index, marker in (given.markers or {}).items():
            markable = [place for place in range(index + 1) if self.can_mark(tools, blocks[place])]
            if index == _BEFORE_FIRST_BLOCK:
                tools.add_marker(index, marker)
            elif markable:
                tools.add_marker(markable[-1], marker)
            else:
                tools.add_marker(blocks.index(given.blocks[index]), marker)
        # Gateways let a caller mark a tool in ways that holacache never does, and such a marker follows its tool.
        for index, nested in (given.nested or {}).items():
            tools.add_nested(blocks.index(given.blocks[index]), nested)
        return prompt._replace(pieces=[tools, *prompt.pieces[1:]])

    def write(self, prompt: Prompt, edits: Edits) -> Json:
        """The request with the edits made. What they do not touch is shared with the original."""
        request = dict(prompt.request)
        self.set_options(request, edits)
        marker = self.marker(request, edits.ttl_seconds)
        added_on_tag = {position for position in edits.added if position.block == TAG_BLOCK}
        touched = {position.piece for position in (edits.removed | edits.added) - added_on_tag}

        tools = None
        tools_are_sorted = prompt.pieces[0].source is None
        if prompt.pieces[0].blocks and (0 in touched or tools_are_sorted):
            tools = self._written(prompt, range(1), touched, edits, marker)

        system = None
        instructions = range(1, prompt.first_turn)
        if edits.first_tag or edits.second_tag or any(number in instructions for number in touched):
            system = self._written(prompt, instructions, touched, edits, marker)
            if edits.first_tag:
                tag_marker = marker if added_on_tag else None
                system = self.tag_items(prompt, edits.first_tag, tag_marker) + system
            if edits.second_tag:
                system += self.tag_items(prompt, edits.second_tag, None)

        turns = None
        history = range(prompt.first_turn, len(prompt.pieces))
        if any(number in history for number in touched):
            turns = self._written(prompt, history, touched, edits, marker)

        self.assemble(request, tools, system, turns)
        return request

    def _written(self, prompt: Prompt, numbers: range, touched: set[int], edits: Edits, our_marker: Json) -> list[Any]:
        """The messages or blocks of these pieces. A piece that no edit touches is passed on as it came."""
        items: list[Any] = []
        for number in numbers:
            piece = prompt.pieces[number]
            if number in touched or piece.source is None:
                items += self._rewritten(piece, number, edits, our_marker)
            elif isinstance(piece.source, dict):
                items.append(piece.source)
            else:
                items += piece.source
        return items

    def _rewritten(self, piece: Piece, number: int, edits: Edits, our_marker: Json) -> list[Any]:
        """One piece with the edits made: its blocks or, if it is a message, that message."""
        blocks = self._edited_blocks(piece, number, edits, our_marker)
        if piece.field is None:
            is_message_without_blocks = isinstance(piece.canonical, dict)
            if is_message_without_blocks:
                return [piece.canonical]
            return blocks
        if not blocks:
            return []
        return [{**piece.canonical, piece.field: blocks}]

    def _edited_blocks(self, piece: Piece, number: int, edits: Edits, our_marker: Json) -> list[Json]:
        """The piece's blocks, with our markers, the caller's that stay, and the tool tag."""
        callers_markers = piece.markers or {}
        nested = piece.nested or {}
        unplaced_tag = edits.tool_tag if piece.kind == "tools" else None
        blocks: list[Json] = []
        if _BEFORE_FIRST_BLOCK in callers_markers and (number, _BEFORE_FIRST_BLOCK) not in edits.removed:
            _, *marker_blocks = self.attach({}, callers_markers[_BEFORE_FIRST_BLOCK])
            blocks += marker_blocks
        for index, block in enumerate(piece.blocks):
            marker = None
            if (number, index) in edits.added:
                marker = our_marker
            if (number, index) not in edits.removed:
                marker = callers_markers.get(index, marker)
                if index in nested:
                    block = nested[index].block
            if unplaced_tag:
                tagged = self.tagged_tool(block, unplaced_tag)
                if tagged:
                    block = tagged
                    unplaced_tag = None
            if marker is None:
                blocks.append(block)
            else:
                blocks += self.attach(block, marker)
        return blocks


def _markers_in_order(piece: Piece) -> list[tuple[int, Any]]:
    """Each marker with its block's index. Those inside a block come before the block's own."""
    found: list[tuple[int, Any]] = []
    for index, nested in (piece.nested or {}).items():
        found += [(index, marker) for marker in nested.markers]
    found += (piece.markers or {}).items()
    return sorted(found, key=itemgetter(0))


def as_object(value: Any) -> Json:
    """The value as a plain dict. A history often holds the SDK's own objects from earlier replies."""
    if type(value) is dict:
        return value
    if isinstance(value, Mapping):
        return dict(value)
    return dict(dump_model(value))


def as_list(value: Any) -> list[Any]:
    """A list, a tuple or None, as a new list. It refuses an iterator, which reading would use up."""
    if value is not None and not isinstance(value, list | tuple):
        raise TypeError("expected a list")
    return list(value or ())


def ttl_field(ttl_seconds: int | None, default: int) -> Json:
    """A marker's `ttl` field, or nothing where the default TTL is the one wanted."""
    if ttl_seconds is None or ttl_seconds == default:
        return {}
    return {"ttl": spell_duration(ttl_seconds)}


def ttl_of(marker: Any, default: int) -> int:
    """A marker's TTL in seconds. One that cannot be read counts as endless, so that no limited consent covers it."""
    if not isinstance(marker, Mapping) or marker.get("ttl") is None:
        return default
    return parse_duration(marker["ttl"]) or _ENDLESS_TTL


def with_tagged_description(tool: Json, tag: str) -> Json:
    if tool.get("description"):
        return {**tool, "description": f"{tag} {tool['description']}"}
    return {**tool, "description": tag}


def has_text(block: Json) -> bool:
    """Whether the block has text other than white space."""
    text = block.get("text")
    return bool(text) and not str(text).isspace()
