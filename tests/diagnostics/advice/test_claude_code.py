"""Advice for Claude Code, which follows a policy only through its managed settings."""

import itertools
from decimal import Decimal

import pytest
from django.utils import timezone

from diagnostics.replay.prediction import predict
from holacache_client import parse_bundle
from holacache_client.rules.claude_code import seat_decisions
from tests.diagnostics.advice.links import check_figures
from tests.diagnostics.dashboard.pages import table
from tests.organisation import SONNET, event, faults
from tests.otlp import JSON, NANOS, Exporter, log

PREFIX = 50_000
OPUS, HAIKU = "claude-opus-5-6", "claude-haiku-4-5"
_ids = itertools.count()


def request(seconds, read, write, ttl="5m", model=OPUS, source="repl_main_thread", session="s-1"):
    values = {
        "event.name": "api_request",
        "model": model,
        "request_id": f"req_{next(_ids):024}",
        "session.id": session,
        "query_source": source,
        "input_tokens": 10,
        "output_tokens": 10,
        "cache_read_tokens": read,
        "cache_creation_tokens": write,
        f"cache_creation_{ttl}_tokens": write,
    }
    return log(values, timeUnixNano=str(NANOS + seconds * 10**9))


def slow_conversation(calls=120, **fields):
    """Each call comes after the 5 minutes."""
    return [request(number * 600, 0, PREFIX, **fields) for number in range(calls)]


def send(organisation, requests, **resource):
    resource = {f"holacache.{name}": str(value) for name, value in resource.items()}
    Exporter(organisation.agent.key, JSON).send("logs", *requests, resource=resource)


def revision_of(organisation):
    return organisation.agent.get("policy")["revision"]


def asked_ttls(organisation):
    bundle = parse_bundle(organisation.agent.download("policy"))
    decisions = seat_decisions(bundle, "anthropic", timezone.now())
    return {seat: decision.ttl_seconds for seat, decision in decisions.items() if decision.emit_markers}


def refreshed(organisation):
    return organisation.owner.post("advice/refresh")["results"]


@pytest.mark.parametrize(("source", "seat"), [("repl_main_thread", "main"), ("agent:explore", "subagent")])
def test_advice_for_a_managed_seat_is_applied_measured_and_undone(acme, source, seat):
    acme.consent()
    send(acme, slow_conversation(source=source), policy_revision=revision_of(acme))
    (item,) = check_figures(acme)
    assert (item["kind"], item["agent"], item["seat"], item["actionable"]) == ("longer_ttl", "claude-code", seat, True)

    acme.owner.post(f"advice/{item['id']}/apply")
    assert asked_ttls(acme) == {seat: 3600}

    start = int(timezone.now().timestamp()) - NANOS // 10**9 + 60
    updated = [request(start, 0, PREFIX, "1h", source=source, session="new")]
    updated += [request(start + 600 * n, PREFIX, 0, "1h", source=source, session="new") for n in range(1, 11)]
    send(acme, updated, policy_revision=revision_of(acme))
    # A machine that still has the old settings says nothing of the change.
    send(acme, [request(start, 0, PREFIX, source=source, session="old")], policy_revision=revision_of(acme) - 1)
    (applied,) = [item for item in refreshed(acme) if item["state"] == "applied"]
    # Eleven writes at $5 a million, against one at $8 and ten reads at $0.20.
    assert (applied["realised"]["calls"], Decimal(applied["realised"]["saving_usd"])) == (11, Decimal("2.25"))

    acme.owner.post(f"advice/{item['id']}/undo")
    assert asked_ttls(acme) == {}


def test_one_machine_without_the_settings_does_not_end_the_policys_reach(acme):
    acme.consent()
    send(acme, slow_conversation(), policy_revision=revision_of(acme))
    send(acme, [request(120 * 600, 0, PREFIX, session="unmanaged")])
    assert refreshed(acme)[0]["actionable"]


def test_a_seats_models_share_one_ttl_and_so_one_figure(acme):
    acme.consent()
    unread = [request(n * 9000, 0, PREFIX, model=HAIKU, session=f"h-{n}") for n in range(60)]
    send(acme, slow_conversation(70) + unread, policy_revision=revision_of(acme))
    (item,) = check_figures(acme)
    opus_saves = 70 * 5 - 8 - 69 * Decimal("0.2")
    haiku_loses = 60 * (2 - Decimal("1.25"))
    assert Decimal(item["saving_usd"]) == (opus_saves - haiku_loses) * PREFIX / 10**6
    assert (item["model"], item["evidence"]["calls"]) == (OPUS, 130)


@pytest.mark.parametrize("is_managed", [False, True])
def test_missing_consent_does_not_hide_the_ttl(acme, is_managed):
    send(acme, slow_conversation(), **({"policy_revision": revision_of(acme)} if is_managed else {}))
    longer, consent = check_figures(acme)
    assert (longer["kind"], longer["actionable"], consent["kind"]) == ("longer_ttl", False, "missing_consent")
    assert "First get a consent that lets anthropic keep prompts for 1h." in longer["change"]["summary"]
    assert longer["saving_usd"] == consent["saving_usd"]

    acme.consent()
    (item,) = refreshed(acme)
    assert (item["saving_usd"], item["actionable"]) == (longer["saving_usd"], is_managed)


