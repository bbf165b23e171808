"""OpenAI's Responses and Chat Completions, and the hosts that copy them."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any

from holacache_client.planning.dialects.base import (
    Dialect,
    as_list,
    as_object,
    has_text,
    ttl_field,
    ttl_of,
    with_tagged_description,
)
from holacache_client.planning.prompt import (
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
from holacache_client.planning.sizes import is_item_reference
from holacache_client.rules.capabilities import Capability
from holacache_client.rules.durations import spell_duration
from holacache_client.rules.model_ids import gpt_family

# OpenAI's default TTL, and the only one that Chat Completions and compaction take.
_HALF_HOUR = 1800
_OPTIONS = "prompt_cache_options"
_BREAKPOINT = "prompt_cache_breakpoint"
_MARKER_FIELDS = ("cache_control", _BREAKPOINT)
# The OpenAI Agents SDK makes up such a key for each run or session, unless its user has chosen one.
_GENERATED_KEY_PREFIX = "agents-sdk:"
_INSTRUCTING_ROLES = ("system", "developer")
_KINDS: dict[str | None, Kind] = {
    "user": "user",
    "tool": "results",
    "function": "results",
    "system": "note",
    "developer": "note",
}


class _OpenAI(Dialect):
    """What the two APIs share. Entries are matched only at the request's own breakpoints, so there is no lookback."""

    # The field that holds the instructions and the turns.
    conversation_field: str
    # The role of a message that holds a tag, where the request has no instructions to take the role from.
    tag_role: str

    def __init__(self, capability: Capability | None) -> None:
        super().__init__(capability)
        if self.style != "openrouter":
            self.marker_field = _BREAKPOINT
        self.orders_ttls = self.style != "openai"

    @abstractmethod
    def turn(self, item: Json) -> Piece:
        """Read one item of the conversation."""

    def items(self, request: Json) -> list[Any]:
        return as_list(request.get(self.conversation_field))

    def read(self, request: Json) -> Prompt:
        pieces = [self.turn(as_object(item)) for item in self.items(request)]
        # The system and developer messages that open the conversation are its instructions.
        system = list(takewhile(lambda piece: piece.kind == "note", pieces))
        for piece in system:
            piece.kind = "system"
        turns = pieces[len(system) :]
        tools = self.piece("tools", as_list(request.get("tools")))
        return Prompt.of(request, tools, system, turns)

    def piece(self, kind: Kind, source: Any, field: str | None = None) -> Piece:
        """Read a piece. OpenRouter takes either kind of marker, for any model, on a message as well as on its parts."""
        content = source[field] if field else source
        message_is_marked = field is not None and "cache_control" in source
        if not message_is_marked and (isinstance(content, str) or not _any_may_be_marked(content)):
            return super().piece(kind, source, field)
        if isinstance(content, str):
            content = [self.text_block(content)]
        piece = Piece(kind, source, None, [], field)
        for index, block in enumerate(content):
            block = as_object(block)
            markers = [block[name] for name in _MARKER_FIELDS if block.get(name)]
            if markers:
                piece.add_nested(index, NestedMarkers(block, markers))
            piece.blocks.append(_unmarked(block))
        if message_is_marked:
            _move_to_last_block(piece, source["cache_control"])
        if field:
            piece.canonical = {**_unmarked(source), field: piece.blocks}
        else:
            piece.canonical = piece.blocks
        return piece

    def bare_turn(self, kind: Kind, item: Json) -> Piece:
        """Read a turn that has no parts on which a marker of ours could go."""
        if "cache_control" not in item:
            return Piece(kind, item, item, [])
        if not item["cache_control"]:
            return Piece(kind, item, _unmarked(item), [])
        nested = NestedMarkers(item, [item["cache_control"]])
        return Piece(kind, item, _unmarked(item), [], nested={0: nested})

    def assemble(
        self, request: Json, tools: list[Any] | None, system: list[Any] | None, turns: list[Any] | None
    ) -> None:
        if tools is not None:
            request["tools"] = tools
        if system is None and turns is None:
            return
        given = self.items(request)
        given_system = list(takewhile(_is_instruction, given))
        if system is None:
            system = given_system
        if turns is None:
            turns = given[len(given_system) :]
        request[self.conversation_field] = system + turns

    def tag_items(self, prompt: Prompt, tag: str, marker: Json | None) -> list[Json]:
        role = self._role_of_instructions(prompt)
        if marker:
            return [{"role": role, "content": super().tag_items(prompt, tag, marker)}]
        return [{"role": role, "content": tag}]

    def _role_of_instructions(self, prompt: Prompt) -> Any:
        for piece in prompt.pieces[1 : prompt.first_turn]:
            if piece.field:
                return piece.source["role"]
        return self.tag_role

    def marker(self, request: Json, ttl_seconds: int | None) -> Json:
        if self.style == "openrouter":
            return super().marker(request, ttl_seconds)
        return {"mode": "explicit"} | ttl_field(ttl_seconds, _default_ttl(request))

    def marker_ttl(self, request: Json, marker: Any) -> int:
        is_anthropic_style = self.style != "openai" and "mode" not in marker
        if is_anthropic_style:
            return super().marker_ttl(request, marker)
        return ttl_of(marker, _default_ttl(request))

    def request_marker(self, request: Json) -> Any:
        options = request.get(_OPTIONS) or {}
        if options.get("mode") == "implicit":
            return options
        return super().request_marker(request)

    def asks_by_option(self, request: Json) -> bool:
        if request.get("prompt_cache_retention") == "24h":
            return True
        options = request.get(_OPTIONS) or {}
        return "ttl" in options and options.get("mode") != "explicit"

    def ttls_by_option(self, request: Json) -> list[int]:
        options = request.get(_OPTIONS) or {}
        if options.get("ttl"):
            return [_default_ttl(request)]
        return []

    def marks_tail_itself(self, request: Json, overrides: bool) -> bool:
        options = request.get(_OPTIONS) or {}
        return self.style == "openai" and (overrides or options.get("mode") != "explicit")

    def switch_off(self, request: Json, model: str) -> None:
        options = request.get(_OPTIONS)
        if not isinstance(options, Mapping):
            options = {}
        is_newer_than_catalog = self.capability is None and gpt_family(model) is not None
        # Older models refuse the options.
        if self.style == "openai" or is_newer_than_catalog or options.get("mode") == "implicit":
            request[_OPTIONS] = {name: value for name, value in options.items() if name != "ttl"} | {"mode": "explicit"}

    def set_options(self, request: Json, edits: Edits) -> None:
        super().set_options(request, edits)
        takes_key = self.style in ("openai", "openai-key")
        callers_key = str(request.get("prompt_cache_key") or "")
        callers_key_stays = callers_key and not callers_key.startswith(_GENERATED_KEY_PREFIX) and not edits.overrides
        if edits.key and takes_key and not callers_key_stays:
            request["prompt_cache_key"] = edits.key
        options = self._edited_options(request, edits)
        if options or request.get(_OPTIONS):
            request[_OPTIONS] = options

    def _edited_options(self, request: Json, edits: Edits) -> Json:
        options = dict(request.get(_OPTIONS) or {})
        if WHOLE_REQUEST in edits.removed and options.get("mode") == "implicit":
            options["mode"] = "explicit"
        if self.style != "openai":
            # Older models refuse the options below.
            return options
        if edits.overrides:
            options.pop("ttl", None)
        if edits.only_at_markers:
            options["mode"] = options.get("mode") or "explicit"
        elif edits.overrides:
            options.pop("mode", None)
        # The caller's own breakpoints take their TTL from here.
        if edits.ttl_seconds and (edits.overrides or not edits.keeps_markers):
            options.setdefault("ttl", spell_duration(edits.ttl_seconds))
        return options


