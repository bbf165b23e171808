"""Whatever the SDKs' types allow is planned, and markers are removed even from what cannot be read."""

import copy
import json
import random

import pytest

from holacache_client import restricted
from tests.client.conversations import CLAUDE, LONG, marker, text
from tests.client.planning.requests import planned
from tests.client.planning.sdk_requests import MAKERS
from tests.client.routes import ROUTES

SEEDS = range(200)


def has_marker(request):
    written = json.dumps(request, default=repr)
    return any(f'"{field}": {{' in written for field in ("cache_control", "prompt_cache_breakpoint", "cachePoint"))


@pytest.mark.parametrize("name", MAKERS)
def test_every_request_of_an_sdks_types_is_planned(name):
    route, make = MAKERS[name]
    marked_count = cached_count = 0
    for seed in SEEDS:
        request = make(random.Random(seed))
        original = copy.deepcopy(request)
        marked_count += has_marker(request)
        cached_count += planned(request, route).requested
        planned(request, route, caller_markers="replace", share_instructions=True)
        assert not has_marker(planned(request, route, mode="disabled").request), seed
        assert planned(request, route, mode="off").request is request, seed
        assert request == original, seed
    assert cached_count > len(SEEDS) / 10
    assert marked_count > len(SEEDS) / 10 or not ROUTES[route].has_markers


def test_a_system_message_with_no_content_is_planned():
    effort = {"role": "system", "output_config": {"effort": "low"}}
    turns = [{"role": "user", "content": "One."}, effort, {"role": "user", "content": "Two."}]
    plan = planned({"system": LONG, "messages": turns})
    assert (plan.bypass_reason, plan.request["messages"][1]) == (None, effort)


UNREADABLE = {"model": CLAUDE, "system": [text(LONG, **marker("1h"))], "messages": [7, {"content": [marker()]}]}


def test_disabled_removes_markers_from_a_request_that_cannot_be_read(connect, control):
    control.settings(mode="disabled")
    plan = connect().plan("anthropic", UNREADABLE, session="s")
    assert plan.bypass_reason == "disabled"
    assert plan.request == UNREADABLE | {"system": [text(LONG)], "messages": [7, {"content": [{}]}]}


def test_an_unreadable_request_keeps_its_markers_until_it_could_hold_marked_data(cache):
    assert cache.plan("anthropic", UNREADABLE, session="s").request == UNREADABLE
    restricted("Ana earns 81,500 euros a year.")
    assert not has_marker(cache.plan("anthropic", UNREADABLE, session="s").request)


def test_a_tools_arguments_and_schema_are_not_taken_for_markers():
    tool = {"name": "fetch", "input_schema": {"properties": {"cache_control": {"type": "string"}}}}
    call = {"type": "tool_use", "id": "t", "name": "fetch", "input": {"cache_control": {"max_age": 5}}}
    request = {"tools": [tool], "messages": [{"role": "assistant", "content": [call]}]}
    assert planned(request, mode="disabled").request == request