def test_a_shorter_ttl_with_no_consent_is_not_applied_since_that_would_stop_all_caching(acme):
    unread = [request(n * 60, PREFIX * (n % 2), PREFIX, "1h", session=f"s-{n // 2}") for n in range(120)]
    send(acme, unread, policy_revision=revision_of(acme))
    (item,) = check_figures(acme)
    assert (item["kind"], item["actionable"]) == ("shorter_ttl", False)
    assert "CLAUDE_CODE_PROMPT_CACHE_TTL=5m" in item["change"]["summary"]


@pytest.mark.parametrize(
    ("source", "setting"),
    [("sdk", "CLAUDE_CODE_PROMPT_CACHE_TTL=1h"), ("compact", "CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL=1h")],
)
def test_where_nothing_is_governed_advice_names_the_real_setting(acme, source, setting):
    acme.consent()
    send(acme, slow_conversation(source=source))
    (item,) = refreshed(acme)
    assert setting in item["change"]["summary"]
    assert setting in faults(acme.owner.send("POST", f"advice/{item['id']}/apply"), 409)["id"]


def test_a_consent_for_one_model_covers_no_variable(acme):
    acme.consent(model=OPUS)
    send(acme, slow_conversation(), policy_revision=revision_of(acme))
    assert not any(item["actionable"] for item in refreshed(acme))


def test_a_seat_that_the_sender_named_keeps_its_name_and_has_no_variable(acme):
    acme.consent()
    send(acme, slow_conversation(), policy_revision=revision_of(acme), seat="review-bot")
    (item,) = refreshed(acme)
    assert (item["seat"], item["actionable"]) == ("review-bot", False)


def test_the_editor_predicts_that_a_policy_with_no_consent_ends_its_caching(acme):
    quick = [request(n * 60, PREFIX if n else 0, 0 if n else PREFIX) for n in range(20)]
    send(acme, quick, policy_revision=revision_of(acme))
    acme.run_job()
    with acme.scope():
        edit = predict(None, {"defaults": {"mode": "automatic"}}).edit
    assert edit.actual.tokens.cache_read == 19 * PREFIX
    assert (edit.replayed.tokens.cache_read, edit.bypassed) == (0, {"retention": 20})


@pytest.mark.parametrize(("is_managed", "state"), [(True, "Stale"), (False, "Current")])
@pytest.mark.parametrize("other_is_last", [False, True])
def test_fleets_agent_does_not_follow_the_machine_that_called_last(acme, is_managed, state, other_is_last):
    others = {"policy_revision": revision_of(acme)} if is_managed else {}
    acme.consent()
    now = int(timezone.now().timestamp()) - NANOS // 10**9
    send(acme, [request(now - 60, 0, PREFIX)], user="ann", policy_revision=revision_of(acme))
    send(acme, [request(now - (30 if other_is_last else 90), 0, PREFIX)], user="bob", **others)
    acme.run_job()
    (row,) = table(acme.member("viewer").get("fleet", {"csv": "agents"}))
    assert (row["State"], int(row["Revision"])) == (state, others.get("policy_revision", revision_of(acme)))


def test_fleet_shows_who_is_behind(acme):
    acme.consent()
    old = revision_of(acme)
    acme.owner.put("policy", {"agents": {"claude-code": {"seats": {"subagent": {"mode": "automatic"}}}}})
    new = revision_of(acme)
    acme.owner.put("workspaces/prod/policy", {"agents": {"other": {"defaults": {"mode": "automatic"}}}})
    send(acme, [request(60, 0, PREFIX)], user="ann", team="web", policy_revision=new)
    # A late event does not take her back.
    acme.run_job()
    send(acme, [request(0, 0, PREFIX)], user="ann", team="web", policy_revision=old)
    send(acme, [request(0, 0, PREFIX)], user="bob", team="data", policy_revision=old)
    send(acme, [request(0, 0, PREFIX)], user="cy")
    acme.run_job()
    # Nor does a later call from a log, which has no revision.
    acme.report(event(600, agent="claude-code", seat="main", source="import", user="bob", **SONNET))
    acme.run_job()

    def states():
        rows = table(viewer.get("fleet", {"csv": "people"}))
        return [(row["User"], row["Team"], row["Settings"]) for row in rows]

    viewer = acme.member("viewer")
    assert states() == [("bob", "data", "Behind"), ("cy", "", "Not managed"), ("ann", "web", "Current")]
    assert "1 of 3 people who run Claude Code is behind." in viewer.read("fleet")
    acme.owner.ok("DELETE", "users/bob")
    assert [user for user, _, _ in states()] == ["cy", "ann"]
