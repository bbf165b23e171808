"""`holacache-agent settings`."""

import json
import os
import tomllib

import httpx2
import pytest

pytestmark = pytest.mark.any_database

MAIN, SUBAGENT = "CLAUDE_CODE_PROMPT_CACHE_TTL", "CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL"
DISABLED = {"DISABLE_PROMPT_CACHING": "1"}
AN_HOUR = {"mode": "automatic", "ttl_seconds": 3600}


def set_policy(acme, **entry):
    acme.owner.put("workspaces/prod/policy", {"agents": {"claude-code": entry}})


def caching_in(result):
    assert result.status == 0, result.err
    return {name: value for name, value in json.loads(result.out)["env"].items() if "CACH" in name}


def test_with_no_policy_the_settings_only_turn_telemetry_on(acme, laptop, monkeypatch):
    reporter = acme.key("reporter")
    monkeypatch.setenv("HOLACACHE_REPORTER_KEY", reporter.key)
    monkeypatch.setenv("HOLACACHE_TEAM", "Données, a=b")
    result = laptop.run("settings", "claude-code", "--user", "ann+x@example.com")
    revision = acme.agent.get("policy")["revision"]
    assert (result.status, result.err) == (0, "")
    assert json.loads(result.out)["env"] == {
        "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
        "OTEL_LOGS_EXPORTER": "otlp",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:8000",
        "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer {reporter.key}",
        "OTEL_RESOURCE_ATTRIBUTES": f"holacache.policy_revision={revision},holacache.team=Donn%C3%A9es-a-b,"
        "holacache.user=ann%2Bx%40example.com",
    }


@pytest.mark.parametrize(
    ("entry", "consent", "variables", "cause"),
    [
        ({"seats": {"main": AN_HOUR}}, {}, {MAIN: "1h"}, None),
        ({"defaults": {"mode": "automatic"}, "seats": {"subagent": AN_HOUR}}, {}, {MAIN: "5m", SUBAGENT: "1h"}, None),
        ({"seats": {"main": AN_HOUR, "subagent": {"mode": "disabled"}}}, {}, DISABLED, "Seat subagent"),
        ({"defaults": AN_HOUR}, {"max_retention_seconds": 300}, DISABLED, "the longest live consent allows 300"),
        ({"defaults": AN_HOUR}, {"model": "claude-opus-5-6"}, DISABLED, "A consent for one model does not count"),
        ({"ambient": True}, {}, DISABLED, "makes the agent ambient"),
    ],
)
def test_each_seats_decision_gives_its_variable(acme, laptop, entry, consent, variables, cause):
    acme.consent(**consent)
    set_policy(acme, **entry)
    result = laptop.run("settings", "claude-code")
    assert caching_in(result) == variables
    if cause:
        assert cause in result.err
        assert "will rise several times" in result.err
    else:
        assert result.err == ""


def test_the_provider_chooses_the_consent(acme, laptop):
    acme.consent("bedrock")
    set_policy(acme, defaults={"mode": "automatic"})
    assert caching_in(laptop.run("settings", "claude-code")) == DISABLED
    assert caching_in(laptop.run("settings", "claude-code", "--provider", "Bedrock")) == {MAIN: "5m", SUBAGENT: "5m"}
    assert "must be one that serves" in laptop.run("settings", "claude-code", "--provider", "bedrok").err


def test_everyone_can_read_the_file_and_a_link_stays_a_link(laptop, tmp_path):
    path, link = tmp_path / "tool/settings.d/holacache.json", tmp_path / "link.json"
    link.symlink_to(path)
    umask = os.umask(0o077)
    try:
        result = laptop.run("settings", "claude-code", "--write", link)
    finally:
        os.umask(umask)
    assert (result.status, result.out, link.is_symlink()) == (0, "", True)
    assert path.read_text() == laptop.run("settings", "claude-code").out
    assert [each.stat().st_mode & 0o777 for each in (path, *path.parents[:2])] == [0o644, 0o755, 0o755]
    assert "is not a file" in laptop.run("settings", "claude-code", "--write", path.parent).err


@pytest.mark.parametrize("tool", ["claude-code", "codex"])
def test_any_error_leaves_the_file_as_it_was(acme, laptop, monkeypatch, tmp_path, tool):
    path = tmp_path / "managed/settings"
    path.parent.mkdir()
    path.write_text("as it was")

    def refusal(**variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(f"HOLACACHE_{name}", value)
            result = laptop.run("settings", tool, "--write", path)
        assert (result.status, result.out, path.read_text()) == (1, "", "as it was")
        assert list(path.parent.iterdir()) == [path]
        return result.err

    assert "HOLACACHE_KEY holds a key of the role admin" in refusal(KEY=acme.key("admin").key)
    assert "HOLACACHE_REPORTER_KEY holds a key of the role owner" in refusal(REPORTER_KEY=acme.owner.key)
    assert "Check HOLACACHE_REPORTER_KEY" in refusal(REPORTER_KEY="hck_wrong")
    assert "bound to" in refusal(KEY=acme.key("agent", agent="planner").key)
    assert "HOLACACHE_URL is not set" in refusal(URL="")

    def fill_the_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    assert "No space left" in refusal()
    laptop.stand_in = httpx2.Response(200, html="Sign in to the hotel's network")
    assert "not as holacache" in refusal()
    laptop.is_online = False
    assert "Cannot reach the server" in refusal()


def test_the_reporter_key_must_be_of_the_same_tenant(laptop, stranger, monkeypatch):
    monkeypatch.setenv("HOLACACHE_REPORTER_KEY", stranger.key("reporter").key)
    assert "belongs to the tenant stranger" in laptop.run("settings", "claude-code").err


def test_codex_gets_telemetry_alone_and_its_text_stays_text(acme, laptop, monkeypatch):
    url = 'http://127.0.0.1:8000/"\\😀'
    monkeypatch.setenv("HOLACACHE_URL", url)
    laptop.stand_in = httpx2.Response(200, json={"tenant": "acme", "role": "reporter"})
    result = laptop.run("settings", "codex", "--team", "Data Platform", "--user", "ann@example.com")
    settings = tomllib.loads(result.out)
    assert list(settings) == ["otel"]
    assert settings["otel"]["tool_result"] == {"max_bytes": 0}
    assert settings["otel"]["exporter"]["otlp-http"] == {
        "endpoint": f"{url}/v1/logs",
        "protocol": "json",
        "headers": {"Authorization": f"Bearer {acme.agent.key}"},
    }
    assert "OTEL_RESOURCE_ATTRIBUTES=holacache.team=Data-Platform,holacache.user=ann@example.com" in result.err


def test_the_reporter_key_must_report_as_the_tool_in_the_same_workspace(acme, laptop, monkeypatch):
    acme.new_workspace("dev")
    for fields, cause in [({"workspace": "dev"}, "the workspace dev"), ({"agent": "mira"}, "the agent mira")]:
        monkeypatch.setenv("HOLACACHE_REPORTER_KEY", acme.key("reporter", **fields).key)
        assert cause in laptop.run("settings", "claude-code").err
