from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from tests.clock import stopped_at
from tests.diagnostics.advice.links import check_figures
from tests.diagnostics.fleets import kept_alive
from tests.organisation import faults

# Mostly quick turns, and pauses that one renewal bridges.
SHORT_BREAKS = [20, 20, 400, 20, 20]
OPTED_IN = {"can_keep_alive": True}


def sessions(pauses=SHORT_BREAKS, start=0, **fields):
    events = []
    for number in range(102 // len(pauses)):
        events += kept_alive(pauses, session=f"s{start}-{number}", start=start + number * 9000, **fields)
    return events


def advise(organisation, events, consent=3600, locked=(), **settings):
    organisation.consent(max_retention_seconds=consent)
    policy = {"defaults": {"mode": "automatic", **settings}, "locked": list(locked)}
    revision = organisation.owner.put("policy", policy)["revision"]
    organisation.report(*({**event, "policy_revision": revision} for event in events))
    return {item["kind"]: item for item in organisation.owner.post("advice/refresh")["results"]}


def settings_of(item):
    return {name: item["change"].get(name) for name in ("ttl_seconds", "keep_alive_seconds")}


def test_it_leads_with_the_ttl_as_an_alternative_and_saves_what_it_said(acme):
    items = advise(acme, sessions(**OPTED_IN))
    item = items["keep_alive"]
    assert (list(items), items["longer_ttl"]["is_alternative"]) == (["keep_alive", "longer_ttl"], True)
    assert (settings_of(item), item["actionable"]) == ({"ttl_seconds": None, "keep_alive_seconds": 300}, True)
    assert "needs_opt_in" not in item["change"]
    assert {"label": "Up to 9.5m", "value": 20, "is_the_cause": True} in item["evidence"]["bars"]
    check_figures(acme)

    before = Decimal(acme.summary()["input_cost_usd"])
    revision = acme.owner.post(f"advice/{item['id']}/apply")["revision"]
    assert acme.decide(agent="mira", seat="chat")["keep_alive_seconds"] == 300
    later = sessions(start=21 * 86400, horizon=300, policy_revision=revision, **OPTED_IN)
    with stopped_at(timezone.now() + timedelta(days=5)):
        acme.report(*later)
        (applied,) = acme.owner.post("advice/refresh")["results"]
        after = Decimal(acme.summary()["input_cost_usd"]) - before
    assert Decimal(applied["realised"]["saving_usd"]) == before - after == Decimal(item["saving_usd"])


def test_a_shorter_ttl_says_what_it_costs_until_the_agent_opts_in(acme):
    change = advise(acme, sessions(ttl=3600), ttl_seconds=3600)["keep_alive"]["change"]
    assert (change["ttl_seconds"], change["keep_alive_seconds"], change["needs_opt_in"]) == (300, 300, True)
    assert "must first opt in" in change["summary"]
    # Each of 20 sessions costs $0.0783 at 1 hour, and $0.089865 at 5 minutes.
    assert "would have cost $0.23 more" in change["summary"]


def test_an_agent_that_ignores_the_policys_horizon_is_told_to_opt_in(acme):
    item = advise(acme, sessions(), keep_alive_seconds=400)["keep_alive"]
    assert (item["change"]["keep_alive_seconds"], item["change"]["needs_opt_in"]) == (400, True)
    assert not item["actionable"]


@pytest.mark.parametrize(("pauses", "horizon"), [(SHORT_BREAKS, 300), ([20] * 5, 0)])
def test_a_wasteful_horizon_is_shortened_or_dropped(acme, pauses, horizon):
    item = advise(acme, sessions(pauses, horizon=1200, **OPTED_IN), keep_alive_seconds=1200)["keep_alive"]
    assert settings_of(item) == {"ttl_seconds": None, "keep_alive_seconds": horizon}
    check_figures(acme)
    acme.owner.post(f"advice/{item['id']}/apply")
    assert acme.decide(agent="mira", seat="chat")["keep_alive_seconds"] == horizon


def test_a_longer_ttl_is_weighed_against_the_renewals_that_it_saves(acme):
    events = sessions([1700] * 5, horizon=1800, **OPTED_IN)
    items = advise(acme, events, keep_alive_seconds=1800)
    before = Decimal(acme.summary()["input_cost_usd"])
    acme.report(*sessions([1700] * 5, ttl=3600, seat="other"))
    assert list(items) == ["longer_ttl"]
    assert Decimal(items["longer_ttl"]["saving_usd"]) == before - Decimal(acme.summary(seat="other")["input_cost_usd"])


def test_too_short_a_consent_gives_only_advice_to_give_one(acme):
    (item,) = advise(acme, sessions(**OPTED_IN), consent=300).values()
    assert (item["kind"], item["change"]["max_retention_seconds"]) == ("missing_consent", 600)
    assert (item["change"]["keep_alive_seconds"], item["actionable"]) == (300, False)
    check_figures(acme)


def test_it_is_not_offered_where_it_could_not_act(acme):
    acme.consent("openai", None)
    kinds = [{"can_keep_alive": False}, {"source": "otlp"}, {"agent": "claude-code"}]
    events = [event for number, fields in enumerate(kinds) for event in sessions(seat=f"seat-{number}", **fields)]
    chat = sessions([20, 20, 2000, 20, 20], ttl=1800, provider="openai", model="gpt-5.6-sol")
    events += [event | {"id": f"chatcmpl-{event['id']}"} for event in chat]
    assert list(advise(acme, events)) == ["longer_ttl"]


@pytest.mark.parametrize("lock", ["keep_alive_seconds", "ttl_seconds"])
def test_locks_hold(acme, lock):
    assert advise(acme, sessions(ttl=3600, **OPTED_IN), locked=[lock], ttl_seconds=3600) == {}


def test_it_is_not_applied_once_the_consent_covers_only_its_ttl(acme):
    item = advise(acme, sessions(**OPTED_IN))["keep_alive"]
    (old,) = acme.owner.all_of("consents")
    acme.consent(max_retention_seconds=300)
    acme.owner.post(f"consents/{old['id']}/revoke")
    assert "no longer covers" in faults(acme.owner.send("POST", f"advice/{item['id']}/apply"), 409)["consent"]
