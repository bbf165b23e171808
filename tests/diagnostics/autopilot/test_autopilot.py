from datetime import timedelta

import pytest

from diagnostics.autopilot.job import autopilot_steps
from diagnostics.models import Autopilot, AutopilotStep, Delivery
from diagnostics.replay.comparison import run_to_end
from tests.diagnostics.autopilot.simulation import DAY, bill
from tests.organisation import SONNET, faults, unzipped

SWITCH = "workspaces/prod/autopilot"
POLICY = "workspaces/prod/policy"
TTL, KEEP_ALIVE = "ttl_seconds", "keep_alive_seconds"
ON = {"defaults": {"mode": "automatic"}}


def turn_on(organisation, *settings):
    organisation.owner.put(SWITCH, {"enabled": True, "settings": settings or [TTL]})


def steps(organisation):
    return organisation.owner.all_of(f"{SWITCH}/steps")


def actions(organisation):
    return [step["action"] for step in steps(organisation)]


def seat_policy(**settings):
    return {"agents": {"mira": {"seats": {"chat": settings}}}}


def entry(**settings):
    return seat_policy(models={"anthropic/claude-sonnet-4-6": settings})


def work(agent, has_long_pauses):
    """A day with enough calls to judge by."""
    agent.work_for(1, has_long_pauses, conversations=21)


def show_a_gain(agent, earlier=True, later=True):
    """A day to choose by and a held-out one, each with long pauses or without."""
    work(agent, earlier)
    agent.clock.shift(2 * DAY)
    agent.work_for(1, later)


def show_a_gain_from_keep_alives(agent):
    conversation = [60, 400, 60, 500]
    assert bill([conversation], 300, horizon=300) < bill([conversation], 3600) < bill([conversation], 300)
    agent.work([conversation] * 21)
    agent.clock.shift(2 * DAY)
    agent.work([conversation] * 8)


@pytest.fixture
def tuned(acme, agent, settings):
    """The agent, just after the autopilot has lengthened its TTL."""
    settings.SENDS_EMAIL = True
    acme.owner.post("alert-channels", {"kind": "email", "address": "ops@acme.example"})
    turn_on(acme)
    show_a_gain(agent)
    agent.daily_job()
    assert agent.settings() == (3600, 0)
    return agent


def messages(organisation):
    with organisation.scope():
        return [each.payload for each in Delivery.objects.filter(payload__type__startswith="autopilot").order_by("id")]


def test_the_switch_is_off_until_it_is_set_and_is_audited(acme):
    assert acme.owner.get(SWITCH) == {"enabled": False, "settings": []}
    for body, field in [
        ({"enabled": True}, "settings"),
        ({"enabled": True, "settings": [TTL, "mode"]}, "settings[1]"),
        ({"enabled": True, "settings": TTL}, "settings"),
        ({"settings": [TTL]}, "enabled"),
    ]:
        assert list(faults(acme.owner.send("PUT", SWITCH, body))) == [field]
    turn_on(acme, KEEP_ALIVE, TTL, TTL)
    turn_on(acme, TTL, KEEP_ALIVE)
    assert acme.owner.put(SWITCH, {"enabled": False}) == {"enabled": False, "settings": [TTL, KEEP_ALIVE]}
    assert acme.actions().count("autopilot.changed") == 2


def test_a_step_is_an_audited_revision_a_message_and_a_line_on_the_page(acme, tuned):
    (step,) = steps(acme)
    assert (step["before"][TTL], step["after"][TTL], step["seat"]) == (300, 3600, "chat")
    assert "of 105 calls came after a pause of 5m to 1h" in step["reason"]
    assert "on 40 calls in the 3 days since" in step["reason"]
    assert acme.owner.get(POLICY) == entry(ttl_seconds=3600)
    audited = acme.owner.all_of("audit")[-1]
    assert (audited["actor"], audited["after"]["revision"]) == ("job:autopilot", step["revision"])
    assert audited["after"]["reason"] == f"advice:{step['advice']}"
    (message,) = messages(acme)
    assert (message["type"], message["data"]) == ("autopilot.applied", step)
    assert step["reason"] in message["text"]
    page = acme.member("viewer").read("advice")
    assert "TTL from 5m to 1h" in page
    assert step["reason"] in page


