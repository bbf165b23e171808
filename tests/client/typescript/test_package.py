"""The TypeScript package: its own tests, and the docs' examples on what `npm pack` makes of it."""

import json
import os
import subprocess

import pytest

from tests.client.conversations import LONG, tags
from tests.client.test_docs import examples
from tests.client.typescript.bridge import PACKAGE, skip_without_node
from tests.clock import node_clock_variables


@pytest.fixture(autouse=True)
def _node():
    skip_without_node()


def run(*command, cwd, **variables):
    done = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_tests_under_node():
    run("npm", "test", cwd=PACKAGE)


def install_packed(project):
    """With the SDKs of the checkout, so that no registry is asked."""
    run("npm", "pack", "--pack-destination", project, cwd=PACKAGE)
    (project / "package.json").write_text('{"type": "module"}')
    run("npm", "install", "--offline", "--no-audit", *project.glob("*.tgz"), cwd=project)
    assert [path.name for path in (project / "node_modules").glob("[!.]*")] == ["holacache-client"]
    for name in ("@ai-sdk", "@anthropic-ai", "@types", "ai", "openai"):
        (project / "node_modules" / name).symlink_to(PACKAGE / "node_modules" / name)


def test_the_packed_library_runs_the_examples_in_the_docs(live_tenant, provider, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    install_packed(project)
    (project / "handbook.txt").write_text(LONG * 2)
    live_tenant.owner.put("policy", json={"defaults": {"mode": "automatic"}})
    for name in ("anthropic", "openai"):
        live_tenant.owner.post("consents", json={"provider": name, "max_retention_seconds": None})
    variables = node_clock_variables() | {
        "HOLACACHE_URL": live_tenant.url,
        "HOLACACHE_KEY": live_tenant.keys["agent_key"],
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"), provider.url),
        **dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY"), "test"),
    }

    snippets = examples("typescript.md", "ts")
    for snippet in snippets:
        # They are JavaScript too, so plain Node runs them.
        assert "holacache:" not in run("node", "--input-type=module", "-e", snippet, cwd=project, **variables).stderr
    assert [len(tags(request)) for request in provider.requests] == [1] * len(snippets)
    assert live_tenant.settled_summary()["calls"] == len(snippets) > 0
    events = live_tenant.owner.get("events").json()["results"]
    assert {(event["agent"], event["session"], event["requested"]) for event in events} == {("planner", "s-4", True)}

    (project / "example.ts").write_text(snippets[0])
    options = {"strict": True, "skipLibCheck": True, "module": "nodenext", "lib": ["es2023"], "types": ["node"]}
    (project / "tsconfig.json").write_text(json.dumps({"compilerOptions": options}))
    run(PACKAGE / "node_modules" / ".bin" / "tsc", "--noEmit", cwd=project)
