"""The real client, SDK and server."""

import signal
import time
from decimal import Decimal

import pytest

from holacache_client import Holacache
from tests.client.conversations import CLAUDE, LONG, Conversation, marker_count
from tests.client.routes import ROUTES
from tests.clock import stopped_at
from tests.waiting import eventually

ROUTE = ROUTES["anthropic"]


def allow_caching(installation):
    """Returns the consent's id."""
    installation.owner.put("policy", json={"defaults": {"mode": "automatic"}})
    terms = {"provider": "anthropic", "max_retention_seconds": 300}
    return installation.owner.post("consents", json=terms).json()["id"]


@pytest.fixture
def agent(initialised, tmp_path):
    initialised.env |= {"HOLACACHE_POLL_SECONDS": "1", "HOLACACHE_LEASE_SECONDS": "4"}
    key = initialised.keys["agent_key"]
    initialised.server = initialised.serve()
    initialised.consent = allow_caching(initialised)
    with Holacache(agent="mira", url=initialised.url, key=key, state_dir=tmp_path / "agent") as cache:
        assert cache.ready(30)
        yield cache


def test_a_revoked_consent_stops_markers_with_the_next_poll(initialised, agent, provider):
    client = ROUTE.connect(agent, provider.url, session="s")
    ROUTE.send(client, Conversation())
    served = initialised.agent.get(
        "decision", params={"provider": "anthropic", "model": CLAUDE, "agent": "mira"}
    ).json()
    assert {name: agent.decide("anthropic", CLAUDE)[name] for name in served} == served

    initialised.owner.post(f"consents/{initialised.consent}/revoke").raise_for_status()
    agent._runtime._polling.run_now(30)
    ROUTE.send(client, Conversation())
    assert list(map(marker_count, provider.requests)) == [1, 0]
    assert agent.flush(30)
    assert initialised.settled_summary()["bypass_reasons"] == {"retention": 1}


def test_calls_go_on_while_the_server_is_away_and_every_event_arrives_once(initialised, agent, provider):
    client = ROUTE.connect(agent, provider.url, session="s")

    def has_markers():
        ROUTE.send(client, Conversation())
        return marker_count(provider.requests[-1]) > 0

    assert has_markers()
    initialised.server.send_signal(signal.SIGTERM)
    initialised.server.wait(30)
    eventually(lambda: not has_markers())
    assert not agent.flush()

    initialised.serve()
    eventually(has_markers)
    assert agent.flush(30)
    summary = initialised.settled_summary()
    assert (summary["calls"], agent.outbox()) == (len(provider.requests), (0, 0))
    assert summary["tokens"]["cache_read"] == sum(counts.read for counts in provider.counts)
    assert list(summary["bypass_reasons"]) == ["policy_unavailable"]


def test_a_clock_in_the_system_prompt_is_named_and_costs_money(live_tenant, provider, tmp_path):
    key = live_tenant.keys["agent_key"]
    allow_caching(live_tenant)
    agent = live_tenant.enter_context(
        Holacache(agent="mira", url=live_tenant.url, key=key, state_dir=tmp_path / "agent")
    )
    assert agent.ready(30)
    with stopped_at(time.time()) as clock, agent.scope(session="s", run="r-17"):
        for _ in range(3):
            ROUTE.send(ROUTE.connect(agent, provider.url), Conversation(f"It is {time.time()}. {LONG}"))
            clock.shift(70)
    local, served = agent.run_summary("r-17", timeout=30), live_tenant.settled_summary()
    assert local.invalidation_reasons == served["invalidation_reasons"] == {"instructions": 2}
    assert (local.misses, local.tokens) == (3, served["tokens"])
    assert local.savings_usd == Decimal(served["savings_usd"]) < 0
