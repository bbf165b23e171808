"""OTLP against a running server."""

import os
import re
import subprocess
import sys

import pytest

from diagnostics.otlp.conventions import FIELDS
from tests.clock import clock_variables
from tests.holacache.test_canary import CANARIES, MARK, everything_stored
from tests.otlp import CHAT, JSON, PROTOBUF, attributes, encoded, export, log, span
from tests.paths import REPOSITORY

AGENT = """
import anthropic, httpx2
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
usage = {"input_tokens": 500, "cache_read_input_tokens": 7000, "cache_creation_input_tokens": 1500, "output_tokens": 8,
         "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 1500}}
reply = {"id": "msg_01", "type": "message", "model": "claude-sonnet-4-6", "content": [], "usage": usage}
transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=reply, headers={"request-id": "req_01"}))
claude = anthropic.Anthropic(api_key="test", http_client=httpx2.Client(transport=transport))
claude.messages.create(model="claude-sonnet-4-6", max_tokens=9, messages=[{"role": "user", "content": "hello"}])
"""


@pytest.mark.any_database
def test_the_real_sdks_report_with_the_variables_in_the_docs(live_tenant):
    docs = (REPOSITORY / "docs/otlp.md").read_text()
    variables = re.search(r"```sh\n(.*?)```", docs, re.DOTALL)[1]
    environment = {name: live_tenant.env[name] for name in ("HOLACACHE_URL", "HOLACACHE_KEY")} | {"PATH": os.defpath}
    command = ["bash", "-c", f'{variables}exec "$0" -c "$1"', sys.executable, AGENT]
    subprocess.run(command, env=environment | clock_variables(), check=True, timeout=120)

    assert live_tenant.settled_summary()["input_cost_usd"] == "0.0126"
    (call,) = live_tenant.owner.get("events").json()["results"]
    assert [call[name] for name in ("id", "provider_request_id", "agent")] == ["msg_01", "req_01", "planner"]
    assert call["usage"]["cache_write_by_ttl"] == {"3600": 1500}


def test_a_planted_prompt_appears_nowhere(initialised):
    server, replies = initialised.serve(), []
    content = ("gen_ai.input.messages", "gen_ai.tool.call.arguments", "input.value", "url.full", "error", "unheard.of")
    for canary in (f"Please summarise the {MARK} report for me today.", *CANARIES[1:]):
        text = attributes(dict.fromkeys((*content, canary), canary))
        planted = [CHAT | {name: canary} for name in (*FIELDS, *content, canary)]
        noise = {"events": [{"name": canary, "attributes": text}], "status": {"message": canary}, "name": canary}
        request = {"event.name": "api_error", "model": "m1"}
        records = {
            "traces": [span(each, traceState=canary, **noise) for each in planted],
            "logs": [log(request | each, body={"stringValue": canary}, severityText=canary) for each in planted],
        }
        for signal, media_type in ((each, kind) for each in records for kind in (PROTOBUF, JSON)):
            whole = export(signal, records[signal], dict.fromkeys((*content, "service.name"), canary))
            broken = export(signal, [span({}, spanId=canary, startTimeUnixNano=canary)])
            for body in (encoded(signal, whole, media_type), encoded(signal, broken, JSON), canary):
                url, headers = f"{initialised.url}/v1/{signal}", {"Content-Type": media_type}
                replies.append(initialised.agent.post(url, content=body, headers=headers))
    assert initialised.settled_summary()["calls"] > len(FIELDS)
    replies += [initialised.owner.get(path) for path in ("events", "metrics", f"{initialised.url}/metrics")]
    server.terminate()
    server.wait(30)

    assert {reply.status_code for reply in replies} == {200, 400}
    assert [reply.text for reply in replies if MARK in reply.text] == []
    assert MARK not in "".join(everything_stored(initialised))
