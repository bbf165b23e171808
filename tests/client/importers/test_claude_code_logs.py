"""Which lines of Claude Code's logs are one call, whose call it is, and what it cost."""

from decimal import Decimal
from itertools import permutations

import msgspec
import pytest

from holacache_client.importers import claude_code
from holacache_client.importers.imported_calls import ImportedCalls
from tests.client.importers.logs import calls_by_run, gather, import_into, reply, save
from tests.organisation import SONNET, event

PROMPT = {"type": "user", "sessionId": "main", "message": {"content": "Go on."}}
RESULT = {"type": "user", "sessionId": "main", "message": {"content": [{"type": "tool_result"}]}}
COMPACTION = {"type": "system", "subtype": "compact_boundary", "sessionId": "main"}


def behind_a_gateway(folder, message_id, has_request_ids):
    def line(seconds, request, *arguments, **fields):
        request_id = f"req_{request}" if has_request_ids else None
        return reply(seconds, message_id, *arguments, requestId=request_id, **fields)

    first = [line(1, 1, 0, 5000), RESULT, line(3, 1, 0, 5000, usage={"output_tokens": 70}), PROMPT, line(9, 2, 5000)]
    return save(folder / "a.jsonl", *first), save(folder / "b.jsonl", line(60, 3, 0, 5000, session="other"))


@pytest.mark.parametrize("message_id", ["relay", "msg_01TheSameForEveryReply00"])
@pytest.mark.parametrize("has_request_ids", [False, True])
def test_one_id_for_every_reply_still_makes_a_call_of_each(acme, tmp_path, message_id, has_request_ids):
    behind_a_gateway(tmp_path, message_id, has_request_ids)
    # As the first release imported them.
    for number in (1, 2, 3):
        request_id = f"req_{number}" if has_request_ids else None
        acme.report(event(id=message_id, source="import", provider_request_id=request_id, write=5000, **SONNET))
    assert acme.summary()["calls"] == 1

    assert import_into(acme, "claude-code", tmp_path) == {"accepted": 2, "duplicates": 1, "rejected": []}
    assert import_into(acme, "claude-code", tmp_path)["accepted"] == 0
    acme.report(event(id=message_id, source="import", write=5000, **SONNET))
    assert calls_by_run(acme) == {"main": 2, "other": 1}
    assert acme.summary()["tokens"] == {"uncached": 6, "cache_read": 5000, "cache_write": 10000, "output": 88}


def test_a_watch_corrects_the_first_call_once_its_id_proves_to_be_reused(acme, tmp_path):
    imported = ImportedCalls(claude_code.Logs())
    lines = [reply(1, "msg_same", 0, 5000), reply(9, "msg_same", 5000)]
    for count in (1, 2):
        save(tmp_path / "a.jsonl", *lines[:count])
        imported.read([tmp_path], is_growing=True)
        acme.report(*msgspec.to_builtins(list(imported.unsent)))
        imported.forget_events()
        assert acme.summary()["calls"] == count


@pytest.mark.any_database
def test_a_copy_leaves_the_call_in_its_own_run_whichever_file_is_imported_first(acme, tmp_path):
    call = reply(1, "msg_1", 0, 5000, requestId="req_1")
    aside = {"requestId": "req_9", "isSidechain": True, "agentId": "aside_question-1"}
    files = [
        save(tmp_path / "main.jsonl", call, reply(900, "msg_2", 0, 5100)),
        save(tmp_path / "zz.jsonl", call | {"sessionId": "zz", "forkedFrom": {"sessionId": "yy"}}),
        save(tmp_path / "aside.jsonl", call | aside),
    ]
    for number, order in enumerate(permutations(files)):
        key = acme.new_workspace(f"w{number}")
        for path in order:
            acme.report(*msgspec.to_builtins(list(gather("claude-code", path).unsent)), through=key)
        assert acme.summary(workspace=f"w{number}")["invalidation_reasons"] == {"expired": 1}
    assert {event["session"] for event in acme.owner.all_of("events")} == {"main"}


def test_the_logs_own_reasons_are_kept(tmp_path):
    def diagnosed(kind):
        return {"diagnostics": {"cache_miss_reason": {"type": kind}}}

    lines = [COMPACTION, reply(1, "msg_1"), COMPACTION, reply(2, "msg_2", agentId="a"), reply(3, "msg_3")]
    lines += [
        reply(4, "msg_4", message=diagnosed("tools_changed")),
        reply(5, "msg_5", message=diagnosed("unavailable")),
    ]
    events = list(gather("claude-code", save(tmp_path / "a.jsonl", *lines)).unsent)
    assert [event.invalidation_reason for event in events] == [None, None, "history", "tools", None]


@pytest.mark.any_database
def test_an_advisor_is_billed_once_and_us_inference_multiplies_with_the_tier(acme, tmp_path):
    advisor = {"type": "advisor_message", "model": "claude-opus-5-6", "input_tokens": 10**6, "output_tokens": 1}
    advisor["cache_read_input_tokens"] = 0
    advised = reply(1, "msg_1", usage={"input_tokens": 0, "iterations": [advisor, advisor]})
    fast = {"input_tokens": 10**6, "inference_geo": "us", "speed": "fast"}
    save(tmp_path / "a.jsonl", advised, advised, reply(2, "msg_2", message={"model": "claude-opus-5-6"}, usage=fast))
    import_into(acme, "claude-code", tmp_path)
    assert Decimal(acme.summary()["input_cost_usd"]) == 2 * 4 + 4 * 2 * Decimal("1.1")


@pytest.mark.parametrize(
    ("model", "provider"),
    [
        ("deepseek-v4-flash", "deepseek"),
        ("GLM-5.1", "zhipuai"),
        ("gpt-5.5", "openai"),
        ("anthropic/claude-sonnet-4.6", "openrouter"),
        ("eu.anthropic.claude-sonnet-4-6", "bedrock"),
        ("claude-haiku-4-5@20251001", "vertex"),
        ("our-alias", "anthropic"),
    ],
)
def test_the_models_id_shows_the_provider(tmp_path, model, provider):
    (call,) = gather("claude-code", save(tmp_path / "a.jsonl", reply(1, "msg_1", message={"model": model}))).unsent
    assert call.provider == provider


def test_usage_that_cannot_be_used_is_counted(tmp_path):
    other_names = reply(1, "msg_1", message={"usage": {"prompt_tokens": 5}})
    save(tmp_path / "a.jsonl", other_names, {"type": "token_usage_record", "payload": {"usage": {"input_tokens": 5}}})
    (tmp_path / "b.jsonl.gz").write_bytes(b"")
    skipped = gather("claude-code", tmp_path).skipped
    assert (skipped.records, skipped.files) == (2, 1)
    assert "a.jsonl, line 1 and 1 more: has token counts in a form" in skipped.messages[1]


def test_equal_replies_to_different_prompts_are_two_calls_under_a_gateways_id(tmp_path):
    log = save(
        tmp_path / "a.jsonl", reply(0, "msg_gateway"), reply(1, "msg_gateway"), PROMPT, reply(900, "msg_gateway")
    )
    assert len(gather("claude-code", log).unsent) == 2


def test_a_line_that_is_repeated_after_a_compaction_does_not_take_its_reason(tmp_path):
    log = save(tmp_path / "a.jsonl", reply(0, "msg_1"), COMPACTION, reply(0, "msg_1"), reply(9, "msg_2"))
    assert [event.invalidation_reason for event in gather("claude-code", log).unsent] == [None, "history"]
