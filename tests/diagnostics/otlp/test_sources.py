"""Each tool's own names and habits, and what is said of the records that cannot be used."""

import re
from decimal import Decimal

import pytest

from diagnostics.otlp.conventions import FIELDS
from holacache.cli.doctor import _data_problems
from tests.client.importers.logs import Rollout, import_into, reply, save
from tests.otlp import CHAT, JSON, NANOS, PROTOBUF, Exporter, encoded, export, log, span
from tests.paths import REPOSITORY

BARE = {name: value for name, value in CHAT.items() if "cache" not in name}
CLAUDE_CODE = {"event.name": "api_request", "session.id": "main", "model": "claude-opus-5-6", "input_tokens": 10**6}
CLAUDE_CODE |= {"cache_read_tokens": 0, "output_tokens": 1000}


@pytest.fixture
def exporter(acme):
    return Exporter(acme.agent.key, PROTOBUF)


def stored(tenant):
    tenant.run_job()
    return sorted(tenant.owner.all_of("events"), key=lambda event: event["time"])


def later(seconds):
    return {"timeUnixNano": str(NANOS + seconds * 10**9)}


@pytest.mark.any_database
@pytest.mark.parametrize(
    "names",
    [
        {"gen_ai.usage.input_tokens.cached": 7000, "gen_ai.usage.input_tokens.cache_write": 1500},
        {"gen_ai.usage.details.cache_read_tokens": 7000, "gen_ai.usage.details.cache_write_tokens": 1500},
        {"ai.usage.cachedInputTokens": 7000, "ai.usage.inputTokenDetails.cacheWriteTokens": 1500},
    ],
)
def test_every_name_for_the_cache_counts(acme, exporter, names):
    exporter.send("traces", span(BARE | names))
    assert acme.summary()["tokens"] == {"uncached": 500, "cache_read": 7000, "cache_write": 1500, "output": 0}


@pytest.mark.any_database
@pytest.mark.parametrize(("total", "uncached"), [(9000 + 2000 + 50, 9000), (9000 + 50, 7000)])
def test_strands_total_tells_whether_its_input_has_the_cache_in_it(acme, exporter, total, uncached):
    names = {"gen_ai.provider.name": "strands-agents", "gen_ai.request.model": "us.amazon.nova-pro-v1:0"}
    counts = {"gen_ai.usage.cache_write_input_tokens": 2000, "gen_ai.usage.output_tokens": 50}
    exporter.send("traces", span(BARE | names | counts | {"gen_ai.usage.total_tokens": total}))
    (event,) = stored(acme)
    assert (event["provider"], event["usage"]["uncached"]) == ("bedrock", uncached)


def codex_call(conversation, seconds, tokens):
    names = {"event.name": "codex.sse_event", "event.kind": "response.completed", "conversation.id": conversation}
    counts = {"input_token_count": str(tokens), "cached_token_count": 0, "output_token_count": "10"}
    return log(names | counts | {"model": "gpt-5.4"}, **later(seconds))


@pytest.mark.parametrize("log_comes_first", [True, False])
def test_codex_calls_in_both_its_log_and_its_telemetry_count_once(acme, exporter, tmp_path, log_comes_first):
    rollout = Rollout().call(10, 5000).call(20, 5000).call(30, 6000, response_id="resp_0123456789abcdef")
    records = [codex_call(rollout.id, 11, 5000), codex_call(rollout.id, 21, 5000), codex_call(rollout.id, 31, 6000)]
    steps = [
        lambda: import_into(acme, "codex", save(tmp_path / "a.jsonl", *rollout.lines)),
        lambda: exporter.send("logs", *records),
    ]
    for step in (steps if log_comes_first else steps[::-1]) * 2:
        step()
        summary = acme.summary(agent="codex")
        assert (summary["calls"], summary["tokens"]["uncached"]) == (3, 16000)


def test_codex_names_its_provider_in_an_earlier_export(acme, exporter):
    start = {"event.name": "codex.conversation_starts", "conversation.id": "c-1", "provider_name": "Azure"}
    exporter.send("logs", log(start))
    exporter.send("logs", codex_call("c-1", 1, 100), codex_call("c-2", 2, 100))
    assert [event["provider"] for event in stored(acme)] == ["azure", "openai"]


@pytest.mark.any_database
@pytest.mark.parametrize("order", [1, -1])
def test_gemini_clis_two_records_of_a_reply_are_one_call_in_any_export(acme, exporter, order):
    shared = {"session.id": "s", "event.timestamp": "2026-12-01T10:00:00.000Z", "auth_type": "vertex-ai"}
    details = shared | BARE | {"event.name": "gen_ai.client.inference.operation.details", "gen_ai.response.id": "r1"}
    details |= {"gen_ai.provider.name": "gcp.vertex_ai", "gen_ai.request.model": "gemini-2.5-pro"}
    own = shared | {"event.name": "gemini_cli.api_response", "model": "gemini-2.5-pro", "input_token_count": 9000}
    own |= {"cached_content_token_count": 4096, "output_token_count": 10, "thoughts_token_count": 5}
    for record in [log(details | {"gen_ai.usage.output_tokens": 10}), log(own)][::order]:
        exporter.send("logs", record)
    (event,) = stored(acme)
    assert (event["provider"], event["usage"]["cache_read"], event["usage"]["output"]) == ("vertex", 4096, 15)


