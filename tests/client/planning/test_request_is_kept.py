"""Apart from markers, tags, cache options and tool order, the request that is sent is the one that was given."""

import copy
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from holacache_client import tainted
from holacache_client.planning.keys import Scope
from tests.client.conversations import LONG, TAG, Conversation, marker_count
from tests.client.fakes.control import bundle_with, consents
from tests.client.planning.requests import planned, request_for
from tests.client.routes import ROUTES

CACHE_FIELDS = {"cache_control", "prompt_cache_breakpoint", "prompt_cache_key", "prompt_cache_options"}
# Routing and retention fields.
BYSTANDERS = {"provider": {"zdr": True}, "session_id": "x", "store": False, "prompt_cache_retention": "in_memory"}

words = st.one_of(st.text(max_size=8), st.just(LONG * 2), st.just('"cache_control": {'), st.just("web").map(tainted))
steps = st.one_of(
    st.tuples(st.sampled_from(["user", "reply"]), words),
    st.tuples(st.just("tools"), st.lists(words, min_size=1, max_size=12)),
)
conversations = st.builds(
    Conversation,
    system=words,
    tools=st.lists(st.sampled_from(["pear", "fig", "äpfel"]), unique=True),
    description=st.sampled_from(["Looks.", LONG]),
    steps=st.lists(steps, min_size=1, max_size=8),
)
policies = st.fixed_dictionaries(
    {"mode": st.sampled_from(["automatic"] * 5 + ["expert", "disabled", "off"])},
    optional={
        "breakpoints": st.lists(st.sampled_from(["tools", "system", "turn.0", "turn.1"]), max_size=2),
        "ttl_seconds": st.sampled_from([300, 1800, 3600]),
        "share_instructions": st.booleans(),
        "caller_markers": st.sampled_from(["keep", "replace"]),
    },
)


def with_callers_markers(request, route, chance):
    lists = [request.get("system"), *(turn.get("content") for turn in request.get("messages", []))]
    lists += [request.get("tools")] if route.api == "anthropic" else []
    for blocks in (each for each in lists if isinstance(each, list) and chance.random() < 0.3):
        ttl = chance.choice([{}, {"ttl": "1h"}])
        if route.api == "bedrock-converse":
            blocks.insert(chance.randint(0, len(blocks)), {"cachePoint": {"type": "default"} | ttl})
        else:
            chance.choice(blocks)["cache_control"] = {"type": "ephemeral"} | ttl
    return request


def essence(node, field=None):
    """A string and a list of one text block are two spellings of one thing."""
    if isinstance(node, str):
        return node[len(match[0]) + 1 :] if (match := TAG.match(node)) else node
    if isinstance(node, dict):
        kept = {name: essence(value, name) for name, value in node.items() if name not in CACHE_FIELDS}
        return {name: value for name, value in kept.items() if value not in ([], {}) or name in ("input", "args")}
    if not isinstance(node, list):
        return node
    items = [essence(item) for item in node if not is_ours(item)]
    if field in ("tools", "functionDeclarations"):
        return sorted(items, key=lambda item: json.dumps(item, sort_keys=True))
    is_one_text = len(items) == 1 and items[0].get("type") in ("text", "input_text")
    return items[0]["text"] if is_one_text else items


def is_ours(item):
    content = item.get("content")
    words = content[0].get("text") if isinstance(content, list) and content else content or item.get("text")
    return "cachePoint" in item or (isinstance(words, str) and TAG.fullmatch(words))


@settings(max_examples=600)
@given(st.sampled_from(list(ROUTES)), conversations, policies, st.sampled_from([None, None, 300]), st.randoms())
def test_nothing_else_changes(name, conversation, policy, consented, chance):
    request = with_callers_markers(request_for(conversation, name), ROUTES[name], chance) | BYSTANDERS
    original = copy.deepcopy(request)
    plan = planned(request, name, bundle_with({"consents": consents(consented)}, **policy), Scope(session="s"))
    assert json.dumps(request) == json.dumps(original)
    assert essence(plan.request) == essence(original)
    if policy["mode"] == "off":
        assert plan.request is request
    elif plan.bypass_reason is None:
        assert marker_count(plan.request) <= 4
        assert TAG.search(json.dumps(plan.request))
    elif plan.bypass_reason in ("disabled", "retention", "sensitivity"):
        assert marker_count(plan.request) == 0
    if policy["mode"] != "off" and consented == 300:
        assert '"1h"' not in json.dumps(plan.request)
