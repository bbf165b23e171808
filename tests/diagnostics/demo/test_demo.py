from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from diagnostics.demo.story import create_demo
from tests.diagnostics.advice.links import check_figures
from tests.diagnostics.dashboard.pages import SHOWN
from tests.organisation import Organisation


@pytest.mark.slow
def test_the_demo_has_a_history_and_its_planted_problems(db):
    assert create_demo()
    demo = Organisation("demo")
    summary = demo.owner.get("summary", group_by="agent")
    agents = {group["agent"]: group for group in summary["groups"]}
    assert (summary["pending"], all(summary["outcomes"].values())) == (0, True)
    for agent, reason in (("scheduler", "instructions"), ("analyst", "expired")):
        costs = agents[agent]["invalidation_cost_usd"]
        assert max(costs, key=lambda name: Decimal(costs[name])) == reason
    assert agents["sentinel"]["bypass_reasons"]["ambient"]
    assert agents["translator"]["bypass_reasons"]["retention"]
    advice = [item for item in demo.owner.get("advice")["results"] if not item["is_alternative"]]
    assert {item["agent"]: item["kind"] for item in advice} == {
        "analyst": "longer_ttl",
        "faq": "unstable_instructions",
        "scheduler": "unstable_instructions",
        "translator": "missing_consent",
        "tutor": "keep_alive",
        "watcher": "turn_off",
    }
    check_figures(demo)
    alerts = demo.owner.all_of("alerts")
    assert {"agent_silent", "unpriced"} <= {alert["kind"] for alert in alerts}
    assert {alert["labels"].get("agent") for alert in alerts} <= {None, "indexer", *(item["agent"] for item in advice)}
    (drop,) = [alert for alert in alerts if (alert["kind"], alert["labels"].get("agent")) == ("share_drop", "faq")]
    assert drop["summary"].endswith("It began with release faq-2.0.")
    oldest = min(entry["time"] for entry in demo.owner.all_of("audit"))
    assert datetime.fromisoformat(oldest) < datetime.now(UTC) - timedelta(days=29)

    assert create_demo()
    assert demo.summary()["calls"] == summary["calls"]
    owner = demo.member("owner")
    for page in (page for page in SHOWN if not page.query and "{id}" not in page.route):
        assert "Simulated data" in owner.read(page.route)


def test_the_demo_never_joins_real_data(db):
    real = Organisation("demo")
    assert not create_demo()
    assert real.summary()["calls"] == 0
