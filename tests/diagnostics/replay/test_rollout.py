"""Observe, predict, enforce: each prediction is checked against what the real client then costs."""

import pytest

from diagnostics.replay.prediction import predict
from tests.client.conversations import CLAUDE, Conversation
from tests.diagnostics.advice.links import check_figures
from tests.diagnostics.agents import Work, cost_of, faq_agent
from tests.diagnostics.fleets import replayed

pytestmark = pytest.mark.any_database

ON = {"mode": "automatic"}
SHARED = ON | {"share_instructions": True}
FAQ = Work(conversations=110)


@pytest.fixture
def agent(acme, tmp_path):
    for provider in ("anthropic", "openai", "google"):
        acme.consent(provider, None)
    with faq_agent(acme, tmp_path) as agent:
        yield agent


def set_policy(organisation, settings):
    organisation.owner.put("policy", {"defaults": settings})


def test_the_editor_says_what_parting_an_agents_sessions_will_cost(acme, agent):
    observed = agent.do(FAQ)
    assert (observed["outcomes"]["hit"], round(cost_of(observed), 2)) == (109, 0.15)
    untouched = Conversation(FAQ.instructions(), tools=(), steps=[("user", "Question 0 of conversation 0?")])
    assert agent.provider.requests[0] == untouched.request("anthropic", CLAUDE)

    admin = acme.member("admin")
    in_the_form = admin.submit("policy/edit?workspace=prod", based_on=0, predict=1, **ON)
    in_yaml = admin.submit("policy/yaml", based_on=0, text="defaults: {mode: automatic}")
    for page in (in_the_form, in_yaml, admin.read("advice/what-if", **ON)):
        assert "about 11 times as much: $1.66 in place of $0.15" in page
    assert "(share_instructions: true), the calls would have cost $0.15" in in_the_form
    assert replayed(acme, ON)["evidence"] == {"hashes": 110, "counts": 0}
    assert acme.owner.post("advice/refresh")["results"] == []

    set_policy(acme, ON)
    enforced = agent.do(FAQ)
    assert (enforced["outcomes"]["hit"], round(cost_of(enforced), 2)) == (0, 1.67)
    set_policy(acme, SHARED)
    shared = agent.do(FAQ)
    assert (shared["outcomes"]["hit"], round(cost_of(shared), 2)) == (109, 0.16)


def test_advice_starts_from_the_ttl_of_the_agents_own_markers(acme, agent):
    set_policy(acme, ON | {"ttl_seconds": 3600})
    cost = cost_of(agent.do(FAQ))
    items = check_figures(acme)
    assert [item["kind"] for item in items] == ["share_instructions", "turn_off"]
    assert float(items[0]["saving_usd"]) == pytest.approx(cost - 0.15, abs=0.01)


def test_a_ttl_that_the_agent_sets_itself_is_not_applied_to_the_policy(acme, agent):
    set_policy(acme, ON | {"ttl_seconds": 300, "sharing": "workspace"})
    agent.do(Work(conversations=100, own_ttl="1h", pause=4000))
    (item,) = [item for item in check_figures(acme) if item["kind"] == "shorter_ttl"]
    assert not item["actionable"]
    assert "The agent sets this TTL itself" in item["change"]["summary"]


@pytest.mark.parametrize(
    ("work", "before", "after"),
    [
        pytest.param(Work(), {}, SHARED, id="shared instructions"),
        pytest.param(Work(turns=2), {}, ON | {"sharing": "principal"}, id="by principal"),
        pytest.param(Work(), {}, ON | {"sharing": "workspace", "strategy": "within_run"}, id="within a run"),
        pytest.param(Work(names_sessions=False), {}, ON, id="no session"),
        pytest.param(Work(turns=2, own_ttl=None), {}, ON, id="no markers"),
        pytest.param(Work(), {}, ON | {"ttl_seconds": 3600, "caller_markers": "replace"}, id="replaced markers"),
        pytest.param(Work("older-chat"), {}, ON, id="OpenAI's implicit cache"),
        pytest.param(Work("gemini"), {}, ON | {"sharing": "principal"}, id="Gemini's implicit cache"),
        pytest.param(Work("responses"), SHARED, ON | {"share_instructions": False}, id="no longer shared"),
    ],
)
def test_a_prediction_is_what_the_calls_then_cost(acme, agent, work, before, after):
    set_policy(acme, before)
    agent.do(work)
    with acme.scope():
        predictions = [predict(None, {"defaults": after}).edit.replayed.input_cost_usd]
    if not after.keys() & {"strategy", "caller_markers"}:
        predictions.append(replayed(acme, after)["replayed"]["input_cost_usd"])

    set_policy(acme, after)
    cost = cost_of(agent.do(work))
    for prediction in predictions:
        assert float(prediction) == pytest.approx(cost, rel=0.03)
