"""The real tools follow the settings that `holacache-agent settings` writes."""

import subprocess
import sys
import time
from decimal import Decimal
from pathlib import Path

from tests.coding_agents.tools import ClaudeCode, Codex
from tests.diagnostics.advice.test_claude_code import slow_conversation
from tests.otlp import export

COMMAND = Path(sys.executable).with_name("holacache-agent")
TEAM, USER = "Données-Platform", "ann+work@example.com"
# Dollars for a million tokens of Claude Code's default model.
INPUT, READ, WRITE_FOR_AN_HOUR = Decimal(4), Decimal("0.2"), Decimal(8)


def write_settings(tenant, tool_name, path):
    """Returns the command's warnings."""
    command = [COMMAND, "settings", tool_name, "--team", "Données Platform", "--user", USER, "--write", path]
    result = subprocess.run(command, env=tenant.env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stderr


def post(tenant, path, **body):
    return tenant.owner.post(path, json=body).raise_for_status().json()


def use_a_reporter_key(tenant):
    created = post(tenant, "keys", name="laptops", role="reporter", workspace="prod")
    tenant.env["HOLACACHE_REPORTER_KEY"] = created["key"]


def summary_of_the_team(tenant):
    tenant.settled_summary()
    return tenant.owner.get("summary", params={"team": TEAM, "user": USER}).raise_for_status().json()


def report_a_day_of_long_pauses(tenant):
    calls = slow_conversation()
    for age, call in enumerate(reversed(calls), start=1):
        call["timeUnixNano"] = str(time.time_ns() - age * 600 * 10**9)
    resource = {"holacache.policy_revision": str(tenant.agent.get("policy").json()["revision"])}
    tenant.agent.post(f"{tenant.url}/v1/logs", json=export("logs", calls, resource)).raise_for_status()
    tenant.settled_summary()


def test_advice_reaches_claude_code_and_a_revocation_stops_its_caching(dead_end, provider, live_tenant, tmp_path):
    tool = ClaudeCode(tmp_path, dead_end, provider)
    settings = tmp_path / "managed-settings.json"

    def ttls_on_the_wire(*options):
        provider.prompts.clear()
        tool.ask("--settings", settings, *options)
        assert provider.prompts
        return {block.ttl for prompt in provider.prompts for block in prompt if block.ttl}

    # The tool's own choice, which the policy is to change.
    settings.write_text("{}")
    assert ttls_on_the_wire() == {300}
    provider.counts.clear()
    provider.cache.entries.clear()

    use_a_reporter_key(live_tenant)
    consent = post(live_tenant, "consents", provider="anthropic", max_retention_seconds=3600)
    report_a_day_of_long_pauses(live_tenant)
    (advice,) = post(live_tenant, "advice/refresh")["results"]
    assert (advice["kind"], advice["seat"]) == ("longer_ttl", "main")
    post(live_tenant, f"advice/{advice['id']}/apply")

    assert write_settings(live_tenant, "claude-code", settings) == ""
    assert ttls_on_the_wire() == ttls_on_the_wire("--continue") == {3600}
    summary, tokens = summary_of_the_team(live_tenant), provider.totals()
    assert (summary["calls"], summary["tokens"]) == (len(provider.counts), tokens)
    assert min(tokens["cache_write"], tokens["cache_read"]) > 0
    cost = tokens["uncached"] * INPUT + tokens["cache_read"] * READ + tokens["cache_write"] * WRITE_FOR_AN_HOUR
    assert Decimal(summary["input_cost_usd"]) == cost / 10**6
    events = live_tenant.owner.get("events", params={"team": TEAM}).json()["results"]
    assert {event["policy_revision"] for event in events} == {live_tenant.agent.get("policy").json()["revision"]}

    post(live_tenant, f"consents/{consent['id']}/revoke")
    assert "will rise several times" in write_settings(live_tenant, "claude-code", settings)
    assert ttls_on_the_wire() == set()
    assert summary_of_the_team(live_tenant)["tokens"] == provider.totals()


def test_codex_reports_by_team_with_its_settings(dead_end, provider, live_tenant, tmp_path):
    tool = Codex(tmp_path, dead_end, provider)
    settings = tmp_path / "config.toml"
    use_a_reporter_key(live_tenant)
    warning = write_settings(live_tenant, "codex", settings)
    tool.configure(settings.read_text())
    tool.config.with_name(".env").write_text(warning.split()[-1])
    tool.converse()
    summary = summary_of_the_team(live_tenant)
    assert (summary["calls"], summary["tokens"]) == (3, provider.totals())
