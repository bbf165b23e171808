import itertools
from datetime import datetime, timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from diagnostics import tasks
from diagnostics.advice import services
from diagnostics.replay.models import ReplayJob
from holacache_client import Holacache
from tests.client.conversations import Conversation
from tests.client.fakes.provider import Provider
from tests.client.routes import ROUTES
from tests.clock import stopped_at
from tests.diagnostics.fleets import PREFIX, call, conversation, replayed, segments
from tests.organisation import SONNET, faults
from tests.waiting import eventually

ON = {"defaults": {"mode": "automatic"}}
FLEETS = {
    "longer_ttl": lambda: conversation(600),
    "shorter_ttl": lambda: [call(n * 60, PREFIX * (n % 2), PREFIX, f"s{n // 2}", ttl_seconds=3600) for n in range(120)],
    "turn_off": lambda: [call(n * 9000, 0, PREFIX, f"s{n}") for n in range(120)],
    "share_instructions": lambda: [call(n * 60, 0, PREFIX, f"s{n}", segments=segments()) for n in range(120)],
    "unstable_instructions": lambda: [call(n * 60, 0, PREFIX, segments=segments(system=n)) for n in range(120)],
    "unstable_tools": lambda: [call(n * 60, 0, PREFIX, segments=segments(tools=n)) for n in range(120)],
    "below_minimum": lambda: [
        call(n * 60, 0, 0, uncached=950, prefix_tokens=900, bypass_reason="size") for n in range(120)
    ],
}


@pytest.fixture
def acme(acme):
    acme.consent_id = acme.consent()["id"]
    acme.owner.put("policy", ON)
    return acme


def advice(organisation, *events, **body):
    organisation.report(*events)
    return organisation.owner.post("advice/refresh", body)["results"]


def kinds(items):
    return [item["kind"] for item in items]


@pytest.mark.parametrize("kind", FLEETS)
def test_each_problem_is_named_first(acme, kind):
    first, *others = advice(acme, *FLEETS[kind]())
    assert (first["kind"], first["agent"], first["seat"]) == (kind, "mira", "chat")
    assert first["actionable"] == (kind in ("longer_ttl", "shorter_ttl", "turn_off"))
    assert any(bar["is_the_cause"] for bar in first["evidence"]["bars"])
    assert all(item["is_alternative"] for item in others)
    assert acme.owner.get("advice")["saving_usd"] == first["saving_usd"]


@pytest.mark.parametrize(
    "events",
    [
        lambda: conversation(60),
        lambda: conversation(600, 99),
        lambda: [
            call(0, 0, PREFIX, uncached=10**6),
            *(call(n * 600, 0, PREFIX, uncached=10**6) for n in range(1, 120)),
        ],
    ],
    ids=["healthy", "too few calls", "within the error"],
)
def test_no_advice(acme, events):
    assert advice(acme, *events()) == []


def test_turning_on_needs_a_consent_and_applying_grants_none(acme):
    acme.owner.put("policy", {})
    (item,) = advice(acme, *(call(n * 60, 0, 0, uncached=PREFIX, bypass_reason="off") for n in range(120)))
    assert (item["kind"], item["change"]["mode"], item["saving_usd"]) == ("turn_on", "automatic", "3.2055")
    acme.owner.post(f"consents/{acme.consent_id}/revoke")
    assert "consent" in faults(acme.owner.send("POST", f"advice/{item['id']}/apply"), 409)
    (item,) = advice(acme)
    assert (item["kind"], item["actionable"], item["change"]["max_retention_seconds"]) == (
        "missing_consent",
        False,
        300,
    )
    assert acme.owner.send("POST", f"advice/{item['id']}/apply").status_code == 409


