"""Whether an import's memory grows with the logs: its peak for a history, and for one 10 times as long."""

import json
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import finish, installed, report
from tests.client.importers.logs import Rollout, reply, save
from tests.installation import Installation

_CALLS = 5_000
_GROWTH = 10
_CALLS_IN_A_SESSION = 20
# Runs the command, and then prints the peak of its resident memory. The figure of `wait4` would include this process's.
_MEASURED = """
import sys
from holacache_client.cli import main
status = main()
print(open("/proc/self/status").read(), flush=True)
sys.exit(status)
"""


def _claude_code_lines(first: int, calls: int) -> Iterator[dict[str, Any]]:
    for number in range(first, first + calls):
        yield reply(number, f"msg_{number:024}", 9000, 100, session=f"s{first}", requestId=f"req_{number:024}")


def _codex_lines(first: int, calls: int) -> Iterator[dict[str, Any]]:
    rollout = Rollout(first)
    for number in range(first, first + calls):
        rollout.call(number, 9000 + number, 8000, response_id=f"resp_{number:024}")
    yield from rollout.lines


_LINES = {"claude-code": _claude_code_lines, "codex": _codex_lines}


def _write_logs(folder: Path, tool: str, calls: int) -> None:
    """Half of the calls are in one long session and half in short ones, so both the files and their number grow."""
    half = calls // 2
    save(folder / "long.jsonl", *_LINES[tool](0, half))
    for first in range(half, calls, _CALLS_IN_A_SESSION):
        save(folder / f"{first}.jsonl", *_LINES[tool](first, _CALLS_IN_A_SESSION))


def _peak_megabytes(server: Installation, tool: str, logs: Path, calls: int, watch: bool) -> float:
    command = [sys.executable, "-c", _MEASURED, "import", tool, str(logs), "--json"]
    if watch:
        command.append("--watch")
    env = server.env | {"HOLACACHE_STATE_DIR": str(server.folder / "state")}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        assert process.stdout is not None
        printed = process.stdout.readline()
        if watch:
            process.send_signal(signal.SIGTERM)
        printed += process.stdout.read()
    counts, _ = json.JSONDecoder().raw_decode(printed)
    if process.returncode or counts["accepted"] + counts["duplicates"] != calls:
        raise SystemExit(f"The import did not send its {calls:,} calls: {counts}")
    return int(re.search(r"VmHWM:\s+(\d+)", printed)[1]) / 1024


def main() -> None:
    sizes = (_CALLS, _CALLS * _GROWTH)
    with installed() as server:
        server.web()
        for tool in _LINES:
            peaks: dict[bool, list[float]] = {False: [], True: []}
            for calls in sizes:
                with tempfile.TemporaryDirectory() as folder:
                    _write_logs(Path(folder), tool, calls)
                    for watch, figures in peaks.items():
                        figures.append(_peak_megabytes(server, tool, Path(folder), calls, watch))
            for watch, (small, large) in peaks.items():
                command = f"import {tool} --watch" if watch else f"import {tool}"
                detail = f"{small:.1f} MB for {sizes[0]:,} calls, and {large:.1f} MB for {sizes[1]:,}."
                report(f"Memory of {command}, for {_GROWTH} times the logs", large / small, detail, at_most=1.5)
    finish()


if __name__ == "__main__":
    main()
