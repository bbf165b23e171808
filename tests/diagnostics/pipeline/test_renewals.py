"""Keep-alives cost money and restart a TTL, and are otherwise not calls."""

import random
from datetime import timedelta
from decimal import Decimal

import pytest

from diagnostics.pipeline.recount import corrections
from diagnostics.storage.models.rollups import WEEK
from tenants.models import Workspace
from tests.cases import every_case, segments_of
from tests.clock import TODAY, stopped_at
from tests.organisation import SONNET, START, Organisation, at, event

pytestmark = pytest.mark.any_database

LABELS = SONNET | {"agent": "mira", "session": "s", "run": "r", "team": "core", "release": "1.0"}
MONEY = ("input_cost_usd", "cost_usd", "savings_usd", "keep_alive")


def call(seconds, read=0, write=0, **fields):
    return event(seconds, read, write, **LABELS | {"requested": True, "ttl_seconds": 300} | fields)


def renewal(seconds, **fields):
    """It gives no more than it must. At list prices it costs $0.03 to read, and $0.000015 for its output."""
    usage = {"uncached": 0, "cache_read": 100_000, "cache_write": 0, "output": 1}
    return event(seconds, **LABELS | {"purpose": "keep_alive", "usage": usage} | fields)


def deliver(acme, *events):
    for one in events:
        acme.report(one)
        acme.run_job()


@pytest.mark.parametrize("is_late", [False, True])
@every_case("losses", section="renewal_cases")
def test_the_job_gives_the_reason(acme, case, is_late):
    calls, renewals = [], []
    for made in case["calls"]:
        shared = {name: made[name] for name in ("provider", "model", "session")}
        calls.append(event(made["seconds"], **shared, usage=made["usage"], segments=segments_of(made["prompt"])))
        renewals += [event(**shared, **sent, purpose="keep_alive") for sent in made.get("renewals", [])]
    if is_late:
        deliver(acme, *calls, *renewals)
    else:
        acme.report(*calls, *renewals)
        acme.run_job()
    last, *others = acme.owner.get("events")["results"]
    assert (last["invalidation_reason"], last["lost_tokens"]) == (
        case["expect"]["reason"],
        case["expect"]["lost_tokens"],
    )
    assert {(other["invalidation_reason"], other["lost_tokens"]) for other in others} == {(None, None)}


def test_renewals_change_nothing_but_the_money_in_any_report(acme, monkeypatch):
    monkeypatch.setattr("diagnostics.pipeline.long_runs.LONG_RUN_CALLS", 3)

    def reports():
        return [
            acme.summary(),
            acme.summary(**{"from": at(-1), "to": at(900)}),
            acme.summary(group_by="team,agent")["groups"][0],
            acme.summary(release="1.0"),
            acme.owner.get("runs")["results"][0],
        ]

    acme.report(call(0, write=100_000), call(800, read=100_000))
    without = reports()
    acme.report(renewal(270), renewal(540, invalidation_reason="tools"), renewal(600, status="failed", usage=None))
    cost = Decimal("0.06003")
    for before, after in zip(without, reports(), strict=True):
        assert before["keep_alive"] == {"calls": 0, "cost_usd": "0"}
        assert after["keep_alive"] == {"calls": 3, "cost_usd": str(cost)}
        assert [Decimal(after[name]) - Decimal(before[name]) for name in MONEY[:3]] == [cost, cost, -cost]
        assert after | dict.fromkeys(MONEY) == before | dict.fromkeys(MONEY)
    with acme.scope():
        assert list(corrections(Workspace.objects.get())) == []
    kept = acme.summary()
    with stopped_at(TODAY + timedelta(days=100)):
        acme.purge()
    assert (acme.owner.get("events")["results"], acme.summary()) == ([], kept)


