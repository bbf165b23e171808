"""Calls the TypeScript client from a test, through one Node process. `client/typescript/test/bridge.ts` answers."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[3] / "client" / "typescript"


class TypeScriptError(Exception):
    """What the called function threw."""


def skip_without_node():
    if shutil.which("node") is None:
        pytest.skip("Node is not installed")
    if not (PACKAGE / "node_modules").is_dir():
        pytest.skip("run `npm ci` in client/typescript")


@contextmanager
def bridge_to(module):
    """Yields `call(name, *values)`, which runs a function that `client/typescript/test/<module>.ts` exports."""
    skip_without_node()
    command = ["node", "--import", "tsx", "test/bridge.ts", module]
    with subprocess.Popen(
        command, cwd=PACKAGE, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    ) as node:

        def call(name, *values):
            print(json.dumps({"name": name, "values": values}), file=node.stdin, flush=True)
            line = node.stdout.readline()
            assert line, "Node has stopped. Its error is in the captured stderr."
            answer = json.loads(line)
            if "error" in answer:
                raise TypeScriptError(answer["error"])
            return answer["result"]

        yield call
