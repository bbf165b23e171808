"""The request that renews a call's cache entry: its prompt up to the last marker, with as little output as possible.

It is left out wherever the provider could run a tool, compact the conversation or add to one that it stores.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from holacache_client.planning.dialects import Api
from holacache_client.planning.dialects.base import as_list, as_object
from holacache_client.planning.prompt import Json, Position

# Stands in for what followed the last marker, where the provider needs something there.
_FILLER = "."
# These fields are no part of a cache entry. Without them, sessions that share a prefix have the same renewal.
_UNNEEDED = frozenset(
    {"stream", "stream_options", "background", "background_options", "include", "max_output_tokens"}
    | {"temperature", "top_p", "top_k", "top_logprobs", "stop_sequences", "metadata", "user", "safety_identifier"}
    | {"diagnostics", "fallbacks", "fallback_credit_token", "resumption"}
)
# The provider runs these tools, but only when the model's output calls them. By the start of their type.
_SEARCH_TOOLS = ("web_search", "web_fetch", "file_search", "tool_search")

_CLAUDE_MARKER = "cache_control"
_CLAUDE_UNSAFE_FIELDS = ("mcp_servers", "container", "compaction", "thread")
# The tools that the agent itself runs.
_CLAUDE_OWN_TOOLS = ("custom", "bash_2", "text_editor_2", "computer_2", "memory_2")

_GPT_MARKER = "prompt_cache_breakpoint"
# A stored `prompt` may bring tools that the request does not show.
_GPT_UNSAFE_FIELDS = ("previous_response_id", "conversation", "context_management", "prompt")
_GPT_OWN_TOOLS = ("function", "custom", "namespace", "local_shell", "apply_patch", "computer")


class NoSafeForm(Exception):
    """The call cannot be renewed. The message completes "a call is not kept alive if ...", and quotes nothing."""


def renewal_of(api: Api, provider: str, request: Json, sensitive: Position | None) -> Json:
    """For a request as it is sent, with its markers. The answer shares the request's blocks."""
    if sensitive and sensitive.piece == 0:
        raise NoSafeForm("its tools hold tainted or restricted data")
    needed = {name: value for name, value in request.items() if name not in _UNNEEDED}
    if api == "anthropic":
        return _messages_renewal(needed, provider, is_sensitive=sensitive is not None)
    if api == "openai-responses":
        return _responses_renewal(needed, provider, is_sensitive=sensitive is not None)
    raise NoSafeForm("it uses neither Anthropic's Messages nor OpenAI's Responses")


def _messages_renewal(request: Json, provider: str, is_sensitive: bool) -> Json:
    _refuse_fields(request, _CLAUDE_UNSAFE_FIELDS)
    if _field(request, "thinking").get("type") == "enabled":
        # `max_tokens` would have to exceed the budget, so each renewal could pay for that much output.
        raise NoSafeForm("it has a thinking budget")
    if any(kind.startswith("compact") for kind in _types(_field(request, "context_management").get("edits"))):
        raise NoSafeForm("the provider may compact it")
    max_tokens = 0 if _takes_no_output(request, provider) else 1
    safe_tools = _CLAUDE_OWN_TOOLS if max_tokens else _CLAUDE_OWN_TOOLS + _SEARCH_TOOLS
    _refuse_tools(_types(request.get("tools"), default="custom"), safe_tools)

    renewal = request | {"max_tokens": max_tokens}
    kept, rest = _split_at_last_marker(as_list(request["messages"]), _CLAUDE_MARKER)
    if request.get(_CLAUDE_MARKER) or _changes_earlier_entries(rest, kept):
        _refuse_whole_prompt_if(is_sensitive)
        # Only for its refusal: the prompt is sent whole, so it needs no results added.
        _open_claude_calls(request["messages"])
        return renewal
    if not kept:
        renewal.pop("system", None)
        if system := _through_last_marker(request.get("system"), _CLAUDE_MARKER):
            renewal["system"] = system
    return renewal | {"messages": _ended_by_user(kept, rest)}


def _takes_no_output(request: Json, provider: str) -> bool:
    """Whether `max_tokens: 0` is known to be accepted. No source says so of the clouds."""
    is_forced = _field(request, "tool_choice").get("type") in ("tool", "any")
    is_structured = _field(request, "output_config").get("format") or request.get("output_format")
    return provider == "anthropic" and not is_forced and not is_structured


def _changes_earlier_entries(rest: list[Any], kept: list[Any]) -> bool:
    """Claude's entries depend on whether a prompt has images, or citations, even after the last marker."""
    features = _features(rest)
    if not kept:
        # Images matter only to entries among the messages.
        features.discard("image")
    return bool(features) and not features <= _features(kept)


def _features(messages: list[Any]) -> set[str]:
    features = set()
    for outer in _blocks(messages):
        for block in (outer, *_blocks([outer])):
            if block.get("type") == "image":
                features.add("image")
            elif block.get("type") in ("document", "search_result") and _field(block, "citations").get("enabled"):
                features.add("citations")
    return features


def _ended_by_user(kept: list[Any], rest: list[Any]) -> list[Any]:
    """Claude takes a conversation only if it ends with the user's turn, and every call of a tool has its result."""
    ending = [{"type": "tool_result", "tool_use_id": call, "content": _FILLER} for call in _open_claude_calls(kept)]
    last = as_object(kept[-1]) if kept else {}
    ends_with_user = last.get("role") == "user"
    users_rest = [message for message in rest if as_object(message)["role"] == "user"]
    # Some models leave out earlier thinking once the user has spoken, so that must stay as it was.
    user_spoke = any(block.get("type") != "tool_result" for block in _blocks(users_rest))
    if user_spoke or not (ending or ends_with_user):
        ending.append({"type": "text", "text": _FILLER})
    if ends_with_user:
        return [*kept[:-1], last | {"content": [*last["content"], *ending]}]
    return [*kept, {"role": "user", "content": ending}]


