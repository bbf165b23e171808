import gzip
import json
from unittest import mock

import pytest
from django.db import OperationalError

from holacache_client import normalise_usage
from tests.organisation import SONNET, event
from tests.otlp import CHAT, JSON, PROTOBUF, Exporter, encoded, export, log, span

CLAUDE_CODE = {
    "event.name": "api_request",
    "model": "claude-sonnet-4-6",
    "input_tokens": "12",
    "cache_read_tokens": 9000,
    "cache_creation_tokens": 0.0,
    "duration_ms": "2000",
    "session.id": "s1",
    "query_source": "repl_main_thread",
}


@pytest.fixture(params=[PROTOBUF, JSON])
def otlp(request, acme):
    return Exporter(acme.key("reporter").key, request.param)


def stored(organisation, *fields):
    return sorted(([each[name] for name in fields] for each in organisation.owner.all_of("events")), key=repr)


@pytest.mark.parametrize(
    "names",
    [
        CHAT,
        {
            "gen_ai.system": "Anthropic",
            "gen_ai.request.model": "claude-sonnet-4-6",
            "gen_ai.usage.prompt_tokens": "9000",
            "gen_ai.usage.cache_read_input_tokens": 7000,
            "gen_ai.usage.cache_creation_input_tokens": 1500,
        },
        {
            "openinference.span.kind": "LLM",
            "llm.provider": "anthropic",
            "llm.request.model_name": "claude-latest",
            "llm.model_name": "claude-sonnet-4-6",
            "llm.token_count.prompt": 9000,
            "llm.token_count.prompt_details.cache_read": 7000,
            "llm.token_count.prompt_details.cache_write": 1500,
        },
        CHAT | {"gen_ai.usage.input_tokens": 500},
    ],
    ids=["current", "older", "openinference", "exclusive"],
)
def test_a_span_gives_disjoint_counts_in_any_convention(acme, otlp, names):
    assert otlp.send("traces", span(names)) == {}
    usage = {"uncached": 500, "cache_read": 7000, "cache_write": 1500}
    assert stored(acme, "provider", "model", "usage", "source", "time", "latency_ms") == [
        [*SONNET.values(), usage, "otlp", "2026-12-01T10:00:00Z", 2000]
    ]


def test_an_omitted_count_stays_absent_and_a_zero_stays_zero(acme, otlp):
    bare = CHAT | {"gen_ai.usage.cache_write.input_tokens": None}
    otlp.send("traces", *(span(bare | {"gen_ai.usage.cache_read.input_tokens": read}) for read in (None, 0)))
    assert stored(acme, "outcome", "usage") == [
        ["miss", {"uncached": 9000, "cache_read": 0}],
        ["unknown", {"uncached": 9000}],
    ]


def test_names_come_from_the_span_before_the_resource_and_become_labels(acme, otlp):
    spans = [
        {},
        {"gen_ai.agent.name": "My Agent", "gen_ai.conversation.id": "s1"},
        {"gen_ai.agent.name": "other", "holacache.agent": "mira", "holacache.seat": "critic", "holacache.run": "r 1"},
    ]
    otlp.send("traces", *(span(CHAT | each) for each in spans), resource={"service.name": "api", "holacache.seat": "s"})
    assert stored(acme, "agent", "seat", "run", "session") == [
        ["My-Agent", "s", "s1", "s1"],
        ["api", "s", "ab" * 16, None],
        ["mira", "critic", "r-1", None],
    ]
    Exporter(acme.key("agent", agent="vega").key, otlp.media_type).send("traces", span(CHAT | spans[2]))
    assert ["vega"] in stored(acme, "agent")


