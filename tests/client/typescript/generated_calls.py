"""Random calls and bundles for the planners, full of the values on which two languages tend to disagree."""

import json
import re

import msgspec

from tests.client.conversations import Conversation
from tests.client.fakes.control import bundle_with, consents
from tests.client.planning.sdk_requests import MAKERS
from tests.client.routes import ROUTES

NUMBERS = [
    "1.0",
    "1e21",
    "1E+21",
    "1e-7",
    "-0",
    "-0.0",
    "0.10",
    "1e15",
    "1e16",
    "0.00001",
    "0.000001",
    "9007199254740993",
    "1234567890123456789012",
]
TEXTS = ["zoë", "日本語", "😀", "\uffff", "\ud83d", "a\udc00", "\\ud800", "\u2028", "\x00\x7f", 'a"b\\', "</a>", "a\nb"]
BLANKS = ["", " \n", "\x1c\x85\u2028", "\ufeff"]
KEYS = [*TEXTS, "10", "2", "0", "-1", "__proto__", "constructor", "a", "a!", "a ", "B", "", "type", "cache_control"]
SECRET = 'Zoë "Z" earns 81,500 euros\na year.'
ROUTE_NAMES = {
    "anthropic": ["anthropic", "anthropic", "anthropic-vertex"],
    "openai-chat": ["chat", "chat", "openrouter", "openrouter", "older-chat", "deepseek"],
    "openai-responses": ["responses", "responses", "older-responses"],
}
SDK_TYPES = {"anthropic": "beta-messages", "openai-chat": "chat", "openai-responses": "responses"}
SETTINGS = {
    "mode": ["expert", "expert", "expert", "expert", "disabled", "off"],
    "ttl_seconds": [300, 1800, 3600],
    "min_prefix_tokens": [0, 2000],
    "strategy": ["within_run"],
    "sharing": ["principal", "workspace"],
    "share_instructions": [True],
    "caller_markers": ["replace"],
}
SEGMENT_IDS = ["tools", "system", "system", "system.0", "turn.0", "turn.1", "turn.2"]
OPTIONS = {
    "cache_control": [{"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}],
    "prompt_cache_options": [{"mode": "implicit"}, {"mode": "explicit", "ttl": "30m"}, {"ttl": "2h"}],
    "prompt_cache_key": ["mine", "agents-sdk:1"],
    "previous_response_id": ["resp_1"],
    "conversation": ["conv_1"],
    "tool_choice": ["auto", None],
}


def number(chance):
    """A stand-in for a number, which `as_text` replaces with these very digits."""
    random_float = repr(chance.uniform(-1, 1) * 10 ** chance.randint(-25, 25))
    return f"<number {chance.choice([*NUMBERS, random_float])}>"


def awkward_value(chance, depth=0):
    kind = chance.randrange(5 if depth < 3 else 3)
    if kind == 3:
        return [awkward_value(chance, depth + 1) for _ in range(chance.randrange(3))]
    if kind == 4:
        return awkward_object(chance, depth + 1)
    return [number(chance), chance.choice(TEXTS), chance.choice([True, False, None])][kind]


def awkward_object(chance, depth=0):
    return {key: awkward_value(chance, depth) for key in chance.sample(KEYS, chance.randrange(6))}


def as_text(value, chance):
    spelling = chance.choice([{"separators": (",", ":"), "ensure_ascii": False}] * 2 + [{"indent": 1}])
    text = re.sub(r'"<number (.*?)>"', r"\1", json.dumps(value, **spelling))
    # Lone surrogates are escaped, as JSON.stringify does it.
    return text.encode(errors="backslashreplace").decode()


def _prose(chance):
    if chance.random() < 0.05:
        return chance.choice(BLANKS)
    if chance.random() < 0.03:
        return f"It says: {SECRET}"
    return f"{chance.choice(TEXTS)} and so on. " * chance.choice([1, 1, 20, 400])


def _conversation(chance, route):
    steps = []
    for _ in range(chance.choice([0, 1, 2, 3, 5, 20])):
        steps.append(("user", _prose(chance)))
        for _ in range(chance.randrange(3)):
            steps.append(("tools", [chance.choice(TEXTS) for _ in range(chance.choice([1, 1, 2, 12]))]))
        steps.append(("reply", _prose(chance)))
    steps = steps[: chance.choice([-1, -1, None])]
    names = chance.sample(["fig", "Pear", "10", "2", "😀", "\uffff"], chance.randrange(5))
    request = Conversation(_prose(chance), names, _prose(chance), steps).request(route.api, route.model)
    if route.api == "anthropic":
        request.setdefault("messages", [])
        if chance.random() < 0.3:
            request["system"] = [{"type": "text", "text": _prose(chance)} for _ in range(chance.choice([2, 10]))]
    return request


def _varied(node, chance, marker_odds, marker_field):
    """A copy with its keys shuffled, awkward values where the user's own data goes, and some markers."""
    if isinstance(node, list):
        return [_varied(item, chance, marker_odds, marker_field) for item in node]
    if not isinstance(node, dict):
        return node
    varied = {}
    for name in chance.sample(list(node), len(node)):
        value = node[name]
        if name in ("input_schema", "parameters"):
            properties = {key: {"default": awkward_value(chance), "type": "x"} for key in chance.sample(KEYS, 3)}
            varied[name] = awkward_object(chance) | {"properties": properties}
        elif name == "input" and isinstance(value, dict):
            varied[name] = awkward_object(chance)
        elif name == "content" and isinstance(value, str) and chance.random() < 0.3:
            varied[name] = _varied(_blocks(value, chance), chance, marker_odds, marker_field)
        else:
            varied[name] = _varied(value, chance, marker_odds, marker_field)
    if chance.random() < marker_odds:
        varied[marker_field] = {"type": "ephemeral"} | chance.choice([{}, {}, {"ttl": "1h"}, {"ttl": "soon"}])
    return varied


def _blocks(text, chance):
    image = {"type": "image", "source": {"data": chance.choice("Aé😀") * chance.choice([10, 9000])}}
    return [{"type": "text", "text": text}, chance.choice([image, {"type": "input_text", "text": _prose(chance)}])]


def generated_call(chance):
    api = chance.choice(list(ROUTE_NAMES))
    route = ROUTES[chance.choice(ROUTE_NAMES[api])]
    if chance.random() < 0.3:
        request = MAKERS[SDK_TYPES[api]][1](chance)
    else:
        marker_field = "cache_control"
        if api != "anthropic" and chance.random() < 0.6:
            marker_field = "prompt_cache_breakpoint"
        request = _varied(_conversation(chance, route), chance, chance.choice([0, 0, 0.05, 0.3]), marker_field)
        request |= {name: chance.choice(values) for name, values in OPTIONS.items() if chance.random() < 0.1}
    request |= {"7": number(chance), "metadata": awkward_object(chance)}
    if api == "openai-responses" and chance.random() < 0.2:
        api = "openai-compact"
    names = ("principal", "session", "run", "profile")
    written = {"piece": chance.randrange(9), "block": chance.choice([0, 1, 2**31])}
    return {
        "api": api,
        "provider": route.provider,
        "model": route.model,
        "request": as_text(request, chance),
        "scope": {name: chance.choice(["s-4", "zoë\u2028😀"]) for name in names if chance.random() < 0.95},
        "hints": {"written": chance.choice([None, written]), "sensitive": chance.random() < 0.2},
        "restricted": chance.choice([[], [SECRET]]),
        "sensitive_tools": chance.choice([[], [], [], ["fig"], ["other"]]),
    }


def generated_bundle(chance, provider):
    settings = {name: chance.choice(values) for name, values in SETTINGS.items() if chance.random() < 0.2}
    if settings.get("mode") == "expert":
        settings["breakpoints"] = list(dict.fromkeys(chance.choices(SEGMENT_IDS, k=chance.choice([0, 1, 1, 2, 6]))))
    granted = chance.choice([consents()] * 6 + [consents(300), consents(86400), []])
    bundle = bundle_with({"consents": granted}, **settings)
    # The other providers' rows would only slow the test.
    return msgspec.structs.replace(
        bundle, capabilities=[row for row in bundle.capabilities if row.provider == provider]
    )