def _open_claude_calls(messages: list[Any]) -> list[str]:
    """The ids of the calls with no result. It refuses a call of the provider's own tool, which a request resumes."""
    open_calls: dict[str, str] = {}
    for block in _blocks(messages):
        if "tool_use_id" in block:
            open_calls.pop(block["tool_use_id"], None)
        elif str(block.get("type")).endswith("tool_use"):
            open_calls[block["id"]] = block["type"]
    if any(kind != "tool_use" for kind in open_calls.values()):
        raise NoSafeForm("a tool that the provider runs has not finished")
    return list(open_calls)


def _responses_renewal(request: Json, provider: str, is_sensitive: bool) -> Json:
    _refuse_fields(request, _GPT_UNSAFE_FIELDS)
    tools = [tool for tool in as_list(request.get("tools")) if not _is_local_shell(as_object(tool))]
    # Only OpenAI itself is known to generate nothing for `prewarm`.
    safe_tools = _GPT_OWN_TOOLS + _SEARCH_TOOLS if provider == "openai" else _GPT_OWN_TOOLS
    _refuse_tools(_types(tools), safe_tools)
    items = request.get("input")
    items = [{"role": "user", "content": items}] if isinstance(items, str) else as_list(items)
    if any(kind.startswith(("mcp_approval", "compaction_trigger", "additional_tools")) for kind in _types(items)):
        raise NoSafeForm("its input approves or adds a tool, or asks for compaction")

    options = _field(request, "prompt_cache_options") | {"prewarm": True}
    options.pop("comparison_response_id", None)
    renewal = request | {"store": False, "prompt_cache_options": options}
    if options.get("mode") != "explicit":
        # The provider's own marker is at the end.
        _refuse_whole_prompt_if(is_sensitive)
        return renewal
    kept, rest = _split_at_last_marker(items, _GPT_MARKER)
    if not kept:
        raise NoSafeForm("it has no marker")
    ending = _missing_outputs(kept)
    if any(as_object(item).get("role") == "user" for item in rest):
        ending.append({"role": "user", "content": _FILLER})
    return renewal | {"input": kept + ending}


def _is_local_shell(tool: Json) -> bool:
    return tool.get("type") == "shell" and _field(tool, "environment").get("type") == "local"


def _missing_outputs(items: list[Any]) -> list[Json]:
    """OpenAI refuses a call of a tool that has no output."""
    open_calls: dict[str, str] = {}
    for item in map(as_object, items):
        kind = str(item.get("type"))
        if kind.endswith("_output"):
            open_calls.pop(item.get("call_id", ""), None)
        elif kind.endswith("_call") and item.get("call_id"):
            open_calls[item["call_id"]] = kind
    if any(kind not in ("function_call", "custom_tool_call") for kind in open_calls.values()):
        raise NoSafeForm("its last marker comes between a built-in tool's call and its output")
    return [{"type": f"{kind}_output", "call_id": call, "output": _FILLER} for call, kind in open_calls.items()]


def _refuse_fields(request: Json, names: Iterable[str]) -> None:
    for name in names:
        if request.get(name):
            raise NoSafeForm(f"it has the field {name}")


def _refuse_tools(kinds: Iterable[str], safe_kinds: tuple[str, ...]) -> None:
    if not all(kind.startswith(safe_kinds) for kind in kinds):
        raise NoSafeForm("it has a tool that the provider might run")


def _refuse_whole_prompt_if(is_sensitive: bool) -> None:
    if is_sensitive:
        raise NoSafeForm("its entry depends on what follows tainted or restricted data")


def _split_at_last_marker(messages: list[Any], marker: str) -> tuple[list[Any], list[Any]]:
    """The messages through the last marked block, and the rest. The message with that block is in both, in part."""
    for number in reversed(range(len(messages))):
        message = as_object(messages[number])
        field = "output" if "output" in message else "content"
        if blocks := _through_last_marker(message.get(field), marker):
            kept = [*messages[:number], message | {field: blocks}]
            rest = messages[number + 1 :]
            if later_blocks := message[field][len(blocks) :]:
                rest.insert(0, message | {field: later_blocks})
            return kept, rest
    return [], messages


def _through_last_marker(content: Any, marker: str) -> list[Any]:
    """The blocks up to the last one that has a marker, on it or in it. Empty if none has."""
    if not isinstance(content, list | tuple):
        return []
    for index in reversed(range(len(content))):
        block = as_object(content[index])
        if block.get(marker) or _through_last_marker(block.get("content"), marker):
            return list(content[: index + 1])
    return []


def _blocks(messages: Iterable[Any]) -> Iterator[Json]:
    for message in messages:
        content = as_object(message).get("content")
        if isinstance(content, str):
            yield {"type": "text"}
        elif isinstance(content, list | tuple):
            yield from map(as_object, content)


def _field(parent: Json, name: str) -> Json:
    return as_object(parent.get(name) or {})


def _types(items: Any, default: str = "") -> list[str]:
    return [str(as_object(item).get("type") or default) for item in as_list(items)]
