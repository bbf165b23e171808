"""Runs the `holacache` command in a fork of a process that has already imported its libraries.

Imports are most of a short command's time. The command still gets a process, an environment and output of its own.
Python is already running, so variables such as PYTHONPATH have no effect: start a new process to test those.
"""

import atexit
import gc
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.paths import REPOSITORY

COMMAND = str(Path(sys.executable).with_name("holacache"))
# None of these reads holacache's variables or Django's settings as it is imported.
PRELOADED = """
    holacache.cli.commands httpx2 httpcore2 environ cryptography.hazmat.primitives.serialization
    pydantic.fields pydantic.functional_validators pydantic.type_adapter
    django.contrib.auth.hashers django.core.management.commands.migrate django.forms django.urls
"""
TIMEOUT_SECONDS = 120

# A launcher runs one command at a time, so commands that run side by side each take their own.
_idle_launchers = []


def run_command(arguments, env, folder):
    """Like `subprocess.run` with `capture_output` and `text`."""
    try:
        launcher = _idle_launchers.pop()
    except IndexError:
        launcher = _start_launcher()
    with tempfile.NamedTemporaryFile("r") as stdout, tempfile.NamedTemporaryFile("r") as stderr:
        command = [COMMAND, *arguments]
        request = {"command": command, "env": env, "folder": folder, "outputs": [stdout.name, stderr.name]}
        print(json.dumps(request, default=os.fspath), file=launcher.stdin, flush=True)
        status = int(launcher.stdout.readline())
        _idle_launchers.append(launcher)
        if status == -signal.SIGALRM:
            raise subprocess.TimeoutExpired(command, TIMEOUT_SECONDS)
        return subprocess.CompletedProcess(command, status, stdout.read(), stderr.read())


def _start_launcher():
    command = [sys.executable, "-m", __name__]
    launcher = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=REPOSITORY, text=True)
    # It ends when its input closes.
    atexit.register(launcher.communicate)
    return launcher


def _serve():
    for name in PRELOADED.split():
        importlib.import_module(name)
    # Or each fork would copy the memory that its garbage collector walks through.
    gc.freeze()
    for line in sys.stdin:
        if os.fork() == 0:
            _become_the_command(**json.loads(line))
        _, status = os.wait()
        os.write(1, b"%d\n" % os.waitstatus_to_exitcode(status))


def _become_the_command(command, env, folder, outputs):
    from holacache.cli import main

    for descriptor, path in enumerate([os.devnull, *outputs]):
        os.dup2(os.open(path, os.O_RDWR), descriptor)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(folder)
    sys.argv = command
    signal.alarm(TIMEOUT_SECONDS)
    sys.exit(main())


if __name__ == "__main__":
    _serve()
