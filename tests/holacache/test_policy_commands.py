import itertools
import json
from datetime import UTC, datetime

import jsonschema
import pytest
import yaml
from msgspec.structs import replace
from typer.testing import CliRunner

from holacache.cli.commands import app
from holacache_client import load_cache_config, resolve
from holacache_client.calls import deciding
from tests.client.conversations import CLAUDE, GPT
from tests.client.fakes.control import bundle_with

POLICY = "defaults: {mode: automatic}\nmodels:\n  anthropic/*: {ttl_seconds: 1h}\n  openai/*: {mode: off}\n"
CONFIG = """
model: !env MODEL
cache:
  ambient: %s
  paid_write_providers: [google]
  seats: {converse: {policy: designed, ttl: 1h}, critic: within_run, judge: off}
"""


def run(*arguments):
    return CliRunner().invoke(app, ["policy", *map(str, arguments)])


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b"defaults:\n  mode: on\n", "2: defaults.mode must be one of"),
        (b"defaults: {}\n\ndefaults: {}\n", "3: defaults is given twice"),
        (b"defaults:\n\tmode: off\n", "2: This is not valid YAML"),
        (b"\n# caf\xe9\n", "2: This is not UTF-8"),
        (b"# write {} for none\n", "1: The file holds no policy"),
    ],
)
def test_check_names_file_line_and_cause(tmp_path, content, error):
    (tmp_path / "good.yaml").write_text("\ufeff" + POLICY.replace("\n", "\r\n"))
    (tmp_path / "bad.yaml").write_bytes(content)
    assert run("check", tmp_path / "good.yaml").exit_code == 0
    result = run("check", tmp_path / "good.yaml", tmp_path / "bad.yaml")
    assert result.exit_code == 1
    assert result.stderr.startswith(f"{tmp_path}/bad.yaml:{error}")
    assert json.loads(run("check", tmp_path / "bad.yaml", "--json").stdout)["errors"][0]["line"] == int(error[0])


def test_the_schema_takes_what_people_type():
    validator = jsonschema.Draft7Validator(json.loads(run("schema").stdout))
    validator.validate(yaml.safe_load(POLICY))
    assert not validator.is_valid({"defaults": {"ttl": "5m"}})


@pytest.mark.parametrize("ambient", ["true", "false"])
@pytest.mark.parametrize(
    "base",
    [
        {},
        {"defaults": {"mode": "disabled"}},
        {"models": {"openai/*": {"mode": "disabled"}, "anthropic/*": {"ttl_seconds": 300}}},
        {"agents": {"mira": {"unlisted_seats": "off", "seats": {"converse": {"sharing": "workspace"}}}}},
    ],
)
def test_an_imported_entry_decides_as_the_local_file_does(tmp_path, monkeypatch, base, ambient):
    (tmp_path / "llm.yaml").write_text(CONFIG % ambient)
    (tmp_path / "base.yaml").write_text(json.dumps(base))
    with monkeypatch.context() as patch:
        patch.setenv("MIRA_CACHE_CONVERSE", "off")
        printed = run("import", tmp_path / "llm.yaml", "--agent", "mira", "--base", tmp_path / "base.yaml").stdout
    before, config = bundle_with({"tenant_policy": base}), load_cache_config(tmp_path / "llm.yaml", agent="mira")
    after = replace(before, tenant_policy=yaml.safe_load(printed))
    models = [("anthropic", CLAUDE), ("openai", GPT), ("google", "gemini-2.5-flash")]
    for model, seat in itertools.product(models, ["converse", "critic", "judge", "unlisted", None]):
        local = deciding.decide(before, True, config, *model, seat)
        served = resolve(after, *model, now=datetime.now(UTC), agent="mira", seat=seat)
        assert replace(served, sources={}, explanation="") == replace(local, sources={}, explanation="")


@pytest.mark.any_database
def test_a_policy_and_a_consent_go_from_files_to_decisions(live_tenant):
    (live_tenant.folder / "p.yaml").write_text(POLICY)

    def data(*arguments, **env):
        return json.loads(live_tenant.output(*arguments, "--json", **env))

    changes = live_tenant.run("policy", "diff", "p.yaml")
    assert (changes.returncode, changes.stdout.splitlines()[0]) == (1, "+defaults:")
    assert live_tenant.run("policy", "diff", "p.yaml", "--workspace", "nowhere").returncode == 2
    first = data("policy", "apply", "p.yaml")
    assert first["warnings"][0]["detail"] == "caches nothing until a consent is granted"
    (live_tenant.folder / "got.yaml").write_text(live_tenant.output("policy", "get"))
    assert data("policy", "diff", "got.yaml") == {"changed": False, "revision": first["revision"], "diff": []}
    assert data("policy", "apply", "got.yaml")["revision"] == first["revision"]
    assert "is at revision" in live_tenant.run("policy", "apply", "p.yaml", "--if-revision", "0").stderr

    question = ("explain", "--provider", "anthropic", "--model", CLAUDE)
    consent = data("consent", "grant", "--provider", "anthropic", "--max-retention", "1h")
    explained = live_tenant.output(*question, HOLACACHE_KEY="")
    assert explained.startswith("Caches")
    assert "tenant:models.anthropic/*" in explained
    assert "revoked" in live_tenant.output("consent", "revoke", consent["id"])
    assert data(*question)["bypass_reason"] == "retention"
    assert [each["state"] for each in data("consent", "list")] == ["revoked"]
