import json
from decimal import Decimal

import pytest

from holacache_client.importers import claude_code, codex
from holacache_client.importers.imported_calls import ImportedCalls
from holacache_client.rules.shipped_capabilities import SHIPPED_CATALOG
from tests.waiting import eventually


def line(message_id="msg_1", output=5, model="claude-sonnet-4-6", **fields):
    usage = {
        "input_tokens": 3,
        "cache_read_input_tokens": 10**6,
        "cache_creation_input_tokens": 0,
        "output_tokens": output,
    }
    message = {
        "id": message_id,
        "model": model,
        "usage": usage,
        "content": [{"type": "text", "text": "a secret reply"}],
    }
    entry = {"type": "assistant", "timestamp": "2026-12-01T10:00:00.000Z", "sessionId": "s1", "cwd": "/home/me/secret"}
    return json.dumps(entry | {"message": message} | fields)


def imported(folder, file_format=None, **files):
    for name, content in files.items():
        (folder / f"{name}.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
    gathered = ImportedCalls(file_format or claude_code.Logs())
    gathered.read([folder])
    return gathered


def test_a_call_is_one_message_id_across_lines_and_files(tmp_path):
    first = [line(output=1, requestId="req_1"), line(output=90, timestamp="2026-12-01T10:00:09Z")]
    others = [
        line("msg_2", model="<synthetic>"),
        json.dumps({"type": "user", "message": "hello", "toolUseResult": {"usage": {"input_tokens": 5}}}),
        json.dumps({"type": "summary", "summary": "a secret"}),
        line("msg_bdrk_3", agentId="a7"),
    ]
    gathered = imported(tmp_path, a="\n".join(first), copy=line(output=4), b="\n".join(others), empty="")
    call, by_sub_agent = gathered.unsent
    assert (call.usage.output, call.time.second, call.provider_request_id, call.source) == (90, 0, "req_1", "import")
    assert (call.agent, call.run, call.session, call.provider) == ("claude-code", "s1", "s1", "anthropic")
    assert (by_sub_agent.run, by_sub_agent.session, by_sub_agent.provider) == ("s1", "s1:a7", "bedrock")
    assert gathered.skipped.messages == []


@pytest.mark.parametrize("save", [lambda t: "\ufeff" + t, lambda t: t.replace("\n", "\r\n"), lambda t: f"\n{t}\n  \n"])
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, save):
    gathered = imported(tmp_path, log=save(f"{line()}\n{line('msg_2')}\n"))
    assert ([event.id for event in gathered.unsent], gathered.skipped.messages) == (["msg_1", "msg_2"], [])


def test_text_that_is_cut_in_the_middle_of_an_emoji_costs_no_call(tmp_path):
    """JavaScript writes half of a surrogate pair as an escape, which strict parsers refuse."""
    gathered = imported(tmp_path, log=line(summary="cut \ud83d") + "\n")
    assert (len(gathered.unsent), gathered.skipped.messages) == (1, [])


def test_what_cannot_be_read_is_named_and_the_rest_goes_in(tmp_path):
    (tmp_path / "gone.jsonl").symlink_to(tmp_path / "nowhere")
    gathered = imported(
        tmp_path,
        cut=f"{line()}\n{line('msg_2')[:90]}",
        odd=f"a secret\n[1]\n{line('msg_3', timestamp='a secret')}\n{line('msg_4')}\n",
        wide=f"{line('msg_5')}\n".encode("utf-16"),
    )
    assert [event.id for event in gathered.unsent] == ["msg_1", "msg_4"]
    assert [text.removeprefix(f"{tmp_path}/") for text in gathered.skipped.messages] == [
        "cut.jsonl, line 2: cut off",
        "gone.jsonl: cannot be read (No such file or directory)",
        "odd.jsonl, line 1: not JSON in UTF-8",
        "odd.jsonl, line 2: not a log entry",
        "odd.jsonl, line 3: time must be an RFC 3339 time with its offset, such as 2026-12-25T10:00:00Z",
        "wide.jsonl, line 1 and 1 more: not JSON in UTF-8",
    ]
    assert (gathered.skipped.files, gathered.skipped.records) == (1, 6)


