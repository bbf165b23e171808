"""The server's callers of the shared rules, against the published cases."""

from datetime import timedelta

import pytest

from diagnostics.alerts.services import check_alerts
from diagnostics.replay.engine import run
from diagnostics.replay.seats import seats_in
from diagnostics.storage.selection import Selection
from holacache_client.rules.losses import reason_for_segment
from holacache_client.rules.settings import replayed_settings
from tenants.models import Workspace
from tests.cases import every_case, policy_of, segments_of, short_hash
from tests.clock import TODAY, stopped_at
from tests.diagnostics.fleets import call, replayed
from tests.organisation import event

pytestmark = pytest.mark.any_database

IN_THREE_DAYS = TODAY + timedelta(days=3)


def report_calls(acme, case):
    for made in case["calls"]:
        fields = {name: made[name] for name in ("provider", "model", "session", "usage")}
        segments = segments_of(made["prompt"])
        acme.report(event(made["seconds"], **fields, segments=segments, reuse_key=short_hash(made["model"])))


@every_case("losses")
def test_the_job_gives_the_reason(acme, case):
    report_calls(acme, case)
    acme.run_job()
    last = acme.owner.get("events")["results"][0]
    assert (last["invalidation_reason"], last["lost_tokens"]) == (
        case["expect"]["reason"],
        case["expect"]["lost_tokens"],
    )


@every_case("losses", where=lambda case: len({made["model"] for made in case["calls"]}) == 1)
def test_the_replay_blames_the_same_segment(acme, case):
    report_calls(acme, case)
    acme.run_job()
    observations = []
    with acme.scope():
        workspace = Workspace.objects.get()
        (seat,) = seats_in(workspace, {})
        seat.watch = lambda _, observation: observations.append(observation)
        list(run(Selection([workspace]), [seat]))
    segment = case["expect"]["changed_segment"]
    assert observations[-1].changed_segment == segment
    assert observations[-1].changed == (segment and reason_for_segment(segment))


def grant_all(acme, case):
    for terms in case["consents"]:
        acme.consent(**terms)


def can_be_replayed(case):
    is_known = "capability" not in case["closed"]
    return is_known and not case["ambient"] and case["settings"].keys() <= replayed_settings().keys()


@every_case("gates", where=can_be_replayed)
def test_a_replay_stops_a_call_at_the_first_closed_gate(acme, case):
    grant_all(acme, case)
    acme.report(call(0, 0, case["prefix_tokens"], model=case["model"]))
    assert list(replayed(acme, case["settings"])["bypassed"]) == case["closed"][:1]


@every_case("gates", where=lambda case: case["settings"]["mode"] == "automatic")
def test_saving_a_policy_warns_of_the_gates_that_nobody_would_choose(acme, case):
    grant_all(acme, case)
    warnings = acme.owner.put("workspaces/prod/policy", policy_of(case))["warnings"]
    assert bool(warnings) == bool({"capability", "retention", "ttl"} & set(case["closed"]))


@pytest.mark.parametrize("path", ["policy", "workspaces/prod/policy"])
@pytest.mark.parametrize("target", ["anthropic/*", "anthropic/claude-sonnet-4-5"])
def test_a_long_consent_for_one_model_does_not_hide_the_warning_for_another(acme, path, target):
    acme.consent(max_retention_seconds=300)
    acme.consent(model="claude-haiku-4-5")
    (warning,) = acme.owner.put(path, {"models": {target: {"ttl_seconds": 3600}}})["warnings"]
    assert "needs a longer retention" in warning["detail"]


def test_a_long_consent_in_one_workspace_does_not_hide_the_warning_for_another(acme):
    acme.new_workspace("dev")
    acme.consent(max_retention_seconds=300)
    acme.consent(workspace="dev")
    document = {"models": {"anthropic/*": {"ttl_seconds": 3600}}}
    assert len(acme.owner.put("policy", document)["warnings"]) == 1
    acme.consent(workspace="prod")
    assert acme.owner.put("policy", document)["warnings"] == []


def grant_case(acme, case):
    """The case's consent, for a call in three days."""
    acme.new_workspace("dev")
    terms = dict(case["consent"])
    if (seconds := terms.pop("expires_after_seconds")) is not None:
        terms["expires_at"] = (IN_THREE_DAYS + timedelta(seconds=seconds)).isoformat()
    acme.consent(**terms)


@every_case("consents")
def test_compliance_classifies_a_call_as_the_case_says(acme, case):
    grant_case(acme, case)
    fields = {name: case["call"][name] for name in ("provider", "model", "ttl_seconds")}
    with stopped_at(IN_THREE_DAYS):
        acme.report(event(write=5000, time=IN_THREE_DAYS.isoformat(), requested=True, **fields))
        acme.run_job()
    report = acme.owner.get("compliance")
    assert (report["covered"]["calls"], report["violations"]["calls"]) == (case["covers"], not case["covers"])


def lapse_fires(acme, consent):
    with acme.scope():
        check_alerts(acme.id)
    firing = [alert for alert in acme.owner.get("alerts")["results"] if alert["state"] == "firing"]
    return any(alert["labels"].get("consent") == consent["id"] for alert in firing)


@every_case("consents")
def test_a_lapse_fires_unless_another_consent_covers_its_calls(acme, case):
    grant_case(acme, case)
    terms = {name: case["call"][name] for name in ("workspace", "provider", "model")}
    retention = case["call"]["ttl_seconds"]
    lapsing = acme.consent(**terms, max_retention_seconds=retention, expires_at=IN_THREE_DAYS.isoformat())
    assert lapse_fires(acme, lapsing) != case["covers"]


@pytest.mark.parametrize(
    ("others", "fires"),
    [
        ([{"workspace": "prod"}], True),
        ([{"workspace": "prod"}, {"workspace": "dev"}], False),
        ([{"model": "claude-haiku-4-5"}], True),
        ([{"max_retention_seconds": 300}], True),
        # Anthropic keeps nothing for longer, so no call needed the rest of the day.
        ([{"max_retention_seconds": 3600}], False),
    ],
)
def test_several_narrower_consents_can_replace_a_wide_one(acme, others, fires):
    acme.new_workspace("dev")
    lapsing = acme.consent(max_retention_seconds=86400, expires_at=IN_THREE_DAYS.isoformat())
    for terms in others:
        acme.consent(**terms)
    assert lapse_fires(acme, lapsing) == fires