@pytest.mark.parametrize(
    "obstacle",
    ["off", "locked", "short consent", "caching off", "only earlier", "only later", "entry", "seat"],
)
def test_it_changes_nothing(acme, agent, obstacle):
    turn_on(acme)
    show_a_gain(agent, earlier=obstacle != "only later", later=obstacle != "only earlier")
    if obstacle == "off":
        acme.owner.put(SWITCH, {"enabled": False})
    if obstacle == "locked":
        acme.owner.put("policy", ON | {"locked": [TTL]})
    if obstacle == "short consent":
        acme.owner.post(f"consents/{acme.consent_id}/revoke")
        acme.consent(max_retention_seconds=300)
    if obstacle == "caching off":
        acme.owner.put("policy", {})
    if obstacle == "entry":
        acme.owner.put(POLICY, entry(ttl_seconds=300))
    if obstacle == "seat":
        acme.owner.put(POLICY, seat_policy(ttl_seconds=300))
    before = acme.owner.get(POLICY)
    agent.daily_job()
    assert (steps(acme), acme.owner.get(POLICY)) == ([], before)
    with acme.scope():
        assert bool(Autopilot.objects.get().left_alone) == (obstacle in ("entry", "seat"))


@pytest.mark.parametrize(
    ("ttl", "given", "opts_in", "changed"),
    [
        (3600, [TTL, KEEP_ALIVE], True, {TTL, KEEP_ALIVE}),
        (3600, [TTL, KEEP_ALIVE], False, set()),
        (3600, [KEEP_ALIVE], True, set()),
        (300, [TTL, KEEP_ALIVE], False, {TTL}),
        (300, [TTL], True, {TTL}),
        (300, [KEEP_ALIVE], False, {KEEP_ALIVE}),
    ],
)
def test_keep_alives_follow_the_given_settings_and_the_opt_in(acme, agent, ttl, given, opts_in, changed):
    acme.owner.put(POLICY, {"defaults": {TTL: ttl}})
    turn_on(acme, *given)
    agent.opts_in = opts_in
    show_a_gain_from_keep_alives(agent)
    agent.daily_job()
    new_ttl, horizon = agent.settings()
    assert (new_ttl != ttl, horizon > 0) == (TTL in changed, KEEP_ALIVE in changed)


def test_a_shorter_ttl_is_undone_if_the_agent_stops_its_keep_alives(acme, agent):
    acme.owner.put(POLICY, {"defaults": {TTL: 3600}})
    turn_on(acme, TTL, KEEP_ALIVE)
    agent.opts_in = True
    show_a_gain_from_keep_alives(agent)
    agent.daily_job()
    agent.opts_in = False
    work(agent, has_long_pauses=True)
    agent.daily_job()
    assert (actions(acme), agent.settings()) == (["applied", "undone"], (3600, 0))


def test_a_quiet_seat_is_judged_on_more_days_even_after_a_refresh_by_hand(acme, agent):
    turn_on(acme)
    work(agent, has_long_pauses=True)
    agent.clock.shift(15 * DAY)
    agent.work_for(1, has_long_pauses=True)
    acme.owner.post("advice/refresh")
    agent.daily_job()
    assert "in the 27 days that it was chosen by" in steps(acme)[0]["reason"]