def test_applying_changes_one_seat_and_model_and_can_be_undone(acme):
    before = {"agents": {"mira": {"unlisted_seats": "off", "seats": {"critic": {}}}}}
    acme.owner.put("workspaces/prod/policy", before)
    uncached = [call(n * 60, 0, 0, uncached=PREFIX, bypass_reason="off") for n in range(200)]
    chat, critic = advice(acme, *uncached, *conversation(600, seat="critic"))[:2]
    subjects = list(
        itertools.product(["claude-sonnet-4-6", "claude-opus-4-6"], ["mira", "vega"], ["chat", "critic", "x"])
    )

    def decisions():
        answers = {each: acme.decide(**dict(zip(("model", "agent", "seat"), each, strict=True))) for each in subjects}
        return {each: (answer["mode"], answer["ttl_seconds"]) for each, answer in answers.items()}

    original, entries = decisions(), len(acme.actions())
    acme.owner.post(f"advice/{chat['id']}/apply")
    assert acme.actions()[entries:] == ["policy.changed"]
    assert dict(decisions().items() - original.items()) == {subjects[0]: ("automatic", 300)}
    assert acme.owner.send("POST", f"advice/{chat['id']}/apply").status_code == 409
    acme.owner.post(f"advice/{critic['id']}/apply")
    assert [item["state"] for item in advice(acme)] == ["applied"] * 2
    for item in (chat, critic):
        assert acme.owner.post(f"advice/{item['id']}/undo")["state"] == "undone"
    assert decisions() == original
    assert acme.owner.get("workspaces/prod/policy") == before


def test_advice_is_refused_once_the_policy_has_changed_and_keeps_its_id(acme):
    item = advice(acme, *conversation(600))[0]
    acme.owner.put("policy", ON | {"locked": ["sharing"]})
    assert "policy" in faults(acme.owner.send("POST", f"advice/{item['id']}/apply"), 409)
    assert advice(acme)[0]["id"] == item["id"]
    acme.owner.put("policy", ON | {"locked": ["ttl_seconds"]})
    assert kinds(advice(acme)) == ["keep_alive", "turn_off"]


def test_sharing_widens_only_by_an_explicit_step(acme):
    path = f"advice/{advice(acme, *FLEETS['share_instructions']())[0]['id']}/apply"
    assert "widen_sharing" in faults(acme.owner.send("POST", path), 409)
    acme.owner.post(path, {"widen_sharing": True})
    assert acme.decide(agent="mira", seat="chat")["share_instructions"] is True
    assert [item["state"] for item in advice(acme)] == ["applied"]


def test_a_fault_that_was_put_right_gets_no_more_advice(acme):
    broken = [call(n * 60, 0, PREFIX, segments=segments(system=n)) for n in range(700)]
    assert kinds(advice(acme, *broken)) == ["unstable_instructions"]
    assert advice(acme, *(call(n * 60, PREFIX, 0, segments=segments(system=699)) for n in range(700, 920))) == []


def test_an_entry_that_would_reach_other_seats_is_not_applied(acme):
    assert advice(acme, *conversation(600, seat=None))[0]["actionable"]
    acme.owner.put("workspaces/prod/policy", {"agents": {"mira": {"seats": {"critic": {}}}}})
    assert not advice(acme)[0]["actionable"]


def test_imported_history_needs_a_range_and_says_what_to_change_there(acme):
    events = conversation(600, policy_revision=None, agent="claude-code", seat=None)
    with stopped_at(timezone.now() + timedelta(days=40)):
        assert advice(acme, *events) == []
        item = advice(acme, **{"from": events[0]["time"]})[0]
        assert advice(acme)[0] == item
    assert (item["kind"], item["actionable"]) == ("longer_ttl", False)
    assert "set CLAUDE_CODE_PROMPT_CACHE_TTL=1h" in item["change"]["summary"]


def test_a_large_fleet_and_the_daily_refresh_go_to_the_job(acme, monkeypatch):
    acme.report(*conversation(600))
    acme.run_job()
    for _ in range(2):
        tasks.watch(acme.id)
    with acme.scope():
        assert ReplayJob.objects.filter(kind="advice").count() == 1
    tasks.study()
    assert kinds(acme.owner.get("advice")["results"])[0] == "longer_ttl"
    monkeypatch.setattr(services, "_MOST_CALLS_IN_A_REQUEST", 10)
    assert acme.owner.post("advice/refresh")["is_refreshing"]
    tasks.study()
    assert not acme.owner.get("advice")["is_refreshing"]


