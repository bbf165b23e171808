"""Pauses are bridged, through the real SDKs."""

import asyncio
import json
from decimal import Decimal

import anthropic
import pytest

from holacache_client import Holacache, restricted
from holacache_client.rules.keep_alive import most_renewals, renewal_interval
from tests.client.conversations import CLAUDE, LONG, SCHEMA, Conversation, marker, text
from tests.client.renewals.agent import CHAT, Agent
from tests.client.routes import ROUTES

BOTH = ["anthropic", "responses"]
SECRET = "Ana earns 81,500 euros a year."


@pytest.mark.parametrize(("route", "max_tokens"), [("anthropic", 0), ("anthropic-bedrock", 1), ("anthropic-vertex", 1)])
def test_a_pause_of_20_minutes_is_bridged(agent, provider, route, max_tokens):
    agent.call(route)
    agent.pause(1200)
    agent.call(route)
    first, *later = provider.counts
    assert [(counts.read, counts.write) for counts in later] == [(first.write, 0)] * 5
    assert [body["max_tokens"] for body in agent.renewals] == [max_tokens] * 4
    assert "A question of the moment" not in json.dumps(agent.renewals)

    real, renewals = agent.events(), agent.events("keep_alive")
    assert [(event.can_keep_alive, event.invalidation_reason) for event in real] == [(True, None)] * 2
    assert [(event.time - real[0].time).total_seconds() for event in renewals] == [270, 540, 810, 1080]
    assert len({event.id for event in real + renewals}) == 6
    for name in ("session", "run", "agent", "model", "provider", "reuse_key", "requested", "ttl_seconds", "status"):
        assert {getattr(event, name) for event in renewals} == {getattr(real[0], name)}
    summary = agent.cache.run_summary("r")
    assert (summary.calls, summary.hits, summary.tokens["cache_read"]) == (2, 1, first.write)


def test_foundry_gets_one_token(agent, provider):
    client = agent.cache.wrap(anthropic.AnthropicFoundry(base_url=provider.url, api_key="test"), session="s")
    ROUTES["anthropic"].send(client, Conversation())
    agent.pause(270, step=270)
    assert ([body["max_tokens"] for body in agent.renewals], provider.counts[1].write) == ([1], 0)


def test_azure_is_prewarmed(agent, provider):
    client = agent.cache.wrap(ROUTES["azure"].make(provider.url, False), session="s")
    ROUTES["responses"].send(client, Conversation())
    agent.pause(1770, step=1770)
    assert [(event.provider, event.outcome) for event in agent.events("keep_alive")] == [("azure", "hit")]


def test_azure_is_not_trusted_to_run_no_search(agent, provider):
    client = agent.cache.wrap(ROUTES["azure"].make(provider.url, False), session="s")
    client.responses.create(
        **Conversation().request("openai-responses", "gpt-5.6-sol") | {"tools": [{"type": "web_search"}]}
    )
    agent.pause(1770, step=1770)
    assert (agent.renewals, [event.can_keep_alive for event in agent.events()]) == ([], [False])


def test_responses_are_prewarmed_and_never_stored(agent, provider):
    agent.call("responses", store=True, background=True, metadata={"a": "b"})
    agent.pause(3540, step=590)
    agent.call("responses")
    assert [counts.read for counts in provider.counts] == [0, *[provider.counts[0].write] * 3]
    for body in agent.renewals:
        assert (body["store"], body.keys() & {"background", "metadata"}) == (False, set())


@pytest.mark.parametrize("route", BOTH)
def test_an_async_stream_is_renewed_on_its_own_loop(agent, provider, route):
    loops = []

    async def note_loop(request):
        loops.append(asyncio.get_running_loop())

    async def run():
        client = ROUTES[route].connect(agent.cache, provider.url, is_async=True, session="s")
        client._client.event_hooks["request"].append(note_loop)
        async for _ in await ROUTES[route].send(client, Conversation(steps=CHAT), stream=True):
            pass
        await asyncio.to_thread(agent.pause, interval, interval)

    interval = 270 if route == "anthropic" else 1770
    asyncio.run(run())
    agent.pause(interval, interval)
    assert (len(loops), len(set(loops)), len(agent.renewals)) == (2, 1, 1)
    assert [event.outcome for event in agent.events("keep_alive")] == ["hit"]