@pytest.mark.any_database
def test_claude_code_has_the_same_call_in_its_log_and_its_telemetry(acme, exporter, tmp_path):
    sub_agent = {"agent_id": "a7", "query_source": "agent:builtin:Explore", "anthropic.provider": "foundry"}
    exporter.send("logs", log(CLAUDE_CODE | sub_agent | {"request_id": "req_1"}))
    assert [(event["session"], event["provider"]) for event in stored(acme)] == [("main:a7", "azure")]
    import_into(acme, "claude-code", save(tmp_path / "a.jsonl", reply(0, "msg_1", agentId="a7", requestId="req_1")))
    assert [(event["session"], event["provider"]) for event in stored(acme)] == [("main:a7", "azure")]


@pytest.mark.parametrize(
    ("estimate", "cost", "notice"),
    [(4.02, "4", None), (4.422, "4.4", None), (3.02, "4", "own estimate is $1.00 less for 1 call")],
)
def test_claude_codes_own_estimate_shows_us_inference_and_other_differences(acme, exporter, estimate, cost, notice):
    exporter.send("logs", log(CLAUDE_CODE | {"cost_usd": estimate}))
    assert Decimal(acme.summary()["input_cost_usd"]) == Decimal(cost)
    page = acme.member("viewer").read("")
    assert notice in page if notice else "Costs differ" not in page


@pytest.mark.parametrize("media_type", [JSON, PROTOBUF])
def test_records_that_look_like_calls_and_cannot_be_used_are_shown_by_source(acme, media_type):
    agent = span({"llm.usage.inputTokens": 5})
    records = [
        *(span({"acme.prompt_tokens": 5, "acme.model": "c4nary"}) for _ in range(2)),
        span(BARE | {"acme.cache_hit_tokens": 5}),
        span(BARE | {"gen_ai.request.model": None}),
        # None of these is a lost call.
        *(agent, span(CHAT, parent=agent), span({"http.route": "/"})),
        span(BARE | {"gen_ai.operation.name": "embeddings"}),
    ]
    document = export("traces", records, {"service.name": "planner"})
    document["resourceSpans"][0]["scopeSpans"][0]["scope"] = {"name": "@acme/tracing"}
    for _ in range(2):
        Exporter(acme.agent.key, media_type).post("traces", encoded("traces", document, media_type))
    problems = list(_data_problems())
    assert [problem.partition(" in 7 days")[0] for problem in problems] == [
        "acme/prod: Records from acme.tracing had token counts, and were not recognised as model calls: 4",
        "acme/prod: Records from acme.tracing named no model: 2",
        "acme/prod: Records from acme.tracing were stored without their cache counts,"
        " which have names that holacache does not know: 2",
    ]
    page = acme.member("viewer").read("")
    assert all(problem.removeprefix("acme/prod: ") in page for problem in problems)
    assert "c4nary" not in page


def test_a_header_that_the_exporter_did_not_decode_is_accepted(acme):
    headers = {"Authorization": f"Bearer%20{acme.agent.key}"}
    assert acme.agent.send("POST", "/v1/logs", {}, headers).status_code == 200


def test_the_docs_list_every_attribute_that_is_read():
    _, _, allow_list = (REPOSITORY / "docs/otlp.md").read_text().partition("## Attributes that are read")
    assert set(re.findall(r"`([^`]+)`", allow_list)) == FIELDS.keys()


def test_the_docs_collector_keeps_every_attribute_of_a_span_that_is_read():
    kept = re.search(r'keep_matching_keys\(span.attributes, "(.*)"\)', (REPOSITORY / "docs/otlp.md").read_text())[1]
    of_spans = [name for name, (field, _) in FIELDS.items() if not field.startswith(("tool.", "event", "service"))]
    assert [name for name in of_spans if not re.match(kept, name)] == []
    assert not re.match(kept, "gen_ai.input.messages")


def test_spans_that_a_gateway_gives_one_id_are_calls_of_their_own(acme, exporter):
    for _ in range(3):
        exporter.send("traces", span(CHAT | {"gen_ai.response.id": "relay"}))
    assert len(stored(acme)) == 3


def test_a_logs_ttl_outlasts_a_fuller_report_that_has_none(acme, exporter, tmp_path):
    usage = {"input_tokens": 0, "output_tokens": 1, "cache_creation": {"ephemeral_1h_input_tokens": 100_000}}
    import_into(
        acme, "claude-code", save(tmp_path / "a.jsonl", reply(0, "msg_1", 0, 100_000, usage=usage, requestId="r1"))
    )
    counts = {"input_tokens": 0, "cache_creation_tokens": 100_000, "output_tokens": 9}
    exporter.send("logs", log(CLAUDE_CODE | counts | {"model": "claude-sonnet-4-6", "request_id": "r1"}))
    assert acme.summary()["input_cost_usd"] == "0.6"


def test_pydantic_ai_leaves_out_the_zeros_of_a_miss(acme, exporter):
    call = {"gen_ai.operation.name": "chat", "gen_ai.system": "openai", "gen_ai.request.model": "gpt-5.4"}
    document = export("traces", [span(call | {"gen_ai.usage.input_tokens": 9000})])
    document["resourceSpans"][0]["scopeSpans"][0]["scope"] = {"name": "pydantic-ai"}
    exporter.post("traces", encoded("traces", document, PROTOBUF))
    assert acme.summary()["input_cost_usd"] == "0.0225"


@pytest.mark.parametrize(
    "record",
    [
        span({"ai.operationId": "ai.streamText.doStream", "ai.usage.inputTokens": 9}, name="ai.streamText.doStream"),
        span(
            {"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 9, "gen_ai.usage.cache_read.input_tokens": 1}
            | {"acme.cache_write_tokens": 5}
        ),
    ],
)
def test_a_call_or_a_write_in_an_unknown_form_is_counted_as_unused(acme, exporter, record):
    exporter.send("traces", record)
    assert len(list(_data_problems())) == 1
