"""Losses of the tools and instructions that a seat's sessions share."""

import random
from decimal import Decimal

import pytest

from diagnostics import tasks
from diagnostics.storage import cold_starts
from diagnostics.storage.models.events import EventRow, WorkspaceCursor
from tests.cases import every_case, short_hash
from tests.diagnostics.agents import Work, cost_of, faq_agent
from tests.diagnostics.fleets import PREFIX, call, segments
from tests.organisation import Organisation

pytestmark = pytest.mark.database


def govern(organisation, **settings):
    organisation.consent()
    return organisation.owner.put("workspaces/prod/policy", {"defaults": {"mode": "automatic", **settings}})["revision"]


def advice_kinds(organisation):
    organisation.owner.send("POST", "advice/refresh", {})
    tasks.study()
    return [item["kind"] for item in organisation.owner.get("advice")["results"]]


def one_call_sessions(prompts, pause=20, ttl=300, has_sessions=True, **fields):
    """Each reads its prompt if another has used it within the TTL."""
    used_at, events = {}, []
    for number, (tools, system) in enumerate(prompts):
        seconds = number * pause
        read = PREFIX * (seconds - used_at.get((tools, system), -10 * ttl) <= ttl)
        used_at[tools, system] = seconds
        session = f"s{number}" if has_sessions else None
        prompt = segments(tools, system)
        events.append(call(seconds, read, PREFIX - read, session, ttl_seconds=ttl, segments=prompt, **fields))
    return events


@every_case("losses", section="shared_cases")
def test_the_job_follows_the_cases(acme, case):
    revision = govern(acme, share_instructions=case["share_instructions"])
    for number, made in enumerate(case["calls"]):
        fields = {
            "segments": segments(made["tools"], made["system"], tokens=5000),
            "reuse_key": made["reuse_key"] and short_hash(made["reuse_key"]),
        }
        acme.report(call(made["seconds"], 0, 5000, f"s{number}", policy_revision=revision, **fields))
    acme.run_job()
    last = acme.owner.get("events")["results"][0]
    assert {"reason": last["invalidation_reason"], "lost_tokens": last["lost_tokens"]} == case["expect"]


def test_a_deploy_adds_a_clock_to_a_real_agents_instructions(acme, tmp_path):
    govern(acme, share_instructions=True)
    with faq_agent(acme, tmp_path) as agent:
        before = agent.do(Work(conversations=50, own_ttl=None))
        after = agent.do(Work(conversations=55, own_ttl=None, has_clock=True))
        assert (before["outcomes"]["hit"], before["invalidation_reasons"]) == (49, {})
        assert (after["outcomes"]["hit"], after["invalidation_reasons"]) == (0, {"instructions": 51})
        extra_cost = cost_of(after) - cost_of(before)
        assert float(after["invalidation_cost_usd"]["instructions"]) == pytest.approx(extra_cost, rel=0.1)
        assert advice_kinds(acme)[0] == "unstable_instructions"
        assert "Instructions changed" in acme.member("viewer").read("", period="all")


@pytest.mark.parametrize(
    ("reason", "healthy_calls", "ttl", "has_sessions"),
    [("instructions", 0, 3600, True), ("tools", 400, 3600, True), ("instructions", 400, 300, False)],
)
def test_the_first_advice_is_to_keep_the_prompt_stable(acme, reason, healthy_calls, ttl, has_sessions):
    revision = govern(acme, sharing="workspace", ttl_seconds=ttl)
    changing = [(number, "s") if reason == "tools" else ("t", number) for number in range(110)]
    prompts = [("t", "s")] * healthy_calls + changing
    acme.report(*one_call_sessions(prompts, ttl=ttl, has_sessions=has_sessions, policy_revision=revision))
    summary = acme.summary()
    assert summary["invalidation_reasons"] == {reason: 106 if healthy_calls else 105}
    assert advice_kinds(acme)[0] == f"unstable_{reason}"
    saving = acme.owner.get("advice")["results"][0]["saving_usd"]
    assert Decimal(saving) == Decimal(summary["invalidation_cost_usd"][reason])


@pytest.mark.parametrize("has_sessions", [True, False])
@pytest.mark.parametrize(
    "systems", ["a" * 60 + "b" * 60, "abcde" * 24, ("a" * 19 + "b" + "a" * 19 + "c") * 3], ids=["edit", "turns", "rare"]
)
def test_stable_variants_and_an_edit_lose_nothing(acme, systems, has_sessions):
    revision = govern(acme, sharing="workspace")
    prompts = [("t", system) for system in systems]
    acme.report(*one_call_sessions(prompts, pause=100, has_sessions=has_sessions, policy_revision=revision))
    assert acme.summary()["invalidation_reasons"] == {}
    assert "unstable_instructions" not in advice_kinds(acme)


def losses_of(organisation):
    organisation.run_job()
    events = organisation.owner.all_of("events")
    return {event["id"]: (event["invalidation_reason"], event["lost_tokens"]) for event in events}


@pytest.mark.parametrize("seed", range(2))
def test_any_delivery_gives_the_same_losses(acme, seed, monkeypatch):
    # So that a short stream takes several pages.
    monkeypatch.setattr(cold_starts, "_PAGE", 40)
    rng = random.Random(seed)
    reports, clock = [], 0
    for number in range(150):
        clock += rng.choice([0, 0, 20, 200])
        prompt = segments(rng.choice("aaab"), rng.randrange(30))
        session = rng.choice([None, f"s{rng.randrange(100)}"])
        fields = {"id": f"{rng.choice('aB')}{number}", "reuse_key": short_hash(rng.choice("ab")), "segments": prompt}
        reports.append(call(clock, 0, PREFIX, session, **fields))
    # A second report of a call may give it a session, in which it is no cold start.
    reports += [report | {"session": "s1"} for report in reports[::9] if report["session"] is None]
    in_order = Organisation("other")
    in_order.report(*reports)
    expected = losses_of(in_order)
    assert 20 < sum(reason == "instructions" for reason, _ in expected.values()) < 120

    rng.shuffle(reports)
    while reports:
        acme.report(*[reports.pop() for _ in range(min(rng.choice([1, 5, 30]), len(reports)))])
        acme.run_job(batch_size=rng.choice([3, 100]), batches=rng.choice([0, 1, 3]))
    assert losses_of(acme) == expected
    assert acme.summary() == in_order.summary()


def test_an_upgrade_finds_the_losses_of_stored_events(acme, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("diagnostics.pipeline.shared_losses.cold_start_of", lambda *_: None)
        acme.report(*one_call_sessions([("t", number) for number in range(20)]))
        assert acme.summary()["invalidation_reasons"] == {}
    with acme.scope():
        assert not EventRow.objects.exclude(cold_start=None).exists()
        WorkspaceCursor.objects.update(rules_version=3)
    acme.run_job(batch_size=7)
    assert acme.summary()["invalidation_reasons"] == {"instructions": 15}
