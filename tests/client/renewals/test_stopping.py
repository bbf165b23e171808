"""Each way of stopping stops the renewals."""

import asyncio
import os
import threading
import time

import anthropic
import pytest

from holacache_client import Holacache
from tests.client.conversations import LONG, Conversation, marker, text
from tests.client.fakes.control import consents
from tests.client.routes import ROUTES
from tests.waiting import eventually

ROUTE = ROUTES["anthropic"]


def lapse_lease(agent):
    agent.control.change(lease_seconds=100)
    agent.cache._runtime._polling.run_now(30)
    agent.control.outage = (503, {}, {})


STOPS = {
    "end_session": lambda agent: agent.cache.end_session("s"),
    "close": lambda agent: agent.cache.close(),
    "closed SDK client": lambda agent: agent.client().close(),
    "next call, not cached": lambda agent: agent.call(steps=[("user", "Hi")], system="Short."),
    "revocation": lambda agent: agent.control.change(consents=[]),
    "consent for the TTL alone": lambda agent: agent.control.change(consents=consents(300)),
    "new reuse key": lambda agent: agent.control.change(privacy_revision=2),
    "horizon withdrawn": lambda agent: agent.control.settings(keep_alive_seconds=0),
    "horizon shortened": lambda agent: agent.control.settings(keep_alive_seconds=300),
    "older server": lambda agent: agent.control.change(event_version=3),
    "lapsed lease": lapse_lease,
    "sleep past the TTL": lambda agent: agent.pause(301, step=301),
}


@pytest.mark.parametrize("stop", STOPS)
def test_it_stops(agent, stop):
    agent.call()
    agent.pause(270, step=270)
    STOPS[stop](agent)
    agent.pause(810, step=270)
    assert (len(agent.renewals), agent.cache._runtime.keeper._held.size) == (1, 0)


@pytest.mark.parametrize(("horizon", "renewals"), [(269, 0), (540, 2), (800, 2)])
def test_it_stops_at_the_horizon(start, control, horizon, renewals):
    control.settings(keep_alive_seconds=horizon)
    agent = start()
    agent.call()
    agent.pause(1350, step=135)
    assert len(agent.renewals) == renewals


def test_the_next_call_starts_the_count_again(agent):
    agent.call()
    agent.pause(240, step=240)
    agent.call()
    agent.pause(240, step=240)
    assert agent.renewals == []


def test_a_next_call_by_another_process_stops_it(agent, start):
    agent.call()
    agent.pause(30)
    start(keep_alive=False).call()
    agent.pause(240, step=240)
    assert agent.renewals == []


@pytest.mark.parametrize(("route", "interval"), [("anthropic", 270), ("responses", 1770)])
@pytest.mark.parametrize("status", [429, 500])
def test_an_error_is_reported_and_not_retried(agent, provider, route, interval, status):
    agent.call(route)
    provider.faults.append(status)
    agent.pause(interval * 2, step=interval)
    assert len(agent.renewals) == 1
    assert [event.status for event in agent.events("keep_alive")] == ["failed"]


def test_middleware_cannot_send_a_renewal_twice(agent, provider):
    def retry(request, call_next):
        response = call_next(request)
        return response if response.status_code == 200 else call_next(request)

    own = anthropic.Anthropic(base_url=provider.url, api_key="k", middleware=[retry])
    ROUTE.send(agent.cache.wrap(own, session="s"), Conversation())
    provider.faults.append(429)
    agent.pause(540, step=270)
    assert len(provider.requests) == 2


def test_a_renewal_that_wrote_is_the_last(agent, provider):
    agent.call()
    provider.cache.entries.clear()
    agent.pause(810, step=270)
    (event,) = agent.events("keep_alive")
    assert (len(agent.renewals), event.usage.cache_write) == (1, provider.counts[0].write)


def test_a_renewal_that_was_answered_despite_prewarm_is_the_last(agent, provider):
    agent.call("responses")
    provider.takes_prewarm = False
    agent.pause(3540, step=1770)
    assert [(event.outcome, event.usage.output) for event in agent.events("keep_alive")] == [("hit", 7)]


def test_a_session_that_ends_during_its_call_is_not_renewed(agent, provider):
    stream = ROUTE.send(ROUTE.connect(agent.cache, provider.url, session=7), Conversation(), stream=True)
    agent.cache.end_session(7)
    list(stream)
    agent.pause(270, step=270)
    assert agent.renewals == []


def test_consent_must_cover_the_callers_own_longer_marker(start, control):
    control.change(consents=consents(3900))
    agent = start()
    agent.call(session="own marker", system=[text(LONG, **marker("1h"))])
    agent.call(session="ours")
    agent.pause(270, step=270)
    assert [event.session for event in agent.events("keep_alive")] == ["ours"]
    assert len(agent.renewals) == 1


@pytest.mark.parametrize("options", [{"threads": False}, {"keep_alive": False}])
def test_none_is_sent_without_threads_or_opting_in(start, options):
    agent = start(**options)
    agent.call()
    agent.pause(270, step=270)
    agent.cache.end_session("s")
    assert (agent.renewals, agent.cache.flush(30)) == ([], True)


def test_a_forked_child_sends_none(agent, provider):
    agent.call()
    if (child := os.fork()) == 0:
        try:
            ROUTE.send(ROUTE.connect(agent.cache, provider.url, session="child"), Conversation())
            agent.clock.shift(270)
            time.sleep(0.3)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert (len(provider.requests), agent.renewals) == (2, [])


def test_a_slow_renewal_holds_up_neither_a_call_nor_the_close(agent, provider):
    agent.call()
    at_once = provider.may_answer
    provider.may_answer = waiting = threading.Event()
    # The keeper's own thread has to notice the jump.
    agent.clock.shift(270)
    eventually(lambda: agent.renewals)
    provider.may_answer = at_once
    agent.call()
    agent.cache.close(30)
    assert [(event.purpose, event.status) for event in agent.control.events][1:] == [
        (None, "ok"),
        ("keep_alive", "cancelled"),
    ]
    waiting.set()


def test_a_loop_that_was_blocked_past_the_ttl_sends_nothing(agent, provider):
    async def run():
        await ROUTE.send(ROUTE.connect(agent.cache, provider.url, is_async=True, session="s"), Conversation())
        agent.clock.shift(270)
        agent.cache._runtime._renewing.run_now(30)
        agent.clock.shift(60)
        await asyncio.sleep(0.05)

    asyncio.run(run())
    assert agent.renewals == []


def test_at_the_memory_limit_the_longest_idle_prefix_goes(start, caplog):
    agent = start(keep_alive_limit_mb=0.04)
    for session in "abc":
        agent.call(session=session)
    agent.call(session="too large", system=LONG * 10)
    agent.pause(270, step=270)
    assert sorted(event.session for event in agent.events("keep_alive")) == ["b", "c"]
    assert "keep_alive_limit_mb" in caplog.text


@pytest.mark.parametrize("options", [{"keep_alive": "false"}, {"keep_alive": 600}, {"keep_alive_limit_mb": 0}])
def test_bad_options_are_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        Holacache(**options)
