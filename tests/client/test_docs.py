"""The examples in the client's docs run as they are printed, against a real server."""

import re
import shutil
import subprocess
import sys
from typing import get_args

import pytest

from holacache_client import load_cache_config
from holacache_client.rules.events import BypassReason
from holacache_client.rules.reasons import BYPASSES
from tests.client.conversations import LONG, tags
from tests.client.fakes.provider import Provider
from tests.paths import REPOSITORY

DOCS = REPOSITORY / "docs"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.fixture
def server(live_tenant):
    live_tenant.owner.put("policy", json={"defaults": {"mode": "automatic"}})
    for name in ("anthropic", "openai", "google", "bedrock"):
        live_tenant.owner.post("consents", json={"provider": name, "max_retention_seconds": None})
    return live_tenant


def assert_caches_and_reports(server, folder, command):
    (folder / "handbook.txt").write_text(LONG * 2)
    calls_before = server.settled_summary()["calls"]
    with Provider() as provider:
        urls = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "AWS_ENDPOINT_URL")
        keys = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GOOGLE_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
        settings = dict.fromkeys(urls, provider.url) | dict.fromkeys(keys, "test")
        settings |= {"AWS_DEFAULT_REGION": "us-east-1", "HOLACACHE_STATE_DIR": str(folder)}
        subprocess.run(command, env=server.env | settings, cwd=folder, check=True)
    assert (len(tags(provider.requests[0])), len(provider.cache.entries) > 0) == (1, True)
    assert server.settled_summary()["calls"] == calls_before + 1
    reported = server.owner.get("events").json()["results"]
    assert any(event["usage"]["uncached"] == provider.counts[0].total - provider.counts[0].write for event in reported)
    assert {(event["agent"], event["session"], event["requested"]) for event in reported} == {("planner", "s-4", True)}


PYTHON_EXAMPLES = examples("client.md", "python") + examples("keep-alive.md", "python")


@pytest.mark.parametrize("example", PYTHON_EXAMPLES, ids=lambda text: text.split()[1])
def test_python_examples(server, tmp_path, example):
    assert_caches_and_reports(server, tmp_path, [sys.executable, "-c", example])


@pytest.mark.skipif(not (shutil.which("jq") and shutil.which("curl")), reason="curl or jq is not installed")
def test_the_example_for_other_languages(server, tmp_path):
    assert_caches_and_reports(server, tmp_path, ["bash", "-euo", "pipefail", "-c", *examples("requests.md", "sh")])


def test_the_yaml_example(tmp_path):
    (tmp_path / "llm.yaml").write_text(*examples("client.md", "yaml"))
    config = load_cache_config(tmp_path / "llm.yaml", agent="planner")
    assert [config.cache_policy_for(seat).policy for seat in ("chat", "review", "triage")] == [
        "designed",
        "within_run",
        "off",
    ]


def test_every_bypass_has_its_fix_in_the_log_and_in_the_docs():
    table = (DOCS / "client.md").read_text().partition("## Troubleshooting")[2]
    listed = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|(.*?)\|", table, re.MULTILINE)))
    assert listed[1:] == list(BYPASSES) == list(get_args(BypassReason))