@pytest.mark.parametrize(
    ("days", "calls_a_day", "idle_days", "held_out_days"),
    [(13, 10, 0, 3), (14, 10, 2, 5), (10, 20, 2, 5), (8, 25, 5, 7), (12, 10, 0, None)],
)
def test_a_small_or_idle_seat_is_tuned_once_it_has_the_calls(acme, agent, days, calls_a_day, idle_days, held_out_days):
    turn_on(acme)
    agent.work_for(days, has_long_pauses=True, conversations=calls_a_day // 5)
    agent.clock.shift(idle_days * DAY)
    agent.daily_job()
    if held_out_days:
        assert f"in the {held_out_days} days since" in steps(acme)[0]["reason"]
    else:
        assert steps(acme) == []


def test_a_seat_whose_renewals_alone_show_that_it_opted_in_is_tuned(acme, agent):
    acme.owner.put(POLICY, {"defaults": {KEEP_ALIVE: 900}})
    turn_on(acme, KEEP_ALIVE)
    agent.opts_in, agent.says_so = True, False
    show_a_gain(agent, earlier=False, later=False)
    agent.daily_job()
    assert agent.settings() == (300, 0)


def test_old_gains_hide_no_loss_and_an_undone_change_waits_two_weeks(acme, tuned):
    tuned.work_for(1, has_long_pauses=True, conversations=30)
    tuned.clock.shift(3 * DAY)
    tuned.work_for(1, has_long_pauses=False, conversations=19)
    tuned.daily_job()
    assert actions(acme) == ["applied"], "95 calls are too few"
    tuned.work_for(1, has_long_pauses=False, conversations=2)
    tuned.daily_job()
    assert (actions(acme), acme.owner.get(POLICY)) == (["applied", "undone"], {})
    assert float(acme.owner.get(f"advice/{steps(acme)[0]['advice']}")["realised"]["saving_usd"]) > 0
    assert "105 calls in the last 3 days" in messages(acme)[-1]["text"]

    tuned.clock.shift(9 * DAY)
    show_a_gain(tuned)
    tuned.daily_job()
    assert tuned.settings() == (300, 0)
    tuned.clock.shift(DAY)
    tuned.daily_job()
    assert tuned.settings() == (3600, 0)


def test_a_seat_changes_once_a_week_on_all_of_its_models(acme, tuned, monkeypatch):
    monkeypatch.setitem(SONNET, "model", "claude-sonnet-4-5")
    tuned.clock.shift(2 * DAY)
    show_a_gain(tuned)
    tuned.daily_job()
    assert len(steps(acme)) == 1
    tuned.clock.shift(DAY)
    tuned.daily_job()
    assert [step["model"] for step in steps(acme)] == ["claude-sonnet-4-6", "claude-sonnet-4-5"]


def test_it_undoes_nothing_that_would_stop_the_seat_from_caching(acme, agent):
    acme.owner.put(POLICY, {"defaults": {TTL: 3600}})
    turn_on(acme)
    show_a_gain(agent, earlier=False, later=False)
    agent.daily_job()
    acme.owner.post(f"consents/{acme.consent_id}/revoke")
    acme.consent(max_retention_seconds=300)
    work(agent, has_long_pauses=True)
    agent.daily_job()
    assert (actions(acme), agent.settings()) == (["applied"], (300, 0))


@pytest.mark.parametrize("edit", ["undo", "roll back"])
def test_what_a_person_took_back_stays_so(acme, tuned, edit):
    if edit == "undo":
        acme.owner.post(f"advice/{steps(acme)[0]['advice']}/undo")
    else:
        acme.owner.put(POLICY, {})
    tuned.clock.shift(30 * DAY)
    show_a_gain(tuned)
    tuned.daily_job()
    assert (actions(acme), tuned.settings()) == (["applied"], (300, 0))
    assert "leaves alone what a person edited: mira · chat" in acme.member("viewer").read("advice")


@pytest.mark.parametrize("edit", ["apply", "add a setting"])
def test_a_loss_in_an_entry_that_a_person_edited_stays(acme, tuned, edit):
    if edit == "apply":
        advice = steps(acme)[0]["advice"]
        acme.owner.post(f"advice/{advice}/undo")
        acme.member("admin").submit(f"advice/{advice}/apply")
    else:
        acme.owner.put(POLICY, entry(ttl_seconds=3600, min_prefix_tokens=2000))
    work(tuned, has_long_pauses=False)
    tuned.daily_job()
    assert (actions(acme), tuned.settings()) == (["applied"], (3600, 0))


@pytest.mark.parametrize("meanwhile", ["another worker", "turned off", "revoked", "policy"])
def test_a_step_checks_again_after_the_replays(acme, agent, meanwhile):
    turn_on(acme)
    show_a_gain(agent)
    acme.run_job()
    with acme.scope():
        slow_worker = autopilot_steps(None)
        next(slow_worker)
        if meanwhile == "another worker":
            run_to_end(autopilot_steps(None))
        if meanwhile == "turned off":
            acme.owner.put(SWITCH, {"enabled": False})
        if meanwhile == "revoked":
            acme.owner.post(f"consents/{acme.consent_id}/revoke")
        if meanwhile == "policy":
            acme.owner.put("policy", ON | {"locked": [TTL]})
        run_to_end(slow_worker)
    expected = int(meanwhile == "another worker")
    assert len(steps(acme)) == len(acme.owner.all_of(f"{POLICY}/revisions")) == expected


@pytest.mark.database
def test_its_rows_are_exported_and_go_with_their_workspace(acme, tuned):
    files = unzipped(acme.owner.download("export"))
    assert b'"enabled":true' in files["tables/autopilot.jsonl"]
    assert b'"action":"applied"' in files["tables/autopilotstep.jsonl"]
    acme.owner.ok("DELETE", "workspaces/prod")
    with acme.scope():
        assert not Autopilot.objects.exists()
        assert not AutopilotStep.objects.exists()
    assert messages(acme) == []


def test_an_old_step_is_purged_once_its_change_is_undone(acme, tuned):
    acme.owner.put("retention", {"rollup_months": 1})
    tuned.clock.shift(timedelta(days=70))
    acme.purge()
    (step,) = steps(acme)
    acme.owner.post(f"advice/{step['advice']}/undo")
    acme.purge()
    assert steps(acme) == []
