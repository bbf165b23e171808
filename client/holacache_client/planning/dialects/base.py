"""What all request dialects do alike. No method changes what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

from holacache_client.planning.prompt import TAG_BLOCK, WHOLE_REQUEST, Edits, Json, Kind, Piece, Position, Prompt
from holacache_client.planning.sensitive import dump_model
from holacache_client.rules.capabilities import Capability
from holacache_client.rules.durations import parse_duration, spell_duration
from holacache_client.rules.usage import COUNT_LIMIT

FIVE_MINUTES = 300


class Dialect(ABC):
    # The field of a block that holds a marker, and the fields that hold blocks within a block.
    marker_field: str = "cache_control"
    containers: tuple[str, ...] = ()
    # The values of a capability's `marker` under which this API takes markers.
    marker_styles: tuple[str, ...] = ()
    # How many blocks a marker searches for an earlier entry, itself included.
    lookback = 1
    # The fields, besides the prompt, whose change loses the cache.
    parameters: tuple[str, ...] = ()

    def __init__(self, capability: Capability | None) -> None:
        self.capability = capability
        self.style = capability.marker if capability else None
        self.marks = self.style in self.marker_styles and bool(capability and capability.max_breakpoints)
        self.caches_unasked = capability is not None and capability.caching in ("implicit", "both")

    @abstractmethod
    def read(self, request: Json) -> Prompt: ...

    @abstractmethod
    def assemble(
        self, request: Json, tools: list[Any] | None, system: list[Any] | None, turns: list[Any] | None
    ) -> None:
        """Put the parts that changed into a copy of the request."""

    @abstractmethod
    def tool_name(self, tool: Json) -> str: ...

    @abstractmethod
    def tagged_tool(self, tool: Json, tag: str) -> Json | None:
        """None for a tool that has no description to hold the tag."""

    def can_mark(self, piece: Piece, block: Json) -> bool:
        return False

    def is_result(self, block: Json) -> bool:
        """Whether a block of a `results` turn is a tool's result, and not the user's words after them."""
        return True

    def holds_prefix_elsewhere(self, request: Json) -> bool:
        """Whether the request continues a prompt that the provider has stored."""
        return False

    def asks_by_option(self, request: Json) -> bool:
        """Whether a field that is no marker asks for caching."""
        return False

    def ttl_problem(self, ttl_seconds: int | None) -> str | None:
        return None

    def text_block(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def marker(self, request: Json, ttl_seconds: int | None) -> Json:
        return {"type": "ephemeral"} | ttl_field(ttl_seconds, FIVE_MINUTES)

    def marker_ttl(self, request: Json, marker: Any) -> int:
        return ttl_of(marker, FIVE_MINUTES)

    def request_marker(self, request: Json) -> Any:
        return request.get("cache_control")

    def attach(self, block: Json, marker: Any) -> list[Json]:
        return [{**block, self.marker_field: marker}]

    def tag_items(self, prompt: Prompt, tag: str, marker: Json | None) -> list[Json]:
        block = self.text_block(tag)
        return self.attach(block, marker) if marker else [block]

    def set_options(self, request: Json, edits: Edits) -> None:
        if WHOLE_REQUEST in edits.removed:
            request.pop("cache_control", None)

    def piece(self, kind: Kind, source: Any, field: str | None = None) -> Piece:
        """From a list of blocks or, with `field`, from a message."""
        content = source[field] if field else source
        if isinstance(content, str):
            blocks = [self.text_block(content)]
            return Piece(kind, source, {**source, field: blocks} if field else blocks, blocks, field)
        if not self._may_hold_markers(content):
            return Piece(kind, source, source, content, field)
        piece = Piece(kind, source, None, [], field)
        for block in map(as_object, content):
            self.take_block(piece, block)
        piece.canonical = {**source, field: piece.blocks} if field else piece.blocks
        return piece

    def _may_hold_markers(self, blocks: Any) -> bool:
        for block in blocks if type(blocks) is list else as_list(blocks):
            if type(block) is not dict or self.marker_field in block:
                return True
            for container in self.containers:
                inner = block.get(container)
                if isinstance(inner, list | tuple | dict) and self._may_hold_markers(
                    [inner] if isinstance(inner, dict) else inner
                ):
                    return True
        return False

    def take_block(self, piece: Piece, block: Json) -> None:
        index, found = len(piece.blocks), list[Any]()
        if block.get(self.marker_field) is not None:
            piece.markers = (piece.markers or {}) | {index: block[self.marker_field]}
        outer = {name: value for name, value in block.items() if name != self.marker_field}
        piece.blocks.append(self._without_markers(outer, found))
        if found:
            piece.nested = (piece.nested or {}) | {index: (outer, found)}

    def _without_markers(self, node: Any, found: list[Any]) -> Any:
        if isinstance(node, list | tuple):
            return [self._without_markers(item, found) for item in node]
        if not isinstance(node, dict):
            return node
        if node.get(self.marker_field) is not None:
            found.append(node[self.marker_field])
        return {
            name: self._without_markers(value, found) if name in self.containers else value
            for name, value in node.items()
            if name != self.marker_field
        }

    def caller_markers(self, prompt: Prompt) -> Iterator[tuple[Position, int]]:
        """Each with its TTL, in prefix order."""
        for number, piece in enumerate(prompt.pieces):
            if piece.markers or piece.nested:
                found = [(block, inner) for block, (_, each) in (piece.nested or {}).items() for inner in each]
                for block, marker in sorted([*found, *(piece.markers or {}).items()], key=lambda item: item[0]):
                    yield Position(number, block), self.marker_ttl(prompt.request, marker)
        if marker := self.request_marker(prompt.request):
            yield WHOLE_REQUEST, self.marker_ttl(prompt.request, marker)

    def sorted_tools(self, tools: list[Json]) -> list[Json]:
        return sorted(tools, key=self.tool_name)

    def in_canonical_order(self, prompt: Prompt) -> Prompt:
        """A marker among the tools stays at its place in the list, so that it covers as many tools as it did."""
        given = prompt.pieces[0]
        blocks = self.sorted_tools(given.blocks)
        tools = Piece("tools", None, blocks, blocks)
        for index, marker in (given.markers or {}).items():
            places = [place for place in range(index + 1) if self.can_mark(tools, blocks[place])]
            tools.markers = (tools.markers or {}) | {
                places[-1] if places else blocks.index(given.blocks[index]): marker
            }
        # Gateways let a caller mark a tool in ways that holacache never does, and such a marker follows its tool.
        tools.nested = {blocks.index(given.blocks[index]): entry for index, entry in (given.nested or {}).items()}
        return prompt._replace(pieces=[tools, *prompt.pieces[1:]])

    def write(self, prompt: Prompt, edits: Edits) -> Json:
        """The request with the edits made. What they do not touch is shared with the original."""
        request = dict(prompt.request)
        self.set_options(request, edits)
        marker = self.marker(request, edits.ttl_seconds)
        carried = {position for position in edits.added if position.block == TAG_BLOCK}
        touched = {position.piece for position in (edits.removed | edits.added) - carried}

        def items(numbers: range) -> list[Any]:
            written: list[Any] = []
            for number in numbers:
                piece = prompt.pieces[number]
                if number in touched or piece.source is None:
                    written += self._rewritten(piece, number, edits, marker)
                elif isinstance(piece.source, dict):
                    written.append(piece.source)
                else:
                    written += piece.source
            return written

        tools = system = turns = None
        if prompt.pieces[0].blocks and (0 in touched or prompt.pieces[0].source is None):
            tools = items(range(1))
        instructions, history = range(1, prompt.first_turn), range(prompt.first_turn, len(prompt.pieces))
        if edits.first_tag or edits.second_tag or any(number in instructions for number in touched):
            system = items(instructions)
            if edits.first_tag:
                system[:0] = self.tag_items(prompt, edits.first_tag, marker if carried else None)
            if edits.second_tag:
                system += self.tag_items(prompt, edits.second_tag, None)
        if any(number in history for number in touched):
            turns = items(history)
        self.assemble(request, tools, system, turns)
        return request

    def _rewritten(self, piece: Piece, number: int, edits: Edits, ours: Json) -> list[Any]:
        markers, nested = piece.markers or {}, piece.nested or {}
        tag = edits.tool_tag if piece.kind == "tools" else None
        blocks: list[Json] = []
        # A marker that is a block of its own may stand before the first.
        if -1 in markers and (number, -1) not in edits.removed:
            blocks += self.attach({}, markers[-1])[1:]
        for index, block in enumerate(piece.blocks):
            marker = ours if (number, index) in edits.added else None
            if (number, index) not in edits.removed:
                block, marker = nested[index][0] if index in nested else block, markers.get(index, marker)
            if tag and (tagged := self.tagged_tool(block, tag)):
                block, tag = tagged, None
            blocks += [block] if marker is None else self.attach(block, marker)
        if piece.field is None:
            return [piece.canonical] if isinstance(piece.canonical, dict) else blocks
        return [{**piece.canonical, piece.field: blocks}] if blocks else []


def as_object(value: Any) -> Json:
    """A history often holds the SDK's own objects from earlier replies."""
    if type(value) is dict:
        return value
    return dict(value if isinstance(value, Mapping) else dump_model(value))


def as_list(value: Any) -> list[Any]:
    """Refuses an iterator, which reading would use up."""
    if value is not None and not isinstance(value, list | tuple):
        raise TypeError("expected a list")
    return list(value or ())


def ttl_field(ttl_seconds: int | None, default: int) -> Json:
    return {} if ttl_seconds in (None, default) else {"ttl": spell_duration(ttl_seconds or 0)}


def ttl_of(marker: Any, default: int) -> int:
    """A TTL that cannot be read counts as endless, so that no limited consent covers it."""
    ttl = marker.get("ttl") if isinstance(marker, Mapping) else None
    return default if ttl is None else parse_duration(ttl) or COUNT_LIMIT - 1


def with_tagged_description(tool: Json, tag: str) -> Json:
    return {**tool, "description": f"{tag} {tool['description']}" if tool.get("description") else tag}


def has_text(block: Json) -> bool:
    text = block.get("text")
    return bool(text) and not str(text).isspace()
