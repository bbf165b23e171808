"""The whole cost, discounts and months."""

from datetime import timedelta
from decimal import Decimal
from unittest import mock

import pytest
from django.utils import timezone

from diagnostics.storage.models.events import WorkspaceCursor
from tests.clock import stopped_at
from tests.diagnostics.dashboard.pages import table
from tests.diagnostics.fleets import conversation
from tests.organisation import M1_PRICE, SONNET, event, faults

MILLION = 1_000_000
PARTS = ("input_cost_usd", "output_cost_usd", "estimated_cost_usd", "cost_usd")


def costs(figures):
    return [figures[name] for name in PARTS]


def three_calls():
    """A hit for $0.30 and $15, a failure for $3, and a call with no cache counts for $3 and $1.50."""
    return [
        event(usage={"cache_read": MILLION, "output": MILLION}, run="r", **SONNET),
        event(usage={"uncached": MILLION}, status="failed", run="r", **SONNET),
        event(usage={"uncached": MILLION, "output": MILLION // 10}, run="r", **SONNET),
    ]


def test_every_report_has_the_cost_and_its_parts(acme):
    assert costs(acme.summary()) == [None] * 4
    acme.report(*three_calls())
    expected = ["0.3", "15", "7.5", "22.8"]
    assert costs(acme.agent.get("runs/r")) == expected
    assert costs(acme.summary()) == expected
    assert acme.summary()["savings_usd"] == "2.7"
    for path in ("runs", "timeseries"):
        assert costs(acme.owner.get(path)["results"][0]) == expected
    assert sum(Decimal(each["cost_usd"]) for each in acme.owner.all_of("events")) == Decimal("22.8")
    assert 'workspace="prod"} 22.8' in acme.owner.send("GET", "metrics").text


def test_purged_calls_of_the_first_release_get_their_estimate(acme):
    with mock.patch("diagnostics.pipeline.analyser.has_an_estimated_cost", return_value=False):
        acme.report(*three_calls())
        assert costs(acme.summary()) == ["0.3", "15", "0", "15.3"]
    with stopped_at(timezone.now() + timedelta(days=100)):
        acme.purge()
        with acme.scope():
            WorkspaceCursor.objects.update(rules_version=0)
        summary = acme.summary()
    assert (summary["calls"], costs(summary)) == (3, ["0.3", "15", "7.5", "22.8"])


def test_purged_calls_get_their_estimate_under_their_team_user_and_release(acme):
    labels = {"team": "t", "user": "ann", "release": "1"}
    with mock.patch("diagnostics.pipeline.analyser.has_an_estimated_cost", return_value=False):
        acme.report(*(call | labels for call in three_calls()))
        acme.run_job()
    with stopped_at(timezone.now() + timedelta(days=100)):
        acme.purge()
        with acme.scope():
            WorkspaceCursor.objects.update(rules_version=0)
        for dimension, name in labels.items():
            groups = acme.summary(group_by=dimension)["groups"]
            assert {group[dimension]: costs(group) for group in groups} == {name: ["0.3", "15", "7.5", "22.8"]}


def test_output_with_no_rate_is_counted_and_not_guessed(acme):
    acme.owner.post("prices", M1_PRICE | {"per_million": {"input": "2"}})
    acme.report(event(usage={"uncached": MILLION, "cache_read": 0, "output": 7}))
    summary = acme.summary()
    assert (summary["cost_usd"], summary["unpriced_output_tokens"]) == ("2", 7)


def test_a_discount_is_dated_and_spares_the_tenants_own_prices(acme):
    haiku = {"provider": "anthropic", "model": "claude-haiku-4-5"}
    acme.owner.post("prices", M1_PRICE | haiku)
    for month in ("10", "11", "12"):
        time = f"2026-{month}-01T00:00:00Z"
        acme.report(event(uncached=MILLION, time=time, **SONNET), event(uncached=MILLION, time=time, **haiku))
    acme.report(event(uncached=MILLION, time="2026-11-30T23:59:59Z", inference_geo="us", **SONNET))
    acme.run_job()
    for percent, start in (("50", "2026-11-01"), ("15", "2026-11-01"), ("0", "2026-12-01")):
        acme.owner.post("discounts", {"provider": "Anthropic", "percent": percent, "effective_from": start})
    acme.run_job()
    months = acme.owner.get("timeseries", interval="month", group_by="model")["results"]
    by_month = {month["start"][:7]: sorted(group["cost_usd"] for group in month["groups"]) for month in months}
    assert by_month == {"2026-10": ["2", "3"], "2026-11": ["2", "5.355"], "2026-12": ["2", "3"]}
    assert "$7.36 in November 2026" in acme.member("viewer").read("spend", month="2026-11")


@pytest.mark.parametrize("percent", ["101", "-1", "15%", "NaN", True])
def test_a_discount_is_a_percentage(acme, percent):
    body = {"provider": "anthropic", "percent": percent, "effective_from": "2026-01-01"}
    assert list(faults(acme.owner.send("POST", "discounts", body))) == ["percent"]


def test_advice_pools_people_and_its_measured_saving_outlives_their_events(acme):
    acme.consent()
    seat = {"agent": "a", "seat": "s"}
    calls = conversation(600, **seat)
    acme.report(*(call | {"team": "xxy"[number % 3], "user": f"u{number}"} for number, call in enumerate(calls)))
    item = acme.owner.post("advice/refresh")["results"][0]
    owner = acme.member("owner")
    to_be_had = {row["Team"]: row["Still to be had (predicted)"] for row in table(owner.get("spend?csv=teams"))}
    assert Decimal(to_be_had["x"]) == round(Decimal(item["saving_usd"]) * 2 / 3, 2)
    assert owner.get("spend").context["realised"] is None

    revision = acme.owner.post(f"advice/{item['id']}/apply")["revision"]
    now = timezone.now()
    later = enumerate(conversation(600, 5, ttl=3600, policy_revision=revision, session="later", **seat), 1)
    acme.report(*(call | {"time": (now + timedelta(seconds=600 * number)).isoformat()} for number, call in later))
    realised = []
    for days in (1, 40, 100, 101):
        with stopped_at(now + timedelta(days=days)):
            acme.owner.post("advice/refresh")
            acme.purge()
        realised.append(owner.get("spend").context["realised"])
    # Five writes at $3.75 a million, against one at $6 and four reads at $0.30.
    assert realised == [Decimal("0.1155")] * 4