def test_the_pages_predict_an_edit_and_show_a_replay(acme):
    acme.report(*conversation(600))
    acme.run_job()
    admin, entries = acme.member("admin"), len(acme.actions())
    words = "It would have saved $4.08 more on 120 calls"
    assert words in admin.read("advice/what-if", ttl_seconds=3600)
    assert words in admin.submit("policy/edit?workspace=prod", ttl_seconds=3600, based_on="0", predict="1")
    assert words in admin.submit("policy/yaml?workspace=prod", text="defaults: {ttl_seconds: 1h}", based_on="0")
    assert "It changes no TTL" in admin.submit(
        "policy/yaml?workspace=prod", text="agents: {vega: {ambient: true}}", based_on="0"
    )
    assert len(acme.actions()) == entries


def test_a_real_agent_takes_up_applied_advice_and_its_cost_falls_as_predicted(live_tenant):
    key, route = live_tenant.keys["agent_key"], ROUTES["anthropic"]
    live_tenant.owner.put("policy", json=ON)
    live_tenant.owner.post("consents", json={"provider": "anthropic", "max_retention_seconds": 3600})
    clock = live_tenant.enter_context(stopped_at(timezone.now() - timedelta(days=1)))
    cache = live_tenant.enter_context(
        Holacache("mira", url=live_tenant.url, key=key, state_dir=live_tenant.folder / "a")
    )
    provider = live_tenant.enter_context(Provider())

    def work(run):
        for session, _ in itertools.product(range(10), range(10)):
            with cache.scope(session=f"{run}-{session}", run=run):
                route.send(client, Conversation())
            clock.shift(600)
        assert cache.flush(30)
        return Decimal(live_tenant.agent.get(f"runs/{run}").json()["input_cost_usd"])

    assert cache.ready(30)
    client = route.connect(cache, provider.url, seat="chat")
    before = work("before")
    assert "longer_ttl: prod mira chat" in live_tenant.output("advise")
    item = live_tenant.owner.get("advice").json()["results"][0]
    live_tenant.owner.post(f"advice/{item['id']}/apply").raise_for_status()
    eventually(lambda: cache.decide("anthropic", route.model, seat="chat").ttl_seconds == 3600)

    # A minute after the advice was applied, by the server's clock.
    applied_at = live_tenant.owner.get(f"advice/{item['id']}").json()["applied_at"]
    clock.move_to(datetime.fromisoformat(applied_at) + timedelta(minutes=1))
    after = work("after")
    assert float(before - after) == pytest.approx(float(item["saving_usd"]), rel=0.03)
    live_tenant.owner.post("advice/refresh")
    realised = live_tenant.owner.get(f"advice/{item['id']}").json()["realised"]
    assert realised["calls"] == 100
    assert [float(realised[name]) for name in ("saving_usd", "predicted_usd")] == pytest.approx(
        [float(before - after)] * 2, rel=0.03
    )
    queued = live_tenant.owner.post("replays", json={"settings": {"mode": "disabled"}}).json()
    eventually(lambda: live_tenant.owner.get(f"replays/{queued['id']}").json()["bypassed"] == {"disabled": 200})


def test_undoing_keeps_the_order_in_which_the_policy_was_written(acme):
    names = ["mira", "zebra-long-name", "ab"]
    acme.owner.put("workspaces/prod/policy", {"agents": {name: {} for name in names}})
    item = advice(acme, *conversation(600))[0]
    for step in ("apply", "undo"):
        acme.owner.post(f"advice/{item['id']}/{step}")
    assert list(acme.owner.get("workspaces/prod/policy")["agents"]) == names


