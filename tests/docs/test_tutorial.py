"""The tutorial's commands run as they are printed, against a real server, and print what the page shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.installation import free_port
from tests.paths import REPOSITORY

PAGE = (REPOSITORY / "docs/tutorial.md").read_text()
# The fixture stands for the first, which installs from the network. The second needs an account.
SECTIONS_NOT_RUN = ("1. Install, and start the server", "Use the real provider")
COMMANDS_AND_OUTPUT = re.compile(r"```sh\n(.*?)```(?:\s*```text\n(.*?)```)?", re.DOTALL)


def steps_of(page):
    """Each shell block, with the output that the page shows for it."""
    sections = [section for section in page.split("\n## ") if not section.startswith(SECTIONS_NOT_RUN)]
    return COMMANDS_AND_OUTPUT.findall("\n".join(sections))


def run_in_one_terminal(blocks, installation):
    """Returns what each block printed."""
    folder = installation.folder
    (folder / "examples").symlink_to(REPOSITORY / "examples")
    script = "trap 'jobs -rp | xargs kill 2>/dev/null || true' EXIT\n"
    for number, block in enumerate(blocks):
        script += f"{{\n{block}}} >{number}.out 2>&1\n"
    script = script.replace(".venv/agent/bin/python", "python3")
    environment = installation.env | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HOLACACHE_STATE_DIR": str(folder / "state"),
        "TMPDIR": str(folder),
    }
    result = subprocess.run(["bash", "-euo", "pipefail", "-c", script], env=environment, cwd=folder, timeout=600)
    outputs = [path.read_text() for path in sorted(folder.glob("*.out"), key=lambda path: int(path.stem))]
    assert result.returncode == 0, outputs[-1]
    return outputs


def assert_shown(printed, shown):
    """The page writes … for text that varies, and has no trailing spaces."""
    pattern = ".+".join(map(re.escape, shown.split("…")))
    printed = re.sub(r" +$", "", printed, flags=re.MULTILINE)
    assert re.fullmatch(pattern, printed), f"The page shows:\n{shown}\nThe commands printed:\n{printed}"


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_each_step_prints_what_the_page_shows(installation):
    installation.serve()
    steps = steps_of(PAGE.replace("8001", str(free_port())))

    outputs = run_in_one_terminal([commands for commands, _ in steps], installation)

    for printed, (_, shown) in zip(outputs, steps, strict=True):
        assert_shown(printed, shown)
    # These hold the page itself to its story: a miss, hits, advice, and the advice's effect.
    transcript = "".join(outputs)
    assert "conversation 40: miss" in transcript
    assert "Outcomes: 82 hit, 41 miss" in transcript
    assert "$0.76  share_instructions: dev helpdesk chat claude-sonnet-4-6" in transcript
    assert '"state":"applied"' in transcript
    assert "conversation 2: hit   read 5481  wrote    0  May I work from Lisbon?" in transcript


def test_the_python_lines_on_the_page_are_those_of_the_agent():
    (excerpt,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    agent = (REPOSITORY / "examples/tutorial/agent.py").read_text()

    assert set(map(str.strip, excerpt.splitlines())) <= set(map(str.strip, agent.splitlines()))