def test_the_command_finds_claude_codes_own_folder_and_report_filters(live_tenant):
    logs = live_tenant.folder / ".claude/projects/app"
    logs.mkdir(parents=True)
    (logs / "s1.jsonl").write_text(
        f"{line(model='claude-sonnet-4-6[1m]')}\n{line('msg_2', model='zz9')}\n{line()[:50]}"
    )

    printed = live_tenant.output("import", "claude-code", HOME=str(live_tenant.folder), CLAUDE_CONFIG_DIR="")
    for expected in (
        "claude-sonnet-4-6[1m]",
        "$2.70",
        "Cached",
        "at API list prices",
        "for want of a list price: 1 call.",
        "line 3: cut off",
    ):
        assert expected in printed
    live_tenant.settled_summary()
    assert "$2.70" in live_tenant.output(
        "report", "--tenant", live_tenant.tenant, "--agent", "claude-code", "--to", "2026-12-02"
    )
    assert live_tenant.output("report", "--tenant", live_tenant.tenant, "--from", "2026-12-02") == "No calls match.\n"

    for arguments, env, fix in [
        (("import", "claude-code", "nowhere"), {}, "no .jsonl logs in nowhere"),
        (("import", "claude-code", logs), {"HOLACACHE_KEY": ""}, "holacache init"),
        (("import", "claude-code", logs), {"HOLACACHE_KEY": "hck_wrong"}, "Check HOLACACHE_KEY"),
        (("report", "--tenant", live_tenant.tenant), {"HOLACACHE_ADMIN_KEY": ""}, "this needs viewer"),
        (("report", "--tenant", live_tenant.tenant, "--from", "yesterday"), {}, "from: must be a date"),
        (("report", "--tenant", live_tenant.tenant, "--month", "9999-12"), {}, "--month must be before"),
        (("import", "openai-usage", "--to", "0001-01-05"), {}, "--to is too far in the past"),
    ]:
        result = live_tenant.run(*arguments, **env)
        assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
        assert fix in result.stderr


def test_real_logs_imported_twice_give_their_known_totals(live_tenant, shared_data):
    first, second = (live_tenant.output("import", "claude-code", shared_data / "agent-logs/claude-code") for _ in "12")
    assert "878 new, 0 already" in first
    assert "0 new, 878 already" in second
    assert "$137.19" in second

    summary = live_tenant.settled_summary()
    assert summary["outcomes"] == {"hit": 811, "miss": 67, "unknown": 0, "bypassed": 0, "failed": 0, "cancelled": 0}
    assert summary["tokens"] == {"uncached": 60832, "cache_read": 36970931, "cache_write": 2465217, "output": 181363}
    assert summary["invalidation_reasons"] == {"expired": 12, "model": 4, "unexplained": 31}
    assert [f"{Decimal(summary[name]):.2f}" for name in ("input_cost_usd", "savings_usd")] == ["29.11", "137.19"]
    assert (summary["calls"], summary["unpriced_calls"], summary["output_cost_usd"]) == (878, 0, "4.304935")
    assert json.loads(live_tenant.output("report", "--tenant", live_tenant.tenant, "--json")).items() >= summary.items()


