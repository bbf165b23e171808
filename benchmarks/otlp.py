"""OTLP ingest over HTTP, committed, against only decoding the same protobuf and reading its attributes."""

import time
from itertools import islice

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.harness import DATABASE, Sender, finish, installed, report
from benchmarks.spans import PROTOBUF, SPANS_IN_AN_EXPORT, exports

EXPORTS = 100
# From docs/performance.md. Spans with no prompts have no target.
TARGET_WITH_PROMPTS = 1 / 3


def time_decoding(body: bytes) -> float:
    start = time.perf_counter()
    for group in ExportTraceServiceRequest.FromString(body).resource_spans:
        for scope in group.scope_spans:
            for span in scope.spans:
                # Built only to be timed.
                {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in span.attributes}
    return time.perf_counter() - start


def measure(label: str, with_prompts: bool, target: float | None) -> None:
    ingest_seconds = 0.0
    decoding_seconds = 0.0
    spans = EXPORTS * SPANS_IN_AN_EXPORT
    with installed() as server:
        server.web()
        sender = Sender(server)
        bodies = exports(with_prompts)
        # The first request loads the server's code, so it does not count.
        sender.post("/v1/traces", next(bodies), PROTOBUF)
        for body in islice(bodies, EXPORTS):
            ingest_seconds += sender.post("/v1/traces", body, PROTOBUF).seconds
            decoding_seconds += time_decoding(body)
        assert server.owner.get("summary").json()["pending"] == spans + SPANS_IN_AN_EXPORT
    report(
        f"OTLP ingest over decoding, {DATABASE}, {label}",
        decoding_seconds / ingest_seconds,
        f"{spans / ingest_seconds:,.0f} against {spans / decoding_seconds:,.0f} spans/s.",
        at_least=target,
    )


if __name__ == "__main__":
    measure("with prompts", with_prompts=True, target=TARGET_WITH_PROMPTS)
    measure("without prompts", with_prompts=False, target=None)
    finish()