class Chat(_OpenAI):
    """Chat Completions."""

    conversation_field = "messages"
    tag_role = "system"
    marker_styles = ("openai", "openrouter")
    parameters = (
        "tool_choice",
        "parallel_tool_calls",
        "response_format",
        "reasoning_effort",
        "reasoning",
        "verbosity",
        "service_tier",
    )

    def turn(self, item: Json) -> Piece:
        kind = _KINDS.get(item["role"], "reply")
        if item.get("content") and item["role"] != "function":
            return self.piece(kind, item, "content")
        return self.bare_turn(kind, item)

    def tool_name(self, tool: Json) -> str:
        definition = tool.get(tool["type"]) or {}
        return str(definition.get("name") or tool["type"])

    def tagged_tool(self, tool: Json, tag: str) -> Json | None:
        tool_type = tool["type"]
        if tool_type not in ("function", "custom"):
            return None
        return {**tool, tool_type: with_tagged_description(tool[tool_type], tag)}

    def tool_results(self, prompt: Prompt) -> Iterator[ToolResult]:
        tools_by_call: dict[object, str] = {}
        for number in range(prompt.first_turn, len(prompt.pieces)):
            message = prompt.pieces[number].source
            for call in map(as_object, as_list(message.get("tool_calls"))):
                definition = as_object(call.get("function") or call.get("custom") or {})
                tools_by_call[call.get("id")] = str(definition.get("name"))
            if message["role"] == "tool":
                yield ToolResult(Position(number, 0), tools_by_call.get(message.get("tool_call_id")))
            elif message["role"] == "function":
                yield ToolResult(Position(number, 0), message.get("name"))

    def can_mark(self, piece: Piece, block: Json) -> bool:
        if block.get("type") == "text":
            return has_text(block)
        if self.style != "openai" or piece.kind == "tools":
            return False
        return block.get("type") in ("image_url", "input_audio", "file")

    def ttl_problem(self, ttl_seconds: int | None) -> str | None:
        if self.style == "openai" and ttl_seconds not in (None, _HALF_HOUR):
            return f"Chat Completions takes only a TTL of {_HALF_HOUR} seconds. Use the Responses API for a longer one."
        return None