def codex_log(session, *totals, turn="t1"):
    def entry(second, kind, **payload):
        return json.dumps({"timestamp": f"2026-12-01T10:00:{second:02}Z", "type": kind, "payload": payload}) + "\n"

    text = entry(0, "session_meta", id=session, cwd="/home/me/secret") + entry(
        0, "event_msg", type="token_count", info=None
    )
    for number, total in enumerate(totals):
        last = {"input_tokens": 100, "cached_input_tokens": 60, "output_tokens": 1}
        info = {"total_token_usage": {"input_tokens": total}, "last_token_usage": last}
        text += entry(10 * number, "turn_context", turn_id=turn, model="gpt-5.5")
        text += entry(10 * number + 1, "response_item", type="function_call_output", output="a secret")
        text += entry(10 * number + 4, "response_item", type="reasoning")
        text += entry(10 * number + 5, "event_msg", type="token_count", info=info)
    return text


def test_codex_counts_a_change_of_the_total_once_even_in_a_fork(tmp_path):
    logs = {"a": codex_log("s1", 100, 100, 200), "fork": codex_log("s2", 100, 100, 200, 300)}
    events = list(imported(tmp_path, codex.Logs(SHIPPED_CATALOG), **logs, other=codex_log("s3", 100, turn="t2")).unsent)
    assert [event.time.second for event in events] == [1, 1, 11, 31]
    assert {(e.agent, e.provider, e.usage.uncached, e.usage.cache_read, e.usage.cache_write) for e in events} == {
        ("codex", "openai", 40, 60, None)
    }


def test_real_codex_logs_give_their_totals_and_a_dry_run_shows_what_goes(live_tenant, shared_data):
    logs = shared_data / "agent-logs/codex"
    shown = live_tenant.output("import", "codex", logs, "--dry-run")
    assert json.loads(live_tenant.output("import", "codex", logs, "--json"))["accepted"] == 485
    summary = live_tenant.settled_summary()
    assert summary["tokens"] == {"uncached": 3150601, "cache_read": 46689152, "cache_write": 0, "output": 223178}

    (live_tenant.folder / "shown.jsonl").write_text(shown)
    assert "0 new, 485 already" in live_tenant.output("import", "events", "shown.jsonl")
    assert live_tenant.settled_summary() == summary


def test_a_growing_log_is_read_on_from_where_it_stopped(tmp_path):
    path, gathered, text = tmp_path / "log.jsonl", ImportedCalls(codex.Logs(SHIPPED_CATALOG)), codex_log("s1", 100, 200)

    def news(content):
        path.write_text(content)
        gathered.forget_events()
        gathered.read([path], is_growing=True)
        return [event.model for event in gathered.unsent]

    assert [news(text[:-20]), news(text), news(text + "\n")] == [["gpt-5.5"], ["gpt-5.5"], []]
    assert news(codex_log("s2", 100)) == ["gpt-5.5"]
    assert gathered.skipped.messages == []


def test_watch_follows_a_folder_through_an_outage(initialised):
    (logs := initialised.folder / "logs").mkdir()
    (logs / "a.jsonl").write_text(line() + "\n")
    initialised.env["HOLACACHE_STATE_DIR"] = str(initialised.folder / "state")
    watcher = initialised.start("import", "claude-code", logs, "--watch")
    eventually(lambda: "The calls are kept" in initialised.log.read_text())
    initialised.serve()
    (logs / "new").mkdir()
    (logs / "new/b.jsonl").write_text(line("msg_2") + "\n")
    eventually(lambda: initialised.settled_summary()["calls"] == 2)
    watcher.terminate()
    assert watcher.wait(30) == 0


def test_labels_come_from_the_options_and_the_release_from_the_log(live_tenant):
    (live_tenant.folder / "log.jsonl").write_text(line(version="2.1.358") + "\n")
    arguments = ("import", "claude-code", "log.jsonl", "--dry-run", "--agent", "coder")
    event = json.loads(live_tenant.output(*arguments, "--user", "ann@example.com", HOLACACHE_TEAM="platform"))
    labels = [event[name] for name in ("agent", "team", "user", "release")]
    assert labels == ["coder", "platform", "ann@example.com", "2.1.358"]
    assert json.loads(live_tenant.output(*arguments, "--team", "Data Platform"))["team"] == "Data-Platform"
