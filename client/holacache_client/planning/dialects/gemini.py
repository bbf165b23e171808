"""Gemini's generateContent. Its implicit cache takes no markers, so a request is only ordered and tagged."""

from collections.abc import Iterator
from typing import Any

from holacache_client.planning.dialects.base import Dialect, as_list, as_object, with_tagged_description
from holacache_client.planning.prompt import Json, Kind, Piece, Prompt, ToolResult


class GenerateContent(Dialect):
    parameters = ("toolConfig", "tool_config")

    def read(self, request: Json) -> Prompt:
        instruction = request.get(_instruction_field(request)) or {}
        system = [self.piece("system", [part]) for part in as_list(instruction.get("parts"))]
        turns = []
        for content in as_list(request["contents"]):
            content = as_object(content)
            parts = as_list(content.get("parts"))
            kind: Kind = "user"
            if content.get("role") == "model":
                kind = "reply"
            for part in parts:
                if self.is_result(part):
                    kind = "results"
                    break
            turns.append(Piece(kind, content, content, parts, "parts"))
        tools = self.piece("tools", as_list(request.get("tools")))
        return Prompt.of(request, tools, system, turns)

    def assemble(
        self, request: Json, tools: list[Any] | None, system: list[Any] | None, turns: list[Any] | None
    ) -> None:
        if tools is not None:
            request["tools"] = tools
        if system is not None:
            field = _instruction_field(request)
            instruction = request.get(field) or {}
            request[field] = {**instruction, "parts": system}

    def sorted_tools(self, tools: list[Json]) -> list[Json]:
        return super().sorted_tools([_with_sorted_declarations(tool) for tool in tools])

    def named_tools(self, tools: list[Json]) -> list[tuple[str, Json]]:
        named = []
        for tool in tools:
            if declarations := tool.get(_declarations_field(tool)):
                named += [(_declared_name(declaration), declaration) for declaration in declarations]
            else:
                named.append((self.tool_name(tool), tool))
        return named

    def tool_name(self, tool: Json) -> str:
        if declarations := tool.get(_declarations_field(tool)):
            return _declared_name(declarations[0])
        # A built-in tool, such as googleSearch, is named by its field.
        return str(min(tool, default=""))

    def tagged_tool(self, tool: Json, tag: str) -> Json | None:
        field = _declarations_field(tool)
        if not tool.get(field):
            return None
        first, *others = tool[field]
        return {**tool, field: [with_tagged_description(first, tag), *others]}

    def tool_results(self, prompt: Prompt) -> Iterator[ToolResult]:
        for position, part in prompt.blocks_of_turns():
            if result := part.get(_spelling_in(part, "functionResponse", "function_response")):
                yield ToolResult(position, result.get("name"))

    def is_result(self, block: Json) -> bool:
        return "functionResponse" in block or "function_response" in block

    def continues_stored_prompt(self, request: Json) -> bool:
        return bool(request.get("cachedContent") or request.get("cached_content"))

    def asks_by_option(self, request: Json) -> bool:
        return self.continues_stored_prompt(request)

    def text_block(self, text: str) -> Json:
        return {"text": text}


def _with_sorted_declarations(tool: Json) -> Json:
    field = _declarations_field(tool)
    if not tool.get(field):
        return tool
    return {**tool, field: sorted(tool[field], key=_declared_name)}


def _declared_name(declaration: Json) -> str:
    return str(declaration.get("name"))


def _instruction_field(request: Json) -> str:
    return _spelling_in(request, "systemInstruction", "system_instruction")


def _declarations_field(tool: Json) -> str:
    return _spelling_in(tool, "functionDeclarations", "function_declarations")


def _spelling_in(node: Json, camel: str, snake: str) -> str:
    """The spelling of a field that `node` uses. The API takes both."""
    return snake if snake in node else camel