class Responses(_OpenAI):
    """The Responses API."""

    conversation_field = "input"
    tag_role = "developer"
    marker_styles = ("openai",)
    parameters = ("tool_choice", "parallel_tool_calls", "text", "reasoning", "service_tier", "prompt")

    def items(self, request: Json) -> list[Any]:
        given = request.get("input")
        if isinstance(given, str):
            return [{"role": "user", "content": given}]
        return as_list(given)

    def read(self, request: Json) -> Prompt:
        prompt = super().read(request)
        if not request.get("instructions"):
            return prompt
        tools, *others = prompt.pieces
        # The field is hashed, but it takes no marker and adds nothing to `input`.
        instructions = Piece("system", source=[], canonical=[self.text_block(request["instructions"])], blocks=[])
        return Prompt(request, [tools, instructions, *others], prompt.first_turn + 1)

    def turn(self, item: Json) -> Piece:
        item_type = item.get("type")
        if item_type in ("function_call_output", "custom_tool_call_output"):
            return self.piece("results", item, "output")
        role = item.get("role")
        if role in _KINDS and item.get("content"):
            return self.piece(_KINDS[role], item, "content")
        # An approval goes on with a tool loop as a result does, and a reference may be to a result.
        if str(item_type).endswith(("_output", "_approval_response")) or is_item_reference(item):
            return self.bare_turn("results", item)
        return self.bare_turn(_KINDS.get(role, "reply"), item)

    def write(self, prompt: Prompt, edits: Edits) -> Json:
        request = prompt.request
        instructions = request.get("instructions")
        if request.get("previous_response_id"):
            # The stored conversation has the tags of its first call, and new ones would pile up in it.
            return super().write(prompt, replace(edits, first_tag=None, second_tag=None))
        if request.get("conversation"):
            # Its first call looks like any other, so every call is tagged, in the one field that it does not store.
            written = super().write(prompt, replace(edits, first_tag=None, second_tag=None))
            if edits.first_tag or edits.second_tag:
                lines = (edits.first_tag, instructions, edits.second_tag)
                written["instructions"] = "\n".join(line for line in lines if line)
            return written
        if instructions and edits.first_tag and not self.takes_markers:
            # With no breakpoints an entry can end anywhere, so the tag has to come before the instructions.
            written = super().write(prompt, replace(edits, first_tag=None))
            return written | {"instructions": f"{edits.first_tag}\n{instructions}"}
        return super().write(prompt, edits)

    def tool_name(self, tool: Json) -> str:
        return str(tool.get("name") or tool.get("server_label") or tool["type"])

    def tagged_tool(self, tool: Json, tag: str) -> Json | None:
        if tool["type"] in ("function", "custom") and not tool.get("defer_loading"):
            return with_tagged_description(tool, tag)
        return None

    def tool_results(self, prompt: Prompt) -> Iterator[ToolResult]:
        tools_by_call: dict[object, str] = {}
        for number in range(prompt.first_turn, len(prompt.pieces)):
            item = prompt.pieces[number].source
            item_type = str(item.get("type"))
            if item_type.endswith("_call_output"):
                yield ToolResult(Position(number, 0), tools_by_call.get(item.get("call_id")))
            elif item_type.endswith("_call"):
                # A built-in tool goes by its type, such as `shell` for a `shell_call`.
                tool = item.get("name") or item_type.removesuffix("_call")
                if "call_id" in item:
                    tools_by_call[item["call_id"]] = tool
                else:
                    # OpenAI ran it, and the call holds its own result.
                    yield ToolResult(Position(number, 0), tool)

    def can_mark(self, piece: Piece, block: Json) -> bool:
        if block.get("type") == "input_text":
            return has_text(block)
        return block.get("type") in ("input_image", "input_file", "input_audio", "input_video_reference")

    def continues_stored_prompt(self, request: Json) -> bool:
        return bool(request.get("previous_response_id") or request.get("conversation"))

    def names_template(self, request: Json) -> bool:
        return bool(request.get("prompt"))

    def text_block(self, text: str) -> Json:
        return {"type": "input_text", "text": text}


