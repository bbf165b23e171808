"""The same OTLP spans until they can be queried: here, in MLflow's tracking server and in Arize Phoenix.

Each comes from PyPI into an environment of its own under the folder that is given, and runs with its default settings.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import httpx2

from benchmarks.harness import finish, installed, report
from benchmarks.spans import PROTOBUF, SPANS_IN_AN_EXPORT, exports
from tests.installation import descendants, free_port
from tests.waiting import eventually

# The size and target of docs/performance.md.
EXPORTS = 8
TARGET = 10
# Choices: how long a rival may take to start, to answer a request, and to show the spans.
_START_SECONDS = 300
_REQUEST_SECONDS = 600
_QUERYABLE_SECONDS = 900
# With the versions that uv would choose of these two, Phoenix does not start.
_EXTRA_REQUIREMENTS = {"arize-phoenix": ["opentelemetry-instrumentation>=0.50b0", "opentelemetry-sdk<1.44"]}
# Neither may call home.
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
}


def rate(client: httpx2.Client, queryable: Callable[[], int]) -> float:
    """Spans a second, after one export to warm up. Every span is a trace of its own."""

    def send_and_wait(bodies: list[bytes], spans_in_all: int) -> None:
        for body in bodies:
            client.post("/v1/traces", content=body, headers={"Content-Type": PROTOBUF}).raise_for_status()
        eventually(lambda: queryable() >= spans_in_all, _QUERYABLE_SECONDS)

    warm_up, *timed_bodies = islice(exports(with_prompts=True), EXPORTS + 1)
    send_and_wait([warm_up], spans_in_all=SPANS_IN_AN_EXPORT)
    timed_spans = EXPORTS * SPANS_IN_AN_EXPORT
    start = time.perf_counter()
    send_and_wait(timed_bodies, spans_in_all=SPANS_IN_AN_EXPORT + timed_spans)
    return timed_spans / (time.perf_counter() - start)


def install(folder: Path, package: str) -> Path:
    """Install a package in a virtual environment of its own, print its version, and return the environment."""
    environment = folder.absolute() / package
    uv = Path(sys.executable).with_name("uv")
    requirements = [package, *_EXTRA_REQUIREMENTS.get(package, ())]
    subprocess.run([uv, "venv", "--quiet", "--allow-existing", environment], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", environment, *requirements], check=True)
    description = subprocess.check_output([uv, "pip", "show", "--python", environment, package], text=True)
    name_and_version = description.splitlines()[:2]
    print(name_and_version)
    return environment


@contextmanager
def rival(folder: Path, package: str, command: str, health: str) -> Iterator[httpx2.Client]:
    """Install and start a rival's server, and yield a client of it once its `health` path answers."""
    environment = install(folder, package)
    port = free_port()
    with (
        tempfile.TemporaryDirectory() as home,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=_REQUEST_SECONDS) as client,
    ):
        phoenix_settings = {
            "PHOENIX_WORKING_DIR": home,
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": str(port),
            "PHOENIX_GRPC_PORT": str(free_port()),
        }
        variables = os.environ | QUIET | phoenix_settings | {"PATH": f"{environment}/bin:{os.defpath}"}
        silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command.format(port=port).split(), cwd=home, env=variables, **silent) as server:

            def is_up() -> bool:
                assert server.poll() is None, f"{package} has stopped"
                with suppress(httpx2.TransportError):
                    return client.get(health).is_success
                return False

            try:
                eventually(is_up, _START_SECONDS)
                yield client
            finally:
                for pid in (*descendants(server.pid), server.pid):
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)


def mlflow_rate(folder: Path) -> float:
    with rival(folder, "mlflow", "mlflow server --port {port}", "/health") as client:
        client.headers["x-mlflow-experiment-id"] = "0"
        query = {
            "experiment_ids": ["0"],
            "view_type": "SPANS",
            "metric_name": "span_count",
            "aggregations": [{"aggregation_type": "COUNT"}],
        }

        def spans() -> int:
            response = client.post("/api/3.0/mlflow/traces/metrics", json=query).raise_for_status()
            points = response.json().get("data_points", [])
            return sum(point["values"]["COUNT"] for point in points)

        return rate(client, spans)


def phoenix_rate(folder: Path) -> float:
    with rival(folder, "arize-phoenix", "phoenix serve", "/healthz") as client:

        def spans() -> int:
            # Seldom, so that asking takes little from its inserts.
            time.sleep(0.5)
            answer = client.post("/graphql", json={"query": "{projects {edges {node {recordCount}}}}"}).json()
            return sum(edge["node"]["recordCount"] for edge in answer["data"]["projects"]["edges"])

        return rate(client, spans)


def holacache_rate() -> float:
    with installed() as server:
        server.serve()

        def calls() -> int:
            summary = server.owner.get("summary").json()
            if summary["pending"]:
                return 0
            return summary["calls"]

        return rate(server.client(server.env["HOLACACHE_KEY"], server.url), calls)


if __name__ == "__main__":
    ours = holacache_rate()
    for name, measure in (("MLflow", mlflow_rate), ("Phoenix", phoenix_rate)):
        theirs = measure(Path(sys.argv[1]))
        report(
            f"Spans until queryable, over {name}",
            ours / theirs,
            f"{ours:,.0f} against {theirs:,.0f} spans/s.",
            at_least=TARGET,
        )
    finish()