def test_a_renewal_with_no_price_is_not_called_free_and_a_failed_one_is_an_estimate(acme):
    acme.report(call(0, write=100_000), renewal(270, provider="acme"), renewal(271, status="failed"))
    summary = acme.summary()
    assert summary["keep_alive"] == {"calls": 2, "cost_usd": None, "unpriced_calls": 1}
    assert (summary["calls"], summary["unpriced_calls"], summary["outcomes"]["failed"]) == (1, 0, 0)
    assert (summary["input_cost_usd"], summary["estimated_cost_usd"]) == ("0.375", "0.030015")


@pytest.fixture
def consenting(db):
    """Its one consent covers the 5-minute TTL, and renewals for 10 minutes."""
    with stopped_at(START - timedelta(hours=1)):
        acme = Organisation("acme")
        acme.consent(max_retention_seconds=900)
    return acme


def findings(acme):
    acme.run_job()
    report = acme.owner.get("compliance")
    assert report["pending"] == 0
    assert all(finding["keep_alive"] for finding in report["findings"])
    return sorted((finding["class"], finding["retention_seconds"], finding["calls"]) for finding in report["findings"])


@pytest.mark.parametrize("seed", range(3))
def test_one_consent_must_cover_the_time_since_the_last_real_call_in_any_order(consenting, seed):
    with stopped_at(START - timedelta(hours=1)):
        consenting.consent(max_retention_seconds=600)
    events = [call(0, write=100_000), *map(renewal, (270, 600.5, 601, 810)), call(1000, read=100_000), renewal(1270)]
    events += [renewal(-5), renewal(5, session=None), renewal(6, session="other")]
    random.Random(seed).shuffle(events)
    deliver(consenting, *events)
    assert findings(consenting) == [("unverifiable", None, 3), ("violations", 1110, 2)]


def test_a_renewal_that_states_no_ttl_has_that_of_its_entry(consenting):
    deliver(consenting, renewal(10), call(0, write=100_000, ttl_seconds=3600))
    listed = consenting.owner.get("compliance")["findings"]
    assert [(finding["keep_alive"], finding["retention_seconds"]) for finding in listed] == [
        (True, 3610),
        (False, 3600),
    ]


def test_with_no_consent_a_renewal_of_an_unknown_call_is_a_violation(consenting):
    deliver(consenting, renewal(10, provider="bedrock"))
    assert [kind for kind, _, _ in findings(consenting)] == ["violations"]


def test_a_second_report_that_moves_the_real_call_moves_its_renewals(consenting):
    first = call(400, write=100_000)
    deliver(consenting, first, renewal(670))
    assert findings(consenting) == []
    deliver(consenting, first | {"time": at(0)})
    assert findings(consenting) == [("violations", 970, 1)]


def test_a_purge_of_the_real_call_flips_no_verdict(consenting):
    deliver(consenting, call(1000, write=100_000))
    with stopped_at(TODAY + timedelta(days=99)):
        covered, violating = renewal(1270), renewal(1810)
        deliver(consenting, call(0, write=100_000), covered, violating)
    with stopped_at(TODAY + timedelta(days=100)):
        consenting.purge()
        assert len(consenting.owner.get("events")["results"]) == 3
        # The call at 0 now seems to be the last before all three.
        deliver(consenting, covered | {"latency_ms": 5}, violating | {"latency_ms": 5}, renewal(1540))
    assert findings(consenting) == [("unverifiable", None, 1), ("violations", 1110, 1)]


def test_a_series_outlives_its_last_call_while_a_later_week_has_its_renewal(acme):
    end_of_week = (WEEK - START.timestamp() % WEEK) - WEEK * 200
    with stopped_at(TODAY - timedelta(days=200)):
        deliver(acme, call(end_of_week - 10, write=100_000))
    deliver(acme, renewal(end_of_week + 260))
    acme.purge()
    (group,) = acme.summary(group_by="agent")["groups"]
    assert (group["agent"], group["calls"], group["keep_alive"]["calls"]) == ("mira", 0, 1)
