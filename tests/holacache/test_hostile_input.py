"""Generated and hostile input gets an answer within the schema, and never a 500."""

import gzip
import json
import os
import re
import resource
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

import pytest
import schemathesis
from django.core import signals
from django.core.handlers.wsgi import WSGIHandler
from django.db import close_old_connections, transaction
from hypothesis import given, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi import checks

from diagnostics.otlp import json as otlp_json
from diagnostics.otlp import protobuf
from diagnostics.otlp.calls import LogCalls, call_in_span
from diagnostics.otlp.conventions import FIELDS
from holacache_client import normalise_usage
from holacache_client.importers import claude_code, codex, event_files
from holacache_client.importers.imported_calls import ImportedCalls
from holacache_client.rules.errors import FieldError
from holacache_client.rules.shipped_capabilities import SHIPPED_CATALOG
from holacache_client.rules.usage import UsageFormat
from tenants.errors import Refused
from tests.client.importers.logs import Rollout
from tests.client.importers.test_import import codex_log, line
from tests.holacache.routes import OPERATIONS, furnish
from tests.installation import descendants
from tests.organisation import event
from tests.otlp import CHAT, JSON, PROTOBUF, encoded, export, log, span
from tests.servers import on_sqlite

# Raise it for a long run.
EFFORT = int(os.environ.get("HOLACACHE_FUZZ_EFFORT", 1))
CHECKS = [schemathesis.checks.not_a_server_error, checks.status_code_conformance]
CHECKS += [checks.content_type_conformance, checks.response_schema_conformance]
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.integers(0, 9)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@pytest.mark.parametrize("half", [0, 1])
def test_schemathesis_finds_no_500_and_no_answer_outside_the_schema(acme, half, request):
    fill = furnish(acme)
    # As Django's own test client does, so that each request can be rolled back.
    for signal in (signals.request_started, signals.request_finished):
        signal.disconnect(close_old_connections)
        request.addfinalizer(lambda signal=signal: signal.connect(close_old_connections))
    schema = schemathesis.openapi.from_wsgi("/api/v1/openapi.json", WSGIHandler())

    def try_out(method, route, allowed):
        real = re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", route), fill(route)).groupdict()
        key = acme.agent.key if "agent" in allowed else acme.owner.key
        operation = schema[route][method]
        cases = st.one_of([operation.as_strategy(mode) for mode in schemathesis.GenerationMode])

        @settings(max_examples=8 * EFFORT)
        @given(cases, st.booleans())
        def run(case, names_real_objects):
            case.path_parameters |= {
                name: value for name, value in real.items() if names_real_objects or name == "tenant"
            }
            with transaction.atomic():
                case.call_and_validate(headers={"Authorization": f"Bearer {key}"}, checks=CHECKS)
                transaction.set_rollback(True)

        run()

    for method, route, allowed, *_ in OPERATIONS[half::2]:
        try_out(method, route, allowed)


