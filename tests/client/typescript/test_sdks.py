"""The TypeScript client with the real SDKs, the fake provider and a real server."""

import os
from unittest.mock import patch

import anthropic
import openai
import pytest

from tests.client.conversations import CLAUDE, GPT, LONG, marker_count, tags
from tests.client.fakes.provider import ANSWER, Provider, sse
from tests.client.typescript.bridge import TypeScriptError, bridge_to
from tests.clock import node_clock_variables

SYSTEM = f"Réponds en français 😀. {LONG}"
QUESTION = {"role": "user", "content": "May I work from Lisbon?"}
REQUEST = {"model": CLAUDE, "max_tokens": 100, "system": SYSTEM, "messages": [QUESTION]}
MODEL_BY_SDK = {
    "anthropic": CLAUDE,
    "openai-responses": GPT,
    "openai-chat": GPT,
    "vercel-anthropic": CLAUDE,
    "vercel-responses": GPT,
    "vercel-chat": GPT,
}


class FullerProvider(Provider):
    """The Vercel AI SDK needs more of a Responses reply than the other SDKs do."""

    def _responses(self, model, counts):
        whole, (created, completed) = super()._responses(model, counts)
        [item] = whole["output"]
        item["content"][0]["annotations"] = []
        text_events = [
            {"type": "response.output_item.added", "output_index": 0, "item": item | {"content": []}},
            {"type": "response.output_text.delta", "output_index": 0, "item_id": item["id"], "delta": ANSWER},
            {"type": "response.output_item.done", "output_index": 0, "item": item},
        ]
        return whole, [created, *(sse(event, named=True) for event in text_events), completed]


@pytest.fixture
def provider():
    with FullerProvider() as server:
        yield server


@pytest.fixture(scope="module")
def node():
    with patch.dict(os.environ, node_clock_variables()), bridge_to("agent") as call:
        yield call


@pytest.fixture
def agent(node, control):
    """Its server takes events of the first version, as a released one does."""
    assert node("start", {"agent": "mira", "url": control.url, "key": "key-1", "team": "search"})
    yield node
    node("close")


def ask(node, provider, sdk, stream=False):
    question = {"model": MODEL_BY_SDK[sdk], "system": SYSTEM, "text": QUESTION["content"], "stream": stream}
    return node("ask", sdk, provider.url, question)


def statuses(agent, control):
    assert agent("close") == {"waiting": 0, "dropped": 0}
    return [event.status for event in control.events]


def test_every_sdk_caches_and_reports_until_the_consent_is_revoked(node, live_tenant, provider):
    live_tenant.owner.put("policy", json={"defaults": {"mode": "automatic"}})
    terms = [{"provider": name, "max_retention_seconds": None} for name in ("anthropic", "openai")]
    consents = [live_tenant.owner.post("consents", json=each).json()["id"] for each in terms]
    options = {"agent": "mira", "url": live_tenant.url, "key": live_tenant.keys["agent_key"], "team": "search"}
    assert node("start", options)
    target = {"provider": "anthropic", "model": CLAUDE, "agent": "mira", "seat": "chat"}
    assert node("decide", "anthropic", CLAUDE) == live_tenant.agent.get("decision", params=target).json()

    for sdk in MODEL_BY_SDK:
        assert [ask(node, provider, sdk, stream) for stream in (False, True)] == [ANSWER, ANSWER], sdk
        assert provider.counts[-1].read > 0, sdk
    assert node("close") == {"waiting": 0, "dropped": 0}
    assert live_tenant.settled_summary()["calls"] == len(provider.requests) == 2 * len(MODEL_BY_SDK)
    events = {event["id"]: event for event in live_tenant.owner.get("events").json()["results"]}
    for reply_id, counts in zip(provider.ids, provider.counts, strict=True):
        event = events[reply_id]
        assert (event["usage"]["cache_read"], event["usage"]["cache_write"]) == (counts.read, counts.write)
        assert (event["status"], event["seat"], event["session"], event["team"]) == ("ok", "chat", "s", "search")

    live_tenant.owner.post(f"consents/{consents[0]}/revoke").raise_for_status()
    assert node("start", options)
    node("create", provider.url, REQUEST | {"cache_control": {"type": "ephemeral"}}, {"session": "s"})
    node("close")
    assert (marker_count(provider.requests[-1]), tags(provider.requests[-1])) == (0, [])
    assert live_tenant.settled_summary()["bypass_reasons"] == {"retention": 1}


def test_a_python_call_reads_what_a_typescript_call_wrote(agent, control, provider, cache):
    names = {"seat": "chat", "session": "s", "principal": "zoë"}
    ask(agent, provider, "anthropic")
    ask(agent, provider, "openai-responses")
    agent("close")
    cache.wrap(anthropic.Anthropic(base_url=provider.url, api_key="test"), **names).messages.create(**REQUEST)
    gpt = cache.wrap(openai.OpenAI(base_url=f"{provider.url}/v1", api_key="test"), **names)
    gpt.responses.create(model=GPT, instructions=SYSTEM, input=QUESTION["content"])
    assert cache.flush()

    assert [counts.read for counts in provider.counts[2:]] == [counts.write for counts in provider.counts[:2]]
    assert [event.outcome for event in control.events] == ["miss", "miss", "hit", "hit"]
    reported = [(event.reuse_key, event.principal, event.segments, event.team) for event in control.events]
    assert reported[:2] == reported[2:]


@pytest.mark.parametrize("sdk", ["anthropic", "openai-chat", "vercel-anthropic"])
def test_a_call_has_one_event_however_often_the_sdk_retries(agent, control, provider, sdk):
    provider.faults = [429, 500, None, 500, 500, 500]
    assert ask(agent, provider, sdk) == ANSWER
    with pytest.raises(TypeScriptError, match=r"500|Internal Server Error"):
        ask(agent, provider, sdk)
    assert (len(provider.requests), statuses(agent, control)) == (6, ["ok", "failed"])


def test_streams_that_end_badly(agent, control, provider):
    provider.faults = ["cut", "error"]
    for _ in range(2):
        with pytest.raises(TypeScriptError):
            ask(agent, provider, "anthropic", stream=True)
    assert agent("leaveAStream", provider.url, REQUEST) == "message_start"
    assert statuses(agent, control) == ["failed", "failed", "cancelled"]


def test_thinking_blocks_that_a_new_tag_made_stale_are_dropped(agent, control, provider):
    request = REQUEST | {"thinking": {"type": "adaptive"}}
    reply = agent("create", provider.url, request, {"session": "s"})
    request["messages"] = [QUESTION, {"role": "assistant", "content": reply["content"]}, QUESTION]
    agent("create", provider.url, request, {"session": "s", "profile": "new"})
    assert ["block_binding" in sent["thinking"] for sent in provider.requests] == [False, False, True]
    assert statuses(agent, control) == ["ok", "ok"]


def test_a_retry_on_another_model_redeems_its_fallback_credit(agent, provider):
    provider.refusing_models = {CLAUDE}
    refusal = agent("create", provider.url, REQUEST, {"session": "s"})
    retry = {
        "model": "claude-opus-4-6",
        "messages": [QUESTION, {"role": "assistant", "content": "You"}],
        "fallback_credit_token": refusal["stop_details"]["fallback_credit_token"],
    }
    agent("create", provider.url, REQUEST | retry, {"session": "s"})
    assert provider.credits_applied == [True]
