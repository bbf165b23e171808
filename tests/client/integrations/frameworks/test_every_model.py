"""What holds for each model of each framework."""

import asyncio
import time

import pytest

from holacache_client import restricted, tainted
from holacache_client.sensitive.memory import MARKED_TEXTS
from tests.client.conversations import marker_count, tags
from tests.client.fakes.control import bundle_with_renewals
from tests.client.integrations.frameworks.checks import asked_to_cache, assert_governed
from tests.client.integrations.frameworks.drivers import QUESTION, SALARY, SETUPS, Task
from tests.client.renewals.pauses import Pauses
from tests.clock import stopped_at


@pytest.fixture(params=SETUPS)
def setup(request, provider):
    return SETUPS[request.param]


def test_sync_async_and_streamed_tool_loops_are_governed_in_their_scope(setup, cache, provider, sent):
    agent = setup.driver(cache.wrap(setup.new_model()), Task())

    async def run_async():
        await agent.call_async()
        await agent.stream_async()

    with cache.scope(session="s-4"):
        agent.call()
        agent.stream()
        asyncio.run(run_async())
    assert_governed(provider, sent(), calls=8)
    assert {event.provider for event in sent()} == {setup.provider}


def test_the_original_stays_ungoverned_and_a_second_wrap_governs_once(setup, cache, provider, sent):
    original = setup.new_model()
    governed = cache.wrap(cache.wrap(original, session="s-1"), session="s-4")
    assert isinstance(governed, type(original))
    setup.driver(governed, Task()).call()
    assert_governed(provider, sent(), calls=2)
    setup.driver(original, Task()).call()
    assert (len(provider.requests), tags(provider.requests[2:]), len(sent())) == (4, [], 2)


@pytest.mark.parametrize("name", [name for name in SETUPS if name.endswith(("anthropic", "responses"))])
def test_an_async_agent_is_kept_alive_unless_its_client_is_closed(name, control, connect, provider):
    setup = SETUPS[name]
    interval = 270 if setup.provider == "anthropic" else 1770

    async def call_and_pause():
        await setup.driver(agent.cache.wrap(setup.new_model(), session="s-4"), Task()).call_async()
        await asyncio.to_thread(agent.pause, interval, interval)

    control.bundle = bundle_with_renewals()
    with stopped_at(int(time.time())) as clock:
        agent = Pauses(connect(keep_alive=True, threads=True), provider, clock, control)
        asyncio.run(call_and_pause())
        is_renewed = name != "strands-responses"
        assert {event.can_keep_alive for event in agent.events()} == {is_renewed}
        assert [(event.outcome, event.usage.cache_write) for event in agent.events("keep_alive")] == [
            ("hit", 0)
        ] * is_renewed


def test_disabled_removes_the_frameworks_own_markers(setup, control, connect, provider):
    control.settings(mode="disabled")
    setup.driver(connect().wrap(setup.new_model()), Task(has_own_caching=True)).call()
    assert (len(provider.requests), marker_count(provider.requests), provider.cache.entries) == (2, 0, {})


def test_sensitive_data_stays_out_of_the_frameworks_own_cache(setup, cache, provider):
    model = setup.new_model()

    def is_cached(words, tools=None, scope_tools=None, **task):
        provider.prompts.clear()
        governed = cache.wrap(model, session="s-4", **tools or {})
        with cache.scope(**scope_tools or {}):
            setup.driver(governed, Task(has_own_caching=True, **task)).call()
        MARKED_TEXTS.forget_all()
        # What comes before the data is still cached.
        assert provider.counts[-1].read
        return asked_to_cache(provider, words)

    assert is_cached(SALARY) == [True]
    assert is_cached(SALARY, result=lambda: restricted(SALARY)) == [False]
    assert is_cached(SALARY, result=lambda: {"rows": [restricted(SALARY)]}) == [False]
    assert is_cached("81500", result=lambda: restricted({"salary": 81500})) == [False]
    assert is_cached(QUESTION, question=tainted(QUESTION)) == [False, False]
    assert is_cached(SALARY, tools={"restricted_tools": ["look_up_payroll"]}) == [False]
    assert is_cached(SALARY, scope_tools={"tainted_tools": ["look_up_payroll"]}) == [False]
