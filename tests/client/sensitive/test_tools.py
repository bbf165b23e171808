"""The results of tools that are named as tainted or restricted end the prefix, whatever they hold."""

import json

import pytest

from holacache_client.planning.keys import Scope
from tests.client.conversations import GPT, LONG, Conversation
from tests.client.planning.requests import planned, request_for
from tests.client.routes import DIALECTS, ROUTES

STEPS = [("user", "Look."), ("tools", ["One."]), ("tools", ["Two."]), ("tools", ["Three."])]


def stable_turns(request, route, *tools):
    segments = planned(request, route, scope=Scope(session="s", sensitive_tools=frozenset(tools))).segments
    return sum(segment.id.startswith("turn") for segment in segments)


def with_second_call_to_pear(route):
    request = request_for(Conversation(LONG * 2, steps=STEPS), route)
    (turns,) = (request[field] for field in ("messages", "input", "contents") if field in request)
    turns[3:5] = json.loads(json.dumps(turns[3:5]).replace("fig", "pear"))
    return request


@pytest.mark.parametrize("route", DIALECTS)
@pytest.mark.parametrize(("tools", "turns"), [(["pear"], 4), (["pear", "fig"], 2), (["plum"], 7)])
def test_the_prefix_ends_before_the_first_result_of_any_of_them(route, tools, turns):
    assert stable_turns(with_second_call_to_pear(route), route, *tools) == turns


@pytest.mark.parametrize(
    ("items", "tool"),
    [
        (
            [{"type": "shell_call", "call_id": "c"}, {"type": "shell_call_output", "call_id": "c", "output": []}],
            "shell",
        ),
        (
            [{"role": "assistant", "content": "So."}, {"type": "mcp_call", "id": "m", "name": "crm", "output": "A"}],
            "crm",
        ),
        (
            [{"role": "assistant", "content": "So."}, {"type": "function_call_output", "call_id": "c", "output": "A"}],
            "any",
        ),
    ],
    ids=["built in", "run by the provider", "its call was trimmed away"],
)
def test_other_kinds_of_result_on_responses(items, tool):
    request = request_for(Conversation(steps=[("user", "Look."), ("reply", "Done."), ("user", "More.")]), "responses")
    request["input"][1:1] = items
    assert (stable_turns(request, "responses"), stable_turns(request, "responses", tool)) == (4, 2)


def test_a_tool_that_anthropic_runs():
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    reply = [search, {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}]
    request = request_for(Conversation(steps=[("user", "Look."), ("reply", reply), ("user", "More.")]))
    assert (stable_turns(request, "anthropic", "fig"), stable_turns(request, "anthropic", "web_search")) == (2, 1)


def test_a_scope_adds_to_the_tools_of_wrap_and_changes_no_key(cache, provider, sent):
    route = ROUTES["anthropic"]
    request = with_second_call_to_pear("anthropic")
    route.connect(cache, provider.url, session="s").messages.create(**request)
    client = route.connect(cache, provider.url, session="s", restricted_tools=["pear"])
    for inner in ([], ["plum"], "fig"):
        with cache.scope(tainted_tools=inner):
            client.messages.create(**request)
    assert [event.segments[-1].id for event in sent()] == ["turn.6", "turn.3", "turn.3", "turn.1"]
    assert len({event.reuse_key for event in sent()}) == 1
    assert "cache_control" not in json.dumps(provider.requests[1]["messages"][4:])


def test_a_stored_conversation_with_a_result_is_not_cached(cache):
    output = {"type": "function_call_output", "call_id": "c", "output": "A"}
    with cache.scope(session="s", restricted_tools=["crm"]):
        plan = cache.plan("openai", {"model": GPT, "previous_response_id": "resp_1", "input": [output]})
    assert plan.bypass_reason == "sensitivity"


def test_a_tool_in_place_of_its_name_is_refused(cache):
    with pytest.raises(TypeError, match="restricted_tools takes the names of tools, not function objects"):
        cache.scope(restricted_tools=[stable_turns])