def cap_memory(web, megabytes):
    for pid in descendants(web.pid):
        used = int(re.search(r"VmData:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024
        resource.prlimit(pid, resource.RLIMIT_DATA, (used + megabytes * 2**20,) * 2)


@on_sqlite
def test_bombs_get_a_4xx_under_a_memory_cap(initialised):
    cap_memory(initialised.web(), megabytes=400)
    zipped, size = {"Content-Encoding": "gzip"}, 60 * 2**20
    bodies = {
        JSON: [
            b"[" * 200_000,
            b'{"a":' * 40_000,
            b'{"events": 1e999, "resourceSpans": 1e999}',
            b"9" * 200_000,
            b"\0{}",
            b'{"resourceSpans":[' + b"{}," * (size // 3),
        ],
        PROTOBUF: [b"\n\0" * (size // 2), b"\n" + b"\xff" * 20],
    }
    packed = [(kind, gzip.compress(each, 1)) for kind in bodies for each in bodies[kind]]
    packed.append((JSON, gzip.compress(bytes(2**26)) * 60))
    for client, method, path in [
        (initialised.agent, "POST", "events"),
        (initialised.agent, "POST", f"{initialised.url}/v1/traces"),
        (initialised.owner, "PUT", "policy"),
    ]:
        for kind, body in packed:
            status = client.request(method, path, content=body, headers=zipped | {"Content-Type": kind}).status_code
            assert status in (400, 413), (path, body[:20])
    many = b'{"events":[' + b"0," * 4_000_000 + b"0]}"
    assert initialised.agent.post("events", content=many).status_code == 413
    bad = [event(agent="a\0b"), event(read=10**30), event(latency_ms=1e308)]
    assert len(initialised.agent.post("events", json={"events": bad}).json()["rejected"]) == 3
    for path in ("summary?agent=%00", "events?limit=" + "9" * 5000, "workspaces/%00/policy"):
        assert initialised.owner.get(path).status_code in (400, 404)
    assert initialised.owner.post("keys", json={"name": "a\0b", "role": "viewer"}).status_code == 400
    assert initialised.log.read_text() == ""

    aliases = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
    (initialised.folder / "bomb.yaml").write_text(aliases)
    assert "takes no aliases" in initialised.run("policy", "apply", "bomb.yaml").stderr


@on_sqlite
def test_large_bodies_do_not_pile_up_in_memory(initialised):
    cap_memory(initialised.web(), megabytes=200)
    padded = b'{"events": []}'.ljust(7 * 2**20)
    for _ in range(60):
        assert initialised.agent.post("events", content=padded).status_code == 200


def mutated(data, value):
    """The same JSON, with one of its values replaced."""
    if not isinstance(value, dict | list) or not value or data.draw(st.integers(0, 6)) == 0:
        return data.draw(VALUES)
    value = value.copy()
    place = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    value[place] = mutated(data, value[place])
    return value


@settings(max_examples=150 * EFFORT)
@given(st.data(), st.sampled_from(get_args(UsageFormat)))
def test_any_usage_gives_counts_or_a_field_error(data, usage_format):
    details = {
        "cached_tokens": 5,
        "cache_write_tokens": 9,
        "cache_creation_token_details": {"ephemeral_1h_input_tokens": 3},
    }
    usage = dict.fromkeys(
        ("input_tokens", "prompt_tokens", "promptTokenCount", "inputTokens", "cachedContentTokenCount"), 7
    )
    usage |= {
        "prompt_tokens_details": details,
        "input_tokens_details": details,
        "cacheDetails": [{"ttl": "1h", "inputTokens": 2}],
    }
    usage |= {
        "iterations": [{"type": "compaction", "input_tokens": 2**31 - 8}],
        "cache_creation": {"ephemeral_5m_input_tokens": 4},
    }
    with suppress(FieldError):
        counts = normalise_usage(usage_format, mutated(data, usage))
        assert min(counts.uncached or 0, counts.cache_read or 0, counts.cache_write or 0) >= 0
        assert sum((counts.cache_write_by_ttl or {}).values()) <= (counts.cache_write or 0)


@settings(max_examples=150 * EFFORT)
@given(st.data(), st.sampled_from(["traces", "logs"]), st.sampled_from([PROTOBUF, JSON]))
def test_any_export_gives_events_or_a_refusal(data, signal, media_type):
    odd = st.integers(-(2**63), 2**63 - 1) | st.floats() | st.text(max_size=8) | st.booleans()
    names = (
        CHAT
        | {"event.name": "api_request", "model": "m"}
        | data.draw(st.dictionaries(st.sampled_from(sorted(FIELDS)), odd, max_size=3))
    )
    document = export(signal, [(span if signal == "traces" else log)(names)])
    if media_type == JSON:
        body = json.dumps(mutated(data, document)).encode()
    else:
        finite = json.loads(json.dumps(document), parse_constant=str)
        body = bytearray(encoded(signal, finite, PROTOBUF))
        body[data.draw(st.integers(0, len(body) - 1))] = data.draw(st.integers(0, 255))
    module = otlp_json if media_type == JSON else protobuf
    read, call_in = module.read_spans, call_in_span
    if signal == "logs":
        read, call_in = module.read_logs, LogCalls(workspace=None).call_in
    with suppress(Refused, FieldError):
        for found in filter(None, map(call_in, read(bytes(body)))):
            assert found.time >= datetime(1970, 1, 1, tzinfo=UTC)
            assert found.usage is None or 0 <= (found.usage.uncached or 0) < 2**31


@settings(max_examples=150 * EFFORT)
@given(data=st.data())
def test_any_log_gives_events_or_says_what_it_skipped(tmp_path, data):
    samples = [
        (claude_code.Logs(), line()),
        (codex.Logs(SHIPPED_CATALOG), codex_log("s", 100)),
        (codex.Logs(SHIPPED_CATALOG), "\n".join(map(json.dumps, Rollout().call(1, 9).fork(5).lines))),
        (event_files.EventFiles(), json.dumps(event())),
    ]
    file_format, sample = samples[data.draw(st.integers(0, len(samples) - 1))]
    entries = list(map(json.loads, sample.splitlines()))
    place = data.draw(st.integers(0, len(entries) - 1))
    entries[place] = mutated(data, entries[place])
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, entries)))
    (tmp_path / "log.csv").write_text(
        "id,time,usage.a.b,usage,output\n" + data.draw(st.text('",;\n\r\0{}1.eE é', max_size=30))
    )
    for imported, name in (
        (ImportedCalls(file_format), "log.jsonl"),
        (ImportedCalls(event_files.EventFiles()), "log.csv"),
    ):
        imported.read([tmp_path / name])
        assert len(imported.unsent) <= 1
        assert all(text.startswith(str(tmp_path / name)) for text in imported.skipped.messages)
