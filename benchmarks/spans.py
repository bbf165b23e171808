"""OTLP exports as an instrumented agent sends them."""

import random
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from benchmarks.fleet import fleet

PROTOBUF = "application/x-protobuf"
# What the SDKs' batch processors send at once.
SPANS_IN_AN_EXPORT = 512
# A choice: a span with prompts has this many, of two attributes each.
_PROMPT_TURNS = 10


def _model_call(event: dict[str, Any], with_prompts: bool) -> dict[str, Any]:
    """The attributes that OpenLLMetry sets."""
    usage = event["usage"]
    read = usage["cache_read_input_tokens"]
    written = usage["cache_creation_input_tokens"]
    total = usage["input_tokens"] + read + written
    attributes = {
        "gen_ai.provider.name": event["provider"],
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": event["model"],
        "gen_ai.request.max_tokens": 4096,
        "gen_ai.response.model": event["model"],
        "gen_ai.response.id": event["id"],
        "gen_ai.response.finish_reason": "stop",
        "gen_ai.conversation.id": event["session"],
        "gen_ai.usage.input_tokens": total,
        "gen_ai.usage.output_tokens": usage["output_tokens"],
        "gen_ai.usage.total_tokens": total + usage["output_tokens"],
        "gen_ai.usage.cache_read.input_tokens": read,
        "gen_ai.usage.cache_creation.input_tokens": written,
    }
    if with_prompts:
        for turn in range(_PROMPT_TURNS):
            attributes[f"gen_ai.prompt.{turn}.role"] = "user"
            attributes[f"gen_ai.prompt.{turn}.content"] = "Lorem ipsum. " * 30
    return attributes


def _any_value(value: str | int) -> dict[str, str | int]:
    if isinstance(value, str):
        return {"string_value": value}
    return {"int_value": value}


def exports(with_prompts: bool) -> Iterator[bytes]:
    """Endless export requests. Every span is a model call, which is the most work that an export can be."""
    events = fleet(with_segments=False)
    rng = random.Random(2)
    while True:
        export = ExportTraceServiceRequest()
        group = export.resource_spans.add()
        group.resource.attributes.add(key="service.name", value=_any_value("planner"))
        spans = group.scope_spans.add().spans
        for event in islice(events, SPANS_IN_AN_EXPORT):
            start_ns = int(datetime.fromisoformat(event["time"]).timestamp() * 10**9)
            latency_ns = event["latency_ms"] * 10**6
            span = spans.add(
                name="anthropic.chat",
                trace_id=rng.randbytes(16),
                span_id=rng.randbytes(8),
                kind=Span.SPAN_KIND_CLIENT,
                start_time_unix_nano=start_ns,
                end_time_unix_nano=start_ns + latency_ns,
            )
            for key, value in _model_call(event, with_prompts).items():
                span.attributes.add(key=key, value=_any_value(value))
        yield export.SerializeToString()
