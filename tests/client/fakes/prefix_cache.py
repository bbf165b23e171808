"""A prefix cache that keeps the providers' documented rules. It shares no code with the client."""

import hashlib
import json
from itertools import accumulate
from typing import NamedTuple

TTLS = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43200}
MARKERS = ("cache_control", "prompt_cache_breakpoint")
OUTPUTS_WITHOUT_MARKERS = [f"{tool}_call_output" for tool in ("shell", "local_shell", "apply_patch", "computer")]
MINIMUM, LIMIT, LOOKBACK = 1024, 4, 20


class BadRequest(Exception):
    pass


class Block(NamedTuple):
    text: str
    ttl: int | None = None
    # OpenAI's implicit breakpoint, which unlike an explicit one also looks for entries before it.
    is_implicit: bool = False


class Counts(NamedTuple):
    total: int
    read: int
    write: int
    ttl: int
    # What a cache with no limits, no markers and no expiry would have read.
    possible: int


def _has_breakpoints(model):
    return "gpt-5.6" in model or "gpt-6" in model


def _parts(content, kind="text"):
    return [{"type": kind, "text": content}] if isinstance(content, str) else content or []


def _marked(role, parts, default_ttl=300):
    for part in parts:
        inner = part.get("content") if isinstance(part.get("content"), list) else []
        for marker in [each["cache_control"] for each in inner if each.get("cache_control")]:
            yield Block("", TTLS[marker.get("ttl", "5m")])
        marker = part.get("cache_control") or part.get("prompt_cache_breakpoint")
        if marker and (part.get("type") in ("thinking", "output_text") or part.get("text") == ""):
            raise BadRequest("this block cannot be marked")
        if marker and part.get("defer_loading"):
            raise BadRequest("a deferred tool cannot be marked")
        if part.get("type", "").startswith("web_search") and "description" in part:
            raise BadRequest("extra inputs are not permitted")
        plain = {name: value for name, value in part.items() if name not in MARKERS}
        yield Block(json.dumps([role, plain], sort_keys=True), marker and TTLS.get(marker.get("ttl"), default_ttl))


def _check_programmatic_calls(messages):
    parts = [part for message in messages for part in _parts(message.get("content"))]
    callers = {part["id"]: part.get("caller") or {} for part in parts if part.get("type") == "tool_use"}
    for part in parts:
        caller = callers.get(part.get("id") or part.get("tool_use_id"), {})
        if part.get("cache_control") and caller.get("type", "").startswith("code_execution"):
            raise BadRequest("cache_control cannot be set on a tool call made by code execution, or on its result")


def anthropic_blocks(body):
    _check_programmatic_calls(body["messages"])
    blocks = [*_marked("tool", body.get("tools", [])), *_marked("system", _parts(body.get("system")))]
    # A new tool_choice loses the messages, and keeps what is before them.
    choice = json.dumps(body.get("tool_choice"))
    for message in body["messages"]:
        blocks += _marked(message["role"] + choice, _parts(message.get("content")))
    if marker := body.get("cache_control"):
        blocks.append(Block("", TTLS[marker.get("ttl", "5m")]))
    return blocks


def converse_blocks(body, model):
    sections = [("tool", body.get("toolConfig", {}).get("tools", [])), ("system", body.get("system", []))]
    blocks = []
    for role, parts in sections + [(message["role"], message["content"]) for message in body["messages"]]:
        for part in parts:
            if "cachePoint" not in part:
                blocks.append(Block(json.dumps([role, part], sort_keys=True)))
            elif "reasoningContent" in blocks[-1].text or ("nova" in model and '"tool' in blocks[-1].text):
                raise BadRequest("extraneous key [cachePoint] is not permitted")
            else:
                blocks[-1] = Block(blocks[-1].text, TTLS[part["cachePoint"].get("ttl", "5m")])
    return blocks


def openai_blocks(body, is_chat):
    options, has_breakpoints = body.get("prompt_cache_options", {}), _has_breakpoints(body["model"])
    if not has_breakpoints and (options or "prompt_cache_breakpoint" in json.dumps(body)):
        raise BadRequest("not supported on this model")
    if (is_chat and options.get("ttl") == "12h") or len(body.get("prompt_cache_key", "")) > 64:
        raise BadRequest("invalid cache option")
    if any(name in tool for tool in body.get("tools", []) for name in MARKERS):
        raise BadRequest("unknown parameter")
    default_ttl = TTLS[options.get("ttl", "30m")] if has_breakpoints else 300
    blocks = [*_marked("tool", body.get("tools", [])), *_marked("developer", _parts(body.get("instructions")))]
    items = body["messages"] if is_chat else body["input"]
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        parts = _parts(item.get("content") or item.get("output"), "text" if is_chat else "input_text")
        if isinstance(parts, dict):
            parts = [parts]
        if item.get("type") in OUTPUTS_WITHOUT_MARKERS and "prompt_cache_breakpoint" in json.dumps(item):
            raise BadRequest("unknown parameter")
        rest = {name: value for name, value in item.items() if name not in ("content", "output")}
        blocks += _marked(rest, parts or [{}], default_ttl)
    if has_breakpoints and options.get("mode") != "explicit":
        blocks[-1] = Block(blocks[-1].text, default_ttl, is_implicit=True)
    return blocks


def gemini_blocks(body):
    parts = [*body.get("tools", []), *body.get("systemInstruction", {}).get("parts", []), *body["contents"]]
    return [Block(json.dumps(part, sort_keys=True)) for part in parts]


class PrefixCache:
    """One account's. It ignores prompt_cache_key, which no provider promises to be a boundary."""

    def __init__(self):
        self.entries, self.ever_sent = {}, set()

    def call(self, model, blocks, now):
        is_implicit = not ("claude" in model or "nova" in model or _has_breakpoints(model))
        if is_implicit:
            blocks = [Block(block.text, 1800) for block in blocks]
        markers = [(index, block.ttl) for index, block in enumerate(blocks) if block.ttl]
        ttls = [ttl for _, ttl in markers]
        if not is_implicit and len(markers) > LIMIT:
            raise BadRequest(f"a maximum of {LIMIT} markers may be provided")
        if "gpt" not in model and ttls != sorted(ttls, reverse=True):
            raise BadRequest("a longer TTL must not come after a shorter one")

        def extend(prefix, block):
            return hashlib.sha256((prefix + block.text).encode()).hexdigest() if block.text else prefix

        hashes = list(accumulate(blocks, extend, initial=model))[1:]
        sizes = list(accumulate(len(block.text) // 4 for block in blocks))
        lookback = 1 if "gpt" in model else LOOKBACK
        reached = {earlier for index, _ in markers for earlier in range(max(index - lookback + 1, 0), index + 1)}
        if blocks[-1].is_implicit:
            reached |= set(range(len(blocks))[-LOOKBACK:])
        live = [index for index in reached if self.entries.get(hashes[index], (0, 0))[0] > now]
        read = max((sizes[index] for index in live), default=0)
        for index in live:
            self.entries[hashes[index]] = (now + self.entries[hashes[index]][1], self.entries[hashes[index]][1])
        written = [(index, ttl) for index, ttl in markers if sizes[index] >= MINIMUM and index not in live]
        self.entries.update({hashes[index]: (now + ttl, ttl) for index, ttl in written})
        write = max([0, *(sizes[index] - read for index, _ in written)])
        possible = max((size for size, name in zip(sizes, hashes, strict=True) if name in self.ever_sent), default=0)
        self.ever_sent.update(hashes)
        return Counts(sizes[-1], read, 0 if is_implicit else write, ttls[-1] if ttls else 300, possible)
