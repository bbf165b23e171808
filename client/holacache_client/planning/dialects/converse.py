"""Bedrock's Converse API, where a marker is a block of its own."""

from collections.abc import Iterator
from typing import Any

from holacache_client.planning.dialects.base import (
    FIVE_MINUTES,
    Dialect,
    as_list,
    has_text,
    ttl_field,
    with_tagged_description,
)
from holacache_client.planning.prompt import Json, Kind, Piece, Prompt, ToolResult

_KINDS: dict[str, Kind] = {"user": "user", "assistant": "reply"}


class Converse(Dialect):
    marker_field = "cachePoint"
    marker_styles = ("bedrock-converse",)
    # AWS says only "about 20", so this leaves a margin.
    lookback = 16
    parameters = ("additionalModelRequestFields", "outputConfig")

    def read(self, request: Json) -> Prompt:
        system_groups = self._grouped_with_markers(as_list(request.get("system")))
        turns = []
        for message in as_list(request.get("messages")):
            turn = self.piece(_KINDS.get(message["role"], "note"), message, "content")
            if turn.kind == "user" and turn.blocks and self.is_result(turn.blocks[0]):
                turn.kind = "results"
            turns.append(turn)
        tool_config = request.get("toolConfig") or {}
        tools = self.piece("tools", as_list(tool_config.get("tools")))
        system = [self.piece("system", group) for group in system_groups]
        return Prompt.of(request, tools, system, turns)

    def _grouped_with_markers(self, blocks: list[Json]) -> list[list[Json]]:
        """One group for each block of content, with the markers that follow it."""
        groups: list[list[Json]] = []
        for block in blocks:
            if groups and self.marker_field in block:
                groups[-1].append(block)
            else:
                groups.append([block])
        return groups

    def take_block(self, piece: Piece, block: Json) -> None:
        if self.marker_field in block:
            previous_index = len(piece.blocks) - 1
            piece.add_marker(previous_index, block[self.marker_field])
        else:
            piece.blocks.append(block)

    def assemble(
        self, request: Json, tools: list[Any] | None, system: list[Any] | None, turns: list[Any] | None
    ) -> None:
        if tools is not None:
            request["toolConfig"] = {**request["toolConfig"], "tools": tools}
        if system is not None:
            request["system"] = system
        if turns is not None:
            request["messages"] = turns

    def tool_name(self, tool: Json) -> str:
        definition = tool.get("toolSpec") or tool.get("systemTool") or {}
        return str(definition.get("name"))

    def tagged_tool(self, tool: Json, tag: str) -> Json | None:
        if "toolSpec" not in tool:
            return None
        return {**tool, "toolSpec": with_tagged_description(tool["toolSpec"], tag)}

    def tool_results(self, prompt: Prompt) -> Iterator[ToolResult]:
        tools_by_call: dict[object, str | None] = {}
        for position, block in prompt.blocks_of_turns():
            if call := block.get("toolUse"):
                tools_by_call[call.get("toolUseId")] = call.get("name")
            elif result := block.get("toolResult"):
                yield ToolResult(position, tools_by_call.get(result.get("toolUseId")))

    def can_mark(self, piece: Piece, block: Json) -> bool:
        if piece.kind == "note":
            return False
        if has_text(block) or "image" in block:
            return True
        # Nova refuses a cache point among the tools, or after a tool's use or result.
        if self.capability is not None and "nova" in self.capability.model:
            return False
        return piece.kind == "tools" or "toolUse" in block or "toolResult" in block

    def is_result(self, block: Json) -> bool:
        return "toolResult" in block

    def text_block(self, text: str) -> Json:
        return {"text": text}

    def marker(self, request: Json, ttl_seconds: int | None) -> Json:
        return {"type": "default"} | ttl_field(ttl_seconds, FIVE_MINUTES)

    def attach(self, block: Json, marker: Any) -> list[Json]:
        return [block, {self.marker_field: marker}]
