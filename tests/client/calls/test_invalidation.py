"""Each change that should end reuse does, at the provider, and the client names it."""

import time

import pytest

from holacache_client.planning import keys
from holacache_client.rules.bundle import Identity
from tests.client.conversations import CLAUDE, LONG, Conversation
from tests.client.fakes.control import consents
from tests.client.routes import ROUTES

STEPS = [("user", "One."), ("reply", "Two."), ("user", "Three.")]
ROUTE = ROUTES["anthropic"]


def request(**changes):
    return Conversation(**{"steps": STEPS} | changes).request("anthropic", CLAUDE)


def policy(**settings):
    return {"tenant_policy": {"defaults": {"mode": "automatic", **settings}}}


@pytest.fixture
def clock(monkeypatch):
    """Moves the wall clock of client and provider alike."""
    real, ahead = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: real() + sum(ahead))
    return ahead.append


@pytest.mark.parametrize(
    ("reason", "change"),
    [
        ("instructions", {"request": request(system=f"New. {LONG}")}),
        ("tools", {"request": request(tools=["fig"])}),
        ("tools", {"request": request(tools=[])}),
        ("history", {"request": request(steps=[("user", "Edited."), *STEPS[1:]])}),
        ("history", {"request": request(steps=STEPS[2:])}),
        ("parameters", {"request": request() | {"tool_choice": {"type": "any"}}}),
        ("model", {"request": request() | {"model": "claude-opus-5"}}),
        ("profile", {"scope": {"profile": "sales"}}),
        ("authorization", {"scope": {"principal": "bob"}}),
        ("authorization", {"bundle": {"consents": consents(name="renewed")}}),
        ("authorization", {"bundle": {"privacy_revision": 2}}),
        ("policy", {"bundle": policy(sharing="principal")}),
        ("ttl", {"bundle": policy(ttl_seconds=3600)}),
        ("workspace", {"bundle": {"workspace": Identity("w-2", "dev"), "hashing_key": "f" * 64}}),
        ("schema", {"schema": 2}),
        ("expired", {"pause": 301}),
        (None, {"pause": 280}),
        (None, {"request": request(tools=["fig", "pear"])}),
        (None, {"scope": {"run": "another"}}),
        (
            None,
            {
                "bundle": {
                    "workspace_policy": {"agents": {"vega": {"ambient": True}}, "models": {"openai/*": {"mode": "off"}}}
                }
            },
        ),
        (None, {"bundle": {"consents": [each for each in consents() if each.provider == "anthropic"]}}),
    ],
)
def test_a_change_ends_reuse_under_its_own_name(connect, control, provider, clock, monkeypatch, reason, change):
    names = {"principal": "ann", "session": "s", "run": "r"}
    with connect() as cache:
        ROUTE.connect(cache, provider.url, **names).messages.create(**request())
    control.change(**change.get("bundle", {}))
    monkeypatch.setattr(keys, "KEY_SCHEMA", change.get("schema", 1))
    clock(change.get("pause", 0))
    # Another process, which knows of the first call only from the call log.
    with connect() as cache:
        ROUTE.connect(cache, provider.url, **names | change.get("scope", {})).messages.create(
            **change.get("request", request())
        )
    first, second = provider.counts
    assert (second.read < first.write) == (reason is not None)
    assert [event.invalidation_reason for event in control.events] == [None, reason]


def test_a_loss_with_no_cause_is_left_for_the_server_to_judge(cache, provider, sent):
    client = ROUTE.connect(cache, provider.url, session="s", run="r")
    for _ in range(2):
        provider.cache.entries.clear()
        client.messages.create(**request())
    assert (sent()[1].invalidation_reason, cache.run_summary("r").invalidation_reasons) == (None, {"unexplained": 1})


def test_conversations_with_no_session_are_not_each_others_history(connect, control, provider):
    control.settings(sharing="workspace")
    with connect() as cache:
        for opening in ("One.", "Another."):
            ROUTE.connect(cache, provider.url).messages.create(**request(steps=[("user", opening), *STEPS[1:]]))
    assert [(event.outcome, event.invalidation_reason) for event in control.events] == [("miss", None), ("hit", None)]


def test_a_model_that_reports_no_writes_has_reasons_too(cache, provider, sent):
    route = ROUTES["gemini"]
    for system in (LONG * 2, LONG * 2, f"New. {LONG * 2}"):
        route.send(route.connect(cache, provider.url, session="s"), Conversation(system))
    assert [event.invalidation_reason for event in sent()] == [None, None, "instructions"]
