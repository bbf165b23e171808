"""Where keep-alives show, and where they must not."""

import csv
from datetime import timedelta
from decimal import Decimal

import pytest
from msgspec import convert

from diagnostics.alerts.services import check_alerts
from holacache.cli.report import report
from holacache.cli.totals import totals_by_model
from holacache_client.rules.events import Event
from tests.clock import TODAY, stopped_at
from tests.diagnostics.monitoring.test_metrics import totals
from tests.diagnostics.pipeline.test_renewals import call, renewal
from tests.organisation import SONNET, START, Organisation, at, unzipped

MODEL = "anthropic/claude-sonnet-4-6"
PAUSE = [call(0, write=100_000), renewal(270), renewal(540), call(800, write=100_000), renewal(1070)]


@pytest.fixture
def bridged(db):
    """Its consent is too short for the second renewal."""
    with stopped_at(START - timedelta(hours=1)):
        acme = Organisation("acme")
        acme.consent(max_retention_seconds=600)
    acme.report(*PAUSE)
    acme.run_job()
    return acme


def firing(acme):
    acme.run_job()
    with acme.scope():
        check_alerts(acme.id)
    return {alert["kind"]: alert for alert in acme.owner.get("alerts")["results"] if alert["state"] == "firing"}


def test_the_pages_give_their_cost_and_keep_them_apart_from_calls(bridged):
    visitor = bridged.member("admin")
    run = {"run": "r", "workspace": "prod"}
    pages = [visitor.read("", period="all"), visitor.read("spend"), visitor.read("runs/timeline", **run)]
    assert all("Savings are net of $0.09 for 3 keep-alives." in page for page in pages)
    timeline = pages[-1]
    assert timeline.count("Keep-alive") == 3
    assert all(words in timeline for words in ("2 calls of mira", "after 13.3 min", "Jump to a break: call 2 "))
    rows = visitor.get("runs/timeline", run | {"csv": "calls"}).getvalue().decode().splitlines()
    assert [row["Outcome"] for row in csv.DictReader(rows)] == [
        "miss",
        "keep_alive",
        "keep_alive",
        "miss",
        "keep_alive",
    ]

    assert "mira (keep-alives)" in visitor.read("compliance", period="all")
    evidence = unzipped(bridged.owner.download("compliance/evidence"))
    assert {name.rpartition(".")[2] for name in evidence if b"mira (keep-alives)" in evidence[name]} >= {"html"}


def test_lists_metrics_and_the_bill(bridged):
    def count(**filters):
        return len(bridged.owner.get("events", **filters)["results"])

    assert [count(), count(outcome="hit"), count(purpose="keep_alive", outcome="hit")] == [5, 0, 3]
    (run,) = bridged.owner.get("runs")["results"]
    assert run["last_time"][:19] == at(800)[:19]

    text = bridged.owner.send("GET", "metrics").text
    sums = [totals(text, name)[None] for name in ("calls", "keep_alive_calls", "keep_alive_cost_usd")]
    assert sums == [2, 3, 0.090045]

    usage = {"model": SONNET["model"], "cache_read": 300_000, "cache_write": {"300": 200_000}, "output": 3}
    days = [{"day": str(START.date()), "is_closed": True, "models": [usage]}]
    bridged.owner.put("provider-usage", {"provider": "anthropic", "days": days})
    (day,) = bridged.owner.get("reconciliation")["results"]
    assert (day["reported_tokens"], day["unreported_share"]) == (day["provider_tokens"], 0)
    assert day["cost_usd"] == "0.840045"


def test_the_commands_agree_with_the_server(bridged, monkeypatch, capsys):
    summary = bridged.summary(group_by="model")
    _, offline = totals_by_model(convert(PAUSE, list[Event]))
    assert (offline.calls, offline.cached_share) == (2, 0)
    amounts = [Decimal(summary[name]) for name in ("cost_usd", "input_cost_usd", "savings_usd")]
    assert [offline.spend, offline.cost, offline.savings] == amounts

    monkeypatch.setattr("holacache.cli.report.TenantServer", lambda tenant: None)
    monkeypatch.setattr("holacache.cli.report._fetch_summary", lambda *_: summary)
    report()
    assert "3 keep-alives for $0.09" in capsys.readouterr().out


def test_renewals_do_not_keep_an_agent_from_being_missed(acme):
    now = (TODAY - START).total_seconds()
    acme.report(*(call(now - day * 86400, read=1000) for day in range(2, 9)), renewal(now - 60))
    assert "agent_silent" in firing(acme)


def test_a_loss_that_renewals_cause_is_blamed_on_them(acme):
    now = (TODAY - START).total_seconds()
    acme.report(*(call(now - 900 + second, read=100) for second in range(10)), renewal(now - 600))
    assert "Its keep-alives cost $0.03" in firing(acme)["negative_savings"]["cause"]


def test_a_lapse_that_ends_only_the_keep_alives_fires(acme):
    acme.report(call(0, write=5000))
    acme.consent(max_retention_seconds=3600)
    acme.consent(max_retention_seconds=7200, expires_at=(TODAY + timedelta(days=3)).isoformat())
    acme.owner.put("policy", {"defaults": {"mode": "automatic", "keep_alive_seconds": 3300}})
    assert "consent_lapsing" not in firing(acme)
    acme.owner.put("policy", {"defaults": {"mode": "automatic", "keep_alive_seconds": 3301}})
    assert "keeping entries alive will stop" in firing(acme)["consent_lapsing"]["cause"]


@pytest.mark.parametrize(
    ("target", "settings", "expected"),
    [
        (MODEL, {"keep_alive_seconds": 3300}, None),
        (MODEL, {"keep_alive_seconds": 0}, None),
        (MODEL, {"keep_alive_seconds": 3301}, "one consent for 3601 seconds"),
        (MODEL, {"keep_alive_seconds": 269}, "after 270 seconds"),
        (MODEL, {"keep_alive_seconds": 1800, "ttl_seconds": 3600}, "after 3570 seconds"),
        ("deepseek/*", {"keep_alive_seconds": 600}, "cannot be renewed"),
    ],
)
def test_a_keep_alive_that_cannot_act_gets_a_warning(acme, target, settings, expected):
    acme.consent()
    acme.consent("deepseek", None)
    warnings = acme.owner.put("workspaces/prod/policy", {"models": {target: settings}})["warnings"]
    assert [expected in warning["detail"] for warning in warnings] == ([True] if expected else [])


def test_a_ttl_that_stops_an_inherited_keep_alive_is_warned_of_and_explained(acme):
    acme.consent(max_retention_seconds=7200)
    visitor = acme.member("admin")
    assert acme.owner.put("policy", {"defaults": {"mode": "automatic", "keep_alive_seconds": 1800}})["warnings"] == []
    assert "alive for 30 min after its last call" in visitor.read("policy/why", **SONNET)
    (warning,) = acme.owner.put("workspaces/prod/policy", {"models": {MODEL: {"ttl_seconds": 3600}}})["warnings"]
    assert warning["detail"].startswith(f"stops keep-alives on {MODEL}")
    assert "No entry is kept alive" in visitor.read("policy/why", **SONNET)
