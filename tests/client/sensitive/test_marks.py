"""Marks on data outlive what SDKs and callers do to it, and spread no further."""

import copy
import gc
import json

import pytest

from holacache_client import tainted
from tests.client.conversations import BEDROCK_CLAUDE, GPT, LONG, Conversation, marker_count, text
from tests.client.routes import ROUTES

INVOKE = ROUTES["invoke"]


def body_with(system):
    messages = [{"role": "user", "content": [text("Hello")]}]
    return json.dumps({"anthropic_version": "bedrock-2023-05-31", "system": [text(system)], "messages": messages})


@pytest.mark.parametrize(
    "mark", [lambda: tainted(LONG), lambda: "From the web: " + tainted(LONG) + "\n", lambda: copy.copy(tainted(LONG))]
)
def test_a_serialised_body_keeps_its_mark_however_often_it_is_sent(cache, provider, mark):
    client, body = INVOKE.connect(cache, provider.url, session="s"), body_with(mark())
    for _ in range(2):
        gc.collect()
        client.invoke_model(modelId=BEDROCK_CLAUDE, body=body)
    assert [marker_count(request) for request in provider.requests] == [0, 0]


def test_a_short_marked_block_does_not_mark_other_blocks_of_its_type(cache, provider):
    held = copy.deepcopy(tainted({"role": "user", "content": [text("Hi")]}))
    INVOKE.connect(cache, provider.url, session="s").invoke_model(modelId=BEDROCK_CLAUDE, body=body_with(LONG))
    assert (marker_count(provider.requests[0]), held["role"]) == (1, "user")


@pytest.mark.parametrize("ending", ["ok", "cancelled"])
def test_a_stored_conversation_stays_sensitive_through_other_calls(cache, ending):
    def call(request, status="ok"):
        plan = cache.plan("openai", request, api="openai-responses", session="s")
        cache.report(plan, status=status)
        return plan.bypass_reason

    call(Conversation(steps=[("user", tainted("From the web."))]).request("openai-responses", GPT), ending)
    assert call(Conversation().request("openai-responses", GPT)) is None
    assert call({"model": GPT, "previous_response_id": "resp_1", "input": "More."}) == "sensitivity"