def test_only_model_calls_count_and_each_counts_once(acme, otlp):
    doubled = {name: 2 * count for name, count in CHAT.items() if "usage" in name}
    agent = span(CHAT | doubled | {"gen_ai.operation.name": "invoke_agent"})
    total = span(CHAT | doubled, agent)
    wrapper = span(CHAT | {"holacache.seat": "critic"}, total)
    between = span({"http.request.method": "POST"}, wrapper)
    calls = [span(CHAT | {"gen_ai.response.id": "msg_1"}, between), span(CHAT | {"gen_ai.response.id": "msg_2"}, total)]
    embedding = span(CHAT | {"gen_ai.operation.name": "embeddings"}, agent)
    for _ in range(2):
        otlp.send("traces", *calls, between, wrapper, total, embedding, agent)
    otlp.send("traces", span(CHAT | {"gen_ai.response.id": "msg_2"}))
    acme.report(event(id="msg_2", read=7000, seat="chat", **SONNET))
    assert stored(acme, "id", "seat") == [["msg_1", "critic"], ["msg_2", "chat"]]


@pytest.mark.parametrize("is_one_export", [True, False])
def test_openinference_and_the_sdks_own_span_are_one_call(acme, otlp, is_one_export):
    own = span(CHAT | {"gen_ai.response.id": "msg_1", "anthropic.request.id": "req_1", "gen_ai.usage.output_tokens": 8})
    names = CHAT | {"gen_ai.operation.name": None, "openinference.span.kind": "LLM", "llm.token_count.completion": 8}
    others = [span(names), span(names | {"llm.token_count.completion": 9})]
    for spans in [[own, *others]] if is_one_export else [[own], others]:
        otlp.send("traces", *spans)
    assert acme.summary()["tokens"]["output"] == 8 + 9


def test_a_wrapper_keeps_its_real_id_and_a_path_for_a_model_is_hashed(acme, otlp):
    names = CHAT | {"gen_ai.request.model": "/models/Qwen3-32B"}
    outer = span(names | {"gen_ai.response.id": "chatcmpl-abc"})
    otlp.send("traces", span(names, outer), outer)
    ((call_id, model),) = stored(acme, "id", "model")
    assert (call_id, len(model)) == ("chatcmpl-abc", 64)


def test_claude_codes_log_its_span_and_an_import_are_one_call(acme, otlp):
    request = CLAUDE_CODE | {"request_id": "req_1"}
    others = [
        log(CLAUDE_CODE | {"query_source": "compact"}),
        log({"event.name": "api_error", "model": "us.anthropic.claude-sonnet-4-6", "error": "a secret"}),
        log({"event.name": "user_prompt", "model": "claude-sonnet-4-6"}),
    ]
    for _ in range(2):
        assert otlp.send("logs", log(request, body={"stringValue": "claude_code.api_request"}), *others) == {}
    otlp.send("traces", span(request, name="claude_code.llm_request"))
    usage = {"uncached": 12, "cache_read": 9000, "cache_write": 0}
    assert acme.report(event(id="msg_1", provider_request_id="req_1", usage=usage, source="import", **SONNET))[
        "duplicates"
    ]
    assert stored(acme, "session", "agent", "provider", "outcome", "time", "usage") == [
        ["s1", "claude-code", "anthropic", "hit", "2026-12-01T09:59:58Z", usage],
        ["s1:compact", "claude-code", "anthropic", "hit", "2026-12-01T09:59:58Z", usage],
        [None, "claude-code", "bedrock", "failed", "2026-12-01T10:00:00Z", None],
    ]


def test_a_bad_span_is_rejected_alone(acme, otlp):
    bad = [{"gen_ai.request.model": None}, {"gen_ai.usage.input_tokens": -1}, {"gen_ai.usage.input_tokens": 2**40}]
    far = span(CHAT, startTimeUnixNano=str(2**64 - 1))
    partial = otlp.send("traces", *(span(CHAT | each) for each in bad), far, span(CHAT, status={"code": 2}))
    assert partial["partialSuccess"] == {
        "rejectedSpans": "4",
        "errorMessage": "model: is missing (1); usage: has a count that is not a whole number from 0 to 2^31 (2);"
        " time: is more than a day ahead (1)",
    }
    assert stored(acme, "outcome") == [["failed"]]


