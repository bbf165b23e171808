"""Anthropic's Messages API, on any host."""

from collections.abc import Iterator
from typing import Any

from holacache_client.planning.dialects.base import Dialect, as_list, as_object, has_text, with_tagged_description
from holacache_client.planning.prompt import Json, Kind, Piece, Position, Prompt, ToolResult

_KINDS: dict[str, Kind] = {"user": "user", "assistant": "reply"}
# Listed, since a marker on any other block, such as thinking, is an error.
_MARKABLE = frozenset({"image", "document", "search_result", "tool_use", "tool_result"})


class Messages(Dialect):
    containers = frozenset({"content", "source", "tool_references", "tool_changes", "tool", "definition"})
    marker_styles = ("anthropic", "bedrock-converse", "openrouter")
    # As Anthropic documents it.
    lookback = 20
    parameters = ("tool_choice", "thinking", "output_config", "speed")

    def read(self, request: Json) -> Prompt:
        system_blocks = self._system_blocks(request)
        turns = []
        for message in as_list(request["messages"]):
            message = as_object(message)
            kind = _KINDS.get(message["role"], "note")
            if message.get("content") is None:
                # A system message may only set `output_config`.
                turns.append(Piece(kind, message, message, []))
                continue
            turn = self.piece(kind, message, "content")
            if turn.kind == "user" and turn.blocks and self.is_result(turn.blocks[0]):
                turn.kind = "results"
            turns.append(turn)
        tools = self.piece("tools", as_list(request.get("tools")))
        system = [self.piece("system", [block]) for block in system_blocks]
        return Prompt.of(request, tools, system, turns)

    def _system_blocks(self, request: Json) -> list[Any]:
        system = request.get("system")
        if not system:
            return []
        if isinstance(system, str):
            return [self.text_block(system)]
        return as_list(system)

    def assemble(
        self, request: Json, tools: list[Any] | None, system: list[Any] | None, turns: list[Any] | None
    ) -> None:
        if tools is not None:
            request["tools"] = tools
        if system is not None:
            request["system"] = system
        if turns is not None:
            request["messages"] = turns

    def tool_name(self, tool: Json) -> str:
        return str(tool.get("name") or tool.get("mcp_server_name") or tool.get("type"))

    def tagged_tool(self, tool: Json, tag: str) -> Json | None:
        # A deferred tool is no part of the prefix.
        if tool.get("type") in (None, "custom") and not tool.get("defer_loading"):
            return with_tagged_description(tool, tag)
        return None

    def tool_results(self, prompt: Prompt) -> Iterator[ToolResult]:
        tools_by_call: dict[object, str | None] = {}
        for position, block in prompt.blocks_of_turns():
            # The tools that Anthropic or an MCP server runs have blocks of their own types, with the same fields.
            if "tool_use_id" in block:
                yield ToolResult(position, tools_by_call.get(block["tool_use_id"]))
            elif str(block.get("type")).endswith("tool_use"):
                tools_by_call[block.get("id")] = block.get("name")

    def can_mark(self, piece: Piece, block: Json) -> bool:
        if piece.kind == "tools":
            return not block.get("defer_loading") and block.get("type") != "mcp_toolset"
        if piece.kind == "note":
            return False
        if block.get("type") == "text":
            return has_text(block)
        return block.get("type") in _MARKABLE

    def can_mark_at(self, prompt: Prompt, position: Position) -> bool:
        if not super().can_mark_at(prompt, position):
            return False
        block = prompt.pieces[position.piece].blocks[position.block]
        if self.is_result(block):
            return not _is_programmatic(_call_of(block, prompt, position.piece))
        return not _is_programmatic(block)

    def is_result(self, block: Json) -> bool:
        return block.get("type") == "tool_result"

    def continues_stored_prompt(self, request: Json) -> bool:
        return bool(request.get("thread"))


def _call_of(result: Json, prompt: Prompt, number: int) -> Json:
    """The `tool_use` that a result in this piece answers. It is empty if the request does not have it."""
    for earlier in reversed(range(prompt.first_turn, number)):
        for block in prompt.pieces[earlier].blocks:
            if block.get("type") == "tool_use" and block.get("id") == result.get("tool_use_id"):
                return block
    return {}


def _is_programmatic(call: Json) -> bool:
    """Whether the model's code made the call. Anthropic answers 400 to a marker on it, or on its result."""
    caller = as_object(call.get("caller") or {})
    return str(caller.get("type")).startswith("code_execution")
