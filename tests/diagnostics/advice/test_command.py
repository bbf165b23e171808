"""`holacache advise`, against a real server."""

import re

from tests.diagnostics.fleets import conversation


def send(tenant, events):
    assert tenant.agent.post("events", json={"events": events}).json()["accepted"] == len(events)
    tenant.settled_summary()


def test_it_shows_each_ttls_cost_and_then_applies_and_undoes(live_tenant):
    live_tenant.owner.post("consents", json={"provider": "anthropic", "max_retention_seconds": 3600})
    send(live_tenant, conversation(600, 2, agent="few", seat="s"))
    # Two writes of 10,000 tokens at $3.75 a million, or one at $6 and a read at $0.30.
    assert re.search(r"claude-sonnet-4-6 +2 +\$0.08 +\$0.08 +\$0.06", live_tenant.output("advise"))

    send(live_tenant, conversation(600, agent="many", seat="s"))
    before = live_tenant.owner.get("workspaces/prod/policy").json()
    advice_id = re.search(r"holacache advise apply (\S+)", live_tenant.output("advise"))[1]
    assert "Applied as revision" in live_tenant.output("advise", "apply", advice_id)
    assert "3600" in live_tenant.owner.get("workspaces/prod/policy").text
    assert "undone" in live_tenant.output("advise", "undo", advice_id)
    assert live_tenant.owner.get("workspaces/prod/policy").json() == before
