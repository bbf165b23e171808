"""The test that docs/prefix-changes.md prints, run as it is printed."""

import re

import pytest

from tests.paths import REPOSITORY

(RECIPE,) = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/prefix-changes.md").read_text(), re.DOTALL)
AGENT = """
import datetime, uuid
NOTE = {note}
def build_request(question):
    tools = [{{"name": name, "input_schema": {{"type": "object"}}}} for name in {{"fig", "pear", "kiwi"}}]
    messages = [{{"role": "user", "content": question}}]
    return {{"model": "claude-sonnet-4-6", "system": f"Be brief.\\n{{NOTE}}", "tools": tools, "messages": messages}}
"""


@pytest.fixture
def run_recipe(tmp_path, monkeypatch):
    def run(note):
        (tmp_path / "agent.py").write_text(AGENT.format(note=note))
        monkeypatch.chdir(tmp_path)
        names = {}
        exec(RECIPE, names)
        names["test_the_prefix_is_stable"]()

    return run


@pytest.mark.parametrize("fault", ["datetime.date.today()", "uuid.uuid4()", "list({'read', 'write'})"])
def test_it_catches_a_fault(run_recipe, fault):
    with pytest.raises(AssertionError, match=r"Instructions changed .* line 2"):
        run_recipe(fault)


def test_it_passes_a_sound_agent(run_recipe):
    run_recipe("sorted({'read', 'write'})")
