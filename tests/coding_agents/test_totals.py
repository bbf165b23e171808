"""The real tools' logs and telemetry each give the totals that the provider counted."""

import pytest

from tests.coding_agents.tools import ClaudeCode, Codex


@pytest.mark.parametrize(("tool_class", "name"), [(ClaudeCode, "claude-code"), (Codex, "codex")])
def test_logs_and_telemetry_each_give_the_providers_totals(dead_end, provider, live_tenant, tmp_path, tool_class, name):
    def counted():
        summary = live_tenant.settled_summary()
        return summary["calls"], {kind: summary["tokens"][kind] for kind in provider.totals()}

    tool = tool_class(tmp_path, dead_end, provider)
    tool.report_to(live_tenant.url, live_tenant.keys["agent_key"])
    tool.converse()
    expected = (len(provider.counts), provider.totals())
    assert expected[0] >= 3
    assert expected[1]["cache_read"] > 0
    assert counted() == expected, "from telemetry alone"
    cost = live_tenant.settled_summary()["input_cost_usd"]
    assert float(cost) > 0

    live_tenant.output("import", name, tool.logs)
    assert counted() == expected, "from both"

    live_tenant.init(f"{live_tenant.tenant}-logs")
    assert "Skipped" not in live_tenant.output("import", name, tool.logs)
    assert counted() == expected, "from the logs alone"
    assert live_tenant.settled_summary()["input_cost_usd"] == cost