def test_refusals_follow_the_specification(acme, otlp):
    body = encoded("traces", export("traces", [span(CHAT)]), otlp.media_type)
    assert otlp.post("traces", b"") == (200, {})
    assert otlp.post("traces", body[:-3])[0] == 400
    assert otlp.post("traces", gzip.compress(bytes(2**26 + 1), 1), **{"Content-Encoding": "gzip"})[0] == 413
    assert otlp.post("traces", encoded("traces", export("traces", [{}] * 100_001), otlp.media_type))[0] == 413
    status, answer = Exporter("hck_unknown", otlp.media_type).post("traces", body)
    assert (status, "revoked" in answer["message"]) == (401, True)
    assert acme.agent.send("POST", "/v1/traces", body, {"Content-Type": "text/plain"}).status_code == 415
    with mock.patch("diagnostics.otlp.services.store_events", side_effect=OperationalError):
        assert otlp.post("traces", body)[0] == 503
    assert acme.summary()["calls"] == 0


def test_a_collectors_batch_with_prompts_fits(acme, otlp):
    prompts = ["p" * 10**7, *["p" * 2000] * 8191]
    spans = [span({"gen_ai.input.messages": prompt} | CHAT) for prompt in prompts]
    body = gzip.compress(encoded("traces", export("traces", spans), otlp.media_type), 1)
    assert otlp.post("traces", body, **{"Content-Encoding": "gzip"}) == (200, {})
    assert acme.owner.get("summary")["pending"] == 8192


@pytest.mark.parametrize("name", ["openllmetry", "openinference"])
def test_replayed_exports_give_the_providers_own_totals(acme, shared_data, name):
    folder = shared_data / "otlp/replayed"
    for media_type, suffix in [(PROTOBUF, "pb"), (JSON, "json")] * 2:
        body = (folder / f"{name}.otlp.{suffix}").read_bytes()
        assert Exporter(acme.agent.key, media_type).post("traces", body) == (200, {})
    replies = [each["usage"] for each in json.loads((folder / f"{name}.provider_usage.json").read_text())]
    formats = {"prompt_tokens": "openai-chat", "input_tokens_details": "openai-responses", "input_tokens": "anthropic"}
    usages = [normalise_usage(next(formats[key] for key in formats if key in each), each) for each in replies]
    summary = acme.summary()
    assert summary["calls"] == 8
    assert summary["tokens"]["cache_read"] == sum(usage.cache_read or 0 for usage in usages)
    assert sum(summary["tokens"].values()) - summary["tokens"]["output"] == sum(usage.total_input for usage in usages)


def test_the_specifications_examples_hold_no_call_and_a_real_capture_repeats_none(acme, shared_data):
    otlp = Exporter(acme.agent.key, JSON)
    for name, signal in (("trace", "traces"), ("logs", "logs"), ("events", "logs")):
        assert otlp.post(signal, (shared_data / f"otlp/proto-examples/{name}.json").read_bytes()) == (200, {})
    assert acme.summary()["calls"] == 0
    text = (shared_data / "otlp/captured/agentevals_tempo_export.json").read_text()
    groups = json.loads(text.replace("instrumentationLibrarySpans", "scopeSpans"))["batches"]
    assert otlp.post("traces", json.dumps({"resourceSpans": groups})) == (200, {})
    assert acme.summary()["calls"] == text.count('"openai.chat"') > 0


@pytest.mark.parametrize("body", [{"intValue": "5"}, {"doubleValue": 0.5}, {"boolValue": True}])
def test_a_log_whose_body_is_no_text_does_not_sink_its_export(acme, otlp, body):
    assert otlp.send("logs", log({}, body=body), log(CLAUDE_CODE)) == {}
    assert acme.summary()["calls"] == 1
