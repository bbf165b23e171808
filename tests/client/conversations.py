"""One conversation, spelled for each API."""

import json
import re

LONG = "Answer as the handbook says. " * 200
SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}
CLAUDE, GPT = "claude-sonnet-4-6", "gpt-5.6-sol"
BEDROCK_CLAUDE = f"us.anthropic.{CLAUDE}"
TAG = re.compile(r"\[cache:[0-9a-f]{16}\]")


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def marker(ttl=None):
    return {"cache_control": {"type": "ephemeral"} | ({"ttl": ttl} if ttl else {})}


def marker_count(request):
    return len(re.findall(r'"(?:cache_control|cachePoint|prompt_cache_breakpoint)"', json.dumps(request)))


def tags(request):
    return TAG.findall(json.dumps(request))


class Conversation:
    """A step is ("user", text), ("reply", text), or ("tools", results), which is the calls and their results."""

    def __init__(self, system=LONG, tools=("pear", "fig"), description="Looks it up.", steps=None):
        self.system, self.tools, self.description = system, list(tools), description
        self.steps = [("user", "Hello")] if steps is None else list(steps)

    def request(self, api, model):
        turns = []
        for number, (kind, content) in enumerate(self.steps):
            if kind == "tools":
                results = {f"call_{number}_{index}": result for index, result in enumerate(content)}
                turns += _TOOL_STEPS[api](results)
            else:
                turns.append(_said(api, "user" if kind == "user" else "assistant", content))
        tools = [{"name": name, "description": self.description} for name in self.tools]
        request = _REQUESTS[api](model, self.system, tools, turns)
        return {name: value for name, value in request.items() if value}


def _said(api, role, words):
    if api == "gemini":
        return {"role": role.replace("assistant", "model"), "parts": [{"text": words}]}
    return {"role": role, "content": [{"text": words}] if api == "bedrock-converse" else words}


_TOOL_STEPS = {
    "anthropic": lambda results: [
        {"role": "assistant", "content": [{"type": "tool_use", "id": i, "name": "fig", "input": {}} for i in results]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": i, "content": r} for i, r in results.items()],
        },
    ],
    "bedrock-converse": lambda results: [
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": i, "name": "fig", "input": {}}} for i in results]},
        {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": i, "content": [{"text": r}]}} for i, r in results.items()],
        },
    ],
    "openai-chat": lambda results: [
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [
                {"id": i, "type": "function", "function": {"name": "fig", "arguments": "{}"}} for i in results
            ],
        },
        *({"role": "tool", "tool_call_id": i, "content": r} for i, r in results.items()),
    ],
    "openai-responses": lambda results: [
        *({"type": "function_call", "call_id": i, "name": "fig", "arguments": "{}"} for i in results),
        *({"type": "function_call_output", "call_id": i, "output": r} for i, r in results.items()),
    ],
    "gemini": lambda results: [
        {"role": "model", "parts": [{"functionCall": {"name": "fig", "args": {}}} for _ in results]},
        {
            "role": "user",
            "parts": [{"functionResponse": {"name": "fig", "response": {"r": r}}} for r in results.values()],
        },
    ],
}
_REQUESTS = {
    "anthropic": lambda model, system, tools, turns: {
        "model": model,
        "max_tokens": 100,
        "system": system,
        "tools": [tool | {"input_schema": SCHEMA} for tool in tools],
        "messages": turns,
    },
    "bedrock-converse": lambda model, system, tools, turns: {
        "modelId": model,
        "system": system and [{"text": system}],
        "toolConfig": tools and {"tools": [{"toolSpec": tool | {"inputSchema": {"json": SCHEMA}}} for tool in tools]},
        "messages": turns,
    },
    "openai-chat": lambda model, system, tools, turns: {
        "model": model,
        "tools": [{"type": "function", "function": tool | {"parameters": SCHEMA, "strict": True}} for tool in tools],
        "messages": ([{"role": "system", "content": system}] if system else []) + turns,
    },
    "openai-responses": lambda model, system, tools, turns: {
        "model": model,
        "instructions": system,
        "tools": [{"type": "function", "parameters": SCHEMA} | tool for tool in tools],
        "input": turns,
    },
    "gemini": lambda model, system, tools, turns: {
        "model": model,
        "systemInstruction": system and {"parts": [{"text": system}]},
        "tools": tools and [{"functionDeclarations": tools}],
        "contents": turns,
    },
}