@pytest.mark.any_database
@pytest.mark.parametrize(
    ("id_prefix", "offered", "unjudged"), [("resp_", [43200], 0), ("chatcmpl-", [], 120), ("unknown-", [], 0)]
)
def test_twelve_hours_are_offered_only_on_the_responses_api(acme, id_prefix, offered, unjudged):
    acme.consent("openai", None)
    events = conversation(7200, ttl=1800, provider="openai", model="gpt-5.6-sol")
    items = advice(acme, *(event | {"id": id_prefix + event["id"]} for event in events))
    assert [item["change"]["ttl_seconds"] for item in items if item["kind"] == "longer_ttl"] == offered
    assert replayed(acme, {"ttl_seconds": 43200})["unjudged_calls"] == unjudged


@pytest.mark.any_database
@pytest.mark.parametrize(
    ("model", "own_ttl", "ttl", "is_parted"),
    [({"provider": "openai", "model": "gpt-5.6-sol"}, 1800, 43200, True), ({}, 300, 3600, False)],
    ids=["OpenAI", "Anthropic"],
)
def test_only_openai_takes_a_longer_ttl_after_the_agents_own_marker(acme, model, own_ttl, ttl, is_parted):
    acme.consent("openai", None)
    revision = acme.owner.put("policy", {})["revision"]
    hashes = [*segments(), {"id": "turn.0", "hash": "ab" * 8, "tokens": PREFIX + 40}]
    fields = {"bypass_reason": "off", "requested": True, "ttl_seconds": own_ttl, "policy_revision": revision, **model}
    acme.report(*(call(n, PREFIX * n, PREFIX * (1 - n), f"s{n}", 50, segments=hashes, **fields) for n in range(2)))
    acme.run_job()
    # A call that the client cannot mark gets no tag, and goes on sharing.
    page = acme.member("admin").submit("policy/edit", based_on=revision, predict=1, mode="automatic", ttl_seconds=ttl)
    assert ("That is about" in page, "would have cost the same" in page) == (is_parted, not is_parted)


def test_a_broken_prefix_gets_no_advice_to_cache_less(acme):
    broken = [call(n * 60, 0, PREFIX, ttl_seconds=3600, segments=segments(system=n)) for n in range(120)]
    assert kinds(advice(acme, *broken)) == ["unstable_instructions"]


def test_one_edit_that_meets_many_running_sessions_is_not_unstable(acme):
    def turn(session, number):
        read = PREFIX * (number in (1, 2))
        prompt = segments(system=(number == 3))
        return call(number * 60 + session, read, PREFIX - read, f"s{session}", segments=prompt)

    events = [turn(session, number) for session in range(30) for number in range(4)]
    assert "unstable_instructions" not in kinds(advice(acme, *events))


def test_two_prompts_that_take_turns_within_a_session_are_unstable(acme):
    flipping = [call(n * 200, 0, PREFIX, segments=segments(system=n % 2)) for n in range(120)]
    assert "unstable_instructions" in kinds(advice(acme, *flipping))


@pytest.mark.parametrize(
    ("own_ttl", "pauses", "label"),
    [(100, (95, 105), "Up to 100s"), (14_400, (14_000, 15_000), "Up to 4h")],
    ids=["between two steps", "beyond the model's TTLs"],
)
def test_a_bar_ends_exactly_at_an_agents_own_ttl_that_the_catalog_lacks(acme, own_ttl, pauses, label):
    rates = {"input": "3", "cache_read": "0.3", "cache_write": {"300": "3.75", "3600": "6", str(own_ttl): "30"}}
    acme.owner.post("prices", SONNET | {"effective_from": "2020-01-01", "per_million": rates})
    revision = acme.owner.put("policy", {"defaults": {"mode": "automatic", "ttl_seconds": 300}})["revision"]
    acme.consent(max_retention_seconds=None)
    in_time, too_late = pauses
    fields = {"ttl_seconds": own_ttl, "policy_revision": revision}
    events = []
    for number in range(50):
        start = number * (in_time + too_late)
        events += [call(start, 0, PREFIX, **fields), call(start + in_time, PREFIX, 0, **fields)]
    (item,) = [item for item in advice(acme, *events) if item["kind"] in ("longer_ttl", "shorter_ttl")]
    assert {bar["label"]: bar["value"] for bar in item["evidence"]["bars"]}[label] == 50
