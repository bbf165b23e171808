"""The examples of docs/frameworks.md, run as they are printed."""

import re

import pytest

from tests.client.conversations import LONG
from tests.client.integrations.frameworks.checks import asked_to_cache, assert_governed
from tests.paths import REPOSITORY

PAGE = (REPOSITORY / "docs" / "frameworks.md").read_text()


def programs():
    """Each section's first example, followed by one of its ways to run it."""
    for section in PAGE.split("\n## "):
        examples = re.findall(r"```python\n(.*?)```", section, re.DOTALL)
        for number, way_to_run in enumerate(examples[1:]):
            yield pytest.param(examples[0] + way_to_run, id=f"{section.split()[0]}-{number}")


@pytest.mark.parametrize("program", list(programs()))
def test_the_examples_cache_report_and_keep_the_salary_out(program, provider, control, tmp_path, monkeypatch):
    (tmp_path / "handbook.txt").write_text(LONG)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOLACACHE_URL", control.url)
    monkeypatch.setenv("HOLACACHE_KEY", "key-1")
    monkeypatch.setenv("HOLACACHE_STATE_DIR", str(tmp_path))
    provider.keeps_connections = True
    names = {"__name__": "example"}
    exec(program, names)
    names["cache"].close()
    # The async examples run the agent twice. Each run is a call of the tool, and then an answer.
    runs = 2 if "asyncio" in program else 1
    assert_governed(provider, control.events, calls=2 * runs)
    assert asked_to_cache(provider, "81,500") == [False] * runs
