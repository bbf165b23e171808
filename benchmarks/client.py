"""What wrapping adds to a call, and to a program's start. Run with `make bench`."""

import hashlib
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import anthropic
import httpx2
import openai

from benchmarks.harness import finish, report
from holacache_client import Holacache, restricted
from tests.client.conversations import CLAUDE, GPT, Conversation
from tests.client.fakes.control import Control

# The sizes and targets of docs/performance.md.
ROUNDS = 300
TURNS = 200
MARKED_TEXTS = 1000
OVERHEAD_TARGET = 2
GROWTH_TARGET = 4
IMPORT_TARGET = 0.2
IMPORT_ROUNDS = 7

WORDS = ["the", "cache", "request", "of", "a", "prefix", "returns", "tokens.", '"quoted"', "line\n", "and", "model"]
USAGE = {"input_tokens": 9, "prompt_tokens": 9, "cache_read_input_tokens": 100_000, "output_tokens": 5}


class Api(NamedTuple):
    name: str
    sdk: type
    model: str
    path: str


APIS = [
    Api("anthropic", anthropic.Anthropic, CLAUDE, "/v1/messages"),
    Api("openai-chat", openai.OpenAI, GPT, "/chat/completions"),
]


class Timing(NamedTuple):
    """Medians, in seconds."""

    # What the wrapper adds to a call.
    added: float
    # One json.dumps and SHA-256 of the same request.
    baseline: float


def conversation(turns: int) -> Conversation:
    """500 tokens of 4 characters for each turn. Half of the turns are tool calls and their results."""
    rng = random.Random(1)

    def prose(characters: int) -> str:
        return " ".join(rng.choices(WORDS, k=characters // 5))[:characters]

    steps: list[tuple[str, Any]] = []
    for _ in range(turns // 4):
        steps += [("reply", prose(2000)), ("user", prose(1000)), ("tools", [prose(4500)])]
    return Conversation(prose(15000), [f"tool_{number}" for number in range(20)], prose(500), steps)


def seconds_for(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def time_calls(cache: Holacache, api: Api, turns: int) -> Timing:
    """Each round sends the request through a wrapped client and a plain one. The wrapper's time is the difference."""
    reply = {"id": "msg_0123456789abcdef", "content": [], "choices": [], "usage": USAGE}
    http = httpx2.Client(transport=httpx2.MockTransport(lambda request: httpx2.Response(200, json=reply)))
    plain = api.sdk(api_key="k", http_client=http)
    wrapped = cache.wrap(plain, session="s", run="r")
    request = conversation(turns).request(api.name, api.model)
    added = []
    baselines = []
    for _ in range(ROUNDS):
        wrapped_seconds = seconds_for(lambda: wrapped.post(api.path, cast_to=object, body=request))
        plain_seconds = seconds_for(lambda: plain.post(api.path, cast_to=object, body=request))
        added.append(wrapped_seconds - plain_seconds)
        baselines.append(seconds_for(lambda: hashlib.sha256(json.dumps(request).encode()).digest()))
    return Timing(statistics.median(added), statistics.median(baselines))


def mark_other_texts() -> None:
    """The slowest case: the whole request is searched for each of them, and has none."""
    for number in range(MARKED_TEXTS):
        restricted(f"Employee {number} earns {81_500 + number} euros a year, and lives at {number} Elm Street.")


def measure_overhead(cache: Holacache, api: Api, marks: str) -> None:
    usual = time_calls(cache, api, TURNS)
    larger = time_calls(cache, api, 4 * TURNS)
    what = f"Added time, {api.name}, {marks}"
    detail = f"{usual.added * 1e3:.2f} and {usual.baseline * 1e3:.2f} ms."
    report(f"{what}, over json.dumps and SHA-256", usual.added / usual.baseline, detail, at_most=OVERHEAD_TARGET)
    report(f"{what}, growth at 4 times the size", larger.added / usual.added, "", at_most=GROWTH_TARGET)


def import_seconds(module: str) -> float:
    program = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    times = [float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(IMPORT_ROUNDS)]
    return statistics.median(times)


def measure_import() -> None:
    ours = import_seconds("holacache_client")
    theirs = import_seconds("anthropic")
    detail = f"{ours * 1e3:.0f} and {theirs * 1e3:.0f} ms."
    report("Import time over that of the anthropic SDK", ours / theirs, detail, at_most=IMPORT_TARGET)


def main() -> None:
    with Control() as control, tempfile.TemporaryDirectory() as folder:
        with Holacache("bench", url=control.url, key="k", state_dir=folder, threads=False) as cache:
            for api in APIS:
                measure_overhead(cache, api, "no marked texts")
            mark_other_texts()
            for api in APIS:
                measure_overhead(cache, api, f"{MARKED_TEXTS} marked texts")
            cache.flush(60)
        # Only a call that was marked and recorded is worth timing. Each API had two sizes, with marks and without.
        assert len(control.events) == len(APIS) * 2 * 2 * ROUNDS
        assert all(event.reuse_key for event in control.events)
    measure_import()


if __name__ == "__main__":
    main()
    finish()