@pytest.mark.parametrize(
    ("fields", "max_tokens"),
    [
        ({"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}}, 0),
        ({"tool_choice": {"type": "any"}}, 1),
        ({"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}, 1),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, 0),
        (marker(), 0),
    ],
)
def test_fields_that_the_entry_depends_on_stay(agent, provider, fields, max_tokens):
    agent.call(**fields)
    agent.pause(270, step=270)
    (renewal,) = agent.renewals
    assert {name: renewal[name] for name in (*fields, "max_tokens")} == fields | {"max_tokens": max_tokens}
    assert (provider.counts[1].read, provider.counts[1].write) == (provider.counts[0].write, 0)


PAUSED_SEARCH = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}
UNSAFE = {
    "anthropic": [
        {"thinking": {"type": "enabled", "budget_tokens": 1024}},
        {"mcp_servers": [{"type": "url", "name": "m", "url": "https://mcp.example"}]},
        {"container": "c"},
        {"compaction": {"type": "summarize"}},
        {"context_management": {"edits": [{"type": "compact_20260112"}]}},
        {"tools": [{"type": "code_execution_20260120", "name": "code_execution"}]},
        {"tools": [{"type": "web_search_20250305", "name": "web_search"}], "tool_choice": {"type": "any"}},
        {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": [PAUSED_SEARCH]}]} | marker(),
    ],
    "responses": [
        {"previous_response_id": "resp_1"},
        {"conversation": "conv_1"},
        {"prompt": {"id": "pmpt_1"}},
        {"context_management": [{"type": "compaction"}]},
        {"tools": [{"type": "mcp", "server_label": "m"}]},
        {"tools": [{"type": "code_interpreter", "container": {"type": "auto"}}]},
        {"input": [{"type": "mcp_approval_response", "approve": True, "approval_request_id": "a"}]},
    ],
}


@pytest.mark.parametrize("route", BOTH)
def test_a_call_with_no_safe_form_is_left_alone(agent, route):
    for number, fields in enumerate(UNSAFE[route]):
        agent.call(route, session=number, **fields)
    agent.pause(1890, step=270 if route == "anthropic" else 1770)
    assert agent.renewals == []
    assert [(event.bypass_reason, event.can_keep_alive) for event in agent.events()] == [(None, False)] * (number + 1)


def test_which_calls_say_that_they_can_be_kept_alive(start, control, provider):
    control.settings(keep_alive_seconds=0, sharing="workspace")
    agent = start()
    agent.call()
    agent.call(session=None)
    for route in (ROUTES["chat"], ROUTES["converse"]):
        route.send(route.connect(agent.cache, provider.url, session="s"), Conversation())
    agent.cache.report(agent.cache.plan("anthropic", Conversation().request("anthropic", CLAUDE), session="s"))
    start(threads=False).call()
    start(keep_alive=False).call()
    assert [event.can_keep_alive for event in agent.events()] == [True, False, False, False, False, False, None]


@pytest.mark.parametrize("is_closed", [True, False])
def test_a_loop_that_stops_between_turns_promises_no_renewals(agent, provider, caplog, is_closed):
    async def turn(session, *pauses):
        async with ROUTES["anthropic"].connect(agent.cache, provider.url, is_async=True, session=session) as client:
            for seconds in pauses:
                agent.clock.shift(seconds)
                await ROUTES["anthropic"].send(client, Conversation())

    with asyncio.Runner() as runner:
        run = asyncio.run if is_closed else runner.run
        for session, pauses in [("a", [0, 1]), ("b", [1]), ("a", [1, 1]), ("c", [1, 400])]:
            run(turn(session, *pauses))
            agent.settle()
    assert [event.can_keep_alive for event in agent.events()] == [True, True, True, False, False, False, True]
    assert "stopped between turns" in caplog.text


@pytest.mark.parametrize("route", BOTH)
@pytest.mark.parametrize("results", [["Plain.", SECRET, "After it."], [SECRET, "After it."]])
def test_nothing_past_marked_data_is_held(agent, provider, route, results):
    restricted(SECRET)
    agent.call(route, steps=[*CHAT, ("tools", results)])
    (held,) = agent.cache._runtime.keeper._held.all()
    assert (b"81,500" in held.body, b"After it" in held.body) == (False, False)
    agent.pause(renewal_interval(held.ttl), step=renewal_interval(held.ttl))
    assert (provider.counts[1].read, provider.counts[1].write) == (provider.counts[0].write, 0)


def test_marked_instructions_are_cut_off(agent, provider):
    agent.call(system=[text(LONG), text(restricted(SECRET))])
    agent.pause(270, step=270)
    assert ("81,500" in json.dumps(agent.renewals), provider.counts[1].read) == (False, provider.counts[0].write)


def test_a_first_image_after_the_marker_is_sent_since_the_entry_depends_on_it(agent, provider):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    agent.call(steps=[*CHAT[:2], ("user", [image])])
    agent.pause(270, step=270)
    assert agent.renewals[0]["messages"] == provider.requests[0]["messages"]


def test_the_callers_headers_and_middleware_apply_and_its_later_changes_do_not(agent, provider):
    tokens = iter(["first", "second"])

    def add_rule_and_token(request, call_next):
        body = request.json | {"system": request.json["system"] + [text("One more rule.")]}
        return call_next(request.copy(body=body, headers={**request.headers, "x-token": next(tokens)}))

    own = anthropic.Anthropic(
        base_url=provider.url, api_key="k", default_headers={"x-team": "t"}, middleware=[add_rule_and_token]
    )
    request = Conversation([text(LONG)], steps=CHAT).request("anthropic", CLAUDE)
    headers = {"x-call": "c", "Idempotency-Key": "once"}
    with agent.cache.wrap(own, session="s").beta.messages.stream(**request, betas=["b-1"], extra_headers=headers) as s:
        request["messages"][0]["content"] = request["system"][0]["text"] = "Changed"
        s.until_done()
    agent.pause(270, step=270)
    assert {"Bearer k", "k"} & set(provider.headers[1].values())
    names = ("x-team", "x-call", "anthropic-beta", "x-token", "idempotency-key")
    assert [provider.headers[1][name] for name in names] == ["t", "c", "b-1", "second", None]
    assert (provider.counts[1].read, provider.counts[1].write) == (provider.counts[0].write, 0)


@pytest.mark.parametrize("settings", [{"sharing": "workspace"}, {"share_instructions": True}])
def test_a_shared_prefix_is_renewed_once_in_the_name_of_its_latest_session(start, control, settings):
    control.settings(keep_alive_seconds=3600, **settings)
    agent = start()
    for session in "abc":
        agent.call(steps=[("user", f"I am {session}")], session=session, metadata={"user_id": session})
        agent.pause(30)
    agent.pause(240)
    agent.cache.end_session("c")
    agent.pause(270)
    assert [event.session for event in agent.events("keep_alive")] == ["c", "b"]


def test_a_loss_after_a_bridged_pause_is_not_blamed_on_expiry(agent, provider):
    agent.call()
    agent.pause(540, step=270)
    agent.events("keep_alive")
    provider.cache.entries.clear()
    agent.call()
    assert agent.cache.run_summary("r").invalidation_reasons == {"unexplained": 1}


def test_a_jump_of_the_clock_brings_the_next_poll_forward(agent):
    agent.call("responses")
    agent.pause(1200, step=1200)
    agent.call("responses")
    assert [event.outcome for event in agent.events()] == ["miss", "hit"]


def test_a_short_ttl_is_renewed_before_it_ends():
    assert [renewal_interval(ttl) for ttl in (2, 5, 30, 60, 300, 1800)] == [1, 3, 15, 30, 270, 1770]
    assert most_renewals(4, 10) == 5


def test_the_reported_cost_is_the_providers_bill(live_tenant, provider, clock, tmp_path):
    live_tenant.owner.put("policy", json={"defaults": {"mode": "automatic", "keep_alive_seconds": 1800}})
    live_tenant.owner.post("consents", json={"provider": "anthropic", "max_retention_seconds": 2100})
    options = {"url": live_tenant.url, "key": live_tenant.keys["agent_key"], "state_dir": tmp_path}
    with Holacache(agent="mira", keep_alive=True, **options) as cache:
        assert cache.ready(30)
        agent = Agent(cache, provider, clock)
        agent.call()
        agent.pause(1200)
        agent.call()
        summary = cache.run_summary("r", timeout=30)

    def bill(counts):
        """At $3 for a million tokens of input."""
        plain = counts.total - counts.read - counts.write
        return (plain + counts.read * Decimal("0.1") + counts.write * Decimal("1.25")) * 3 / 1_000_000

    assert (summary.calls, summary.hits, summary.invalidation_reasons) == (2, 1, {})
    assert summary.input_cost_usd == sum(map(bill, provider.counts))
    assert summary.keep_alive == {"calls": 4, "cost_usd": sum(map(bill, provider.counts[1:-1]))}