class Compact(Responses):
    """`/responses/compact`, which takes a conversation of the Responses API and the same cache fields."""

    def ttl_to_ask(self, ttl_seconds: int | None) -> int | None:
        # A bypass would drop the tags, and so miss what the conversation has cached. A short TTL reads a long entry.
        if self.takes_markers:
            return _HALF_HOUR
        return ttl_seconds


def _is_instruction(item: Any) -> bool:
    return as_object(item).get("role") in _INSTRUCTING_ROLES


def _default_ttl(request: Json) -> int:
    """The TTL of the request's breakpoints that name none."""
    return ttl_of(request.get(_OPTIONS), _HALF_HOUR)


def _any_may_be_marked(blocks: Any) -> bool:
    """False only if every block is a plain dict with no marker."""
    return any(type(block) is not dict or "cache_control" in block or _BREAKPOINT in block for block in blocks)


def _move_to_last_block(piece: Piece, message_marker: Any) -> None:
    """Count a marker on a message as its last block's, unless that block has one of its own."""
    if not message_marker or not piece.blocks:
        return
    last = len(piece.blocks) - 1
    if piece.nested and last in piece.nested:
        return
    marked_block = {**piece.blocks[last], "cache_control": message_marker}
    piece.add_nested(last, NestedMarkers(marked_block, [message_marker]))


def _unmarked(node: Json) -> Json:
    return {name: value for name, value in node.items() if name not in _MARKER_FIELDS}
