"""`holacache-agent import`, and how a watch resumes."""

import gzip
import json
from unittest.mock import Mock

import httpx2
import pytest
from typer.testing import CliRunner

from holacache.cli.imports import app
from holacache_client.cli import importing
from holacache_client.importers.store import Store
from tests.client.importers.logs import Rollout, calls_by_run, reply, save

pytestmark = pytest.mark.any_database


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def watch(laptop, logs, monkeypatch):
    """Starts a watch, and stops it after one round. Returns the counts of new and repeated calls that it sent."""
    monkeypatch.setattr(importing, "signal", Mock())
    monkeypatch.setattr(importing, "time", Mock(sleep=Mock(side_effect=KeyboardInterrupt)))

    def run(tool="claude-code", warning=""):
        result = laptop.run("import", tool, logs, "--watch", "--json")
        assert result.status == 0
        assert warning in result.err
        return tuple(json.loads(result.out).values()) if result.out else (0, 0)

    return run


def replies(*numbers):
    return [reply(number, f"msg_{number:024}") for number in numbers]


def test_both_commands_give_the_same_events_and_the_clients_labels(laptop, logs, monkeypatch):
    save(logs / "a.jsonl", *Rollout(model_provider="Our Proxy").call(1, 100).lines)
    monkeypatch.setenv("HOLACACHE_TEAM", "Data Platform")
    arguments = ["codex", str(logs), "--dry-run", "--user", "Ann Lee"]
    printed = laptop.run("import", *arguments).out
    assert printed == CliRunner().invoke(app, arguments).stdout
    assert [json.loads(printed)[name] for name in ("provider", "team", "user")] == [
        "openai",
        "Data-Platform",
        "Ann-Lee",
    ]


def test_a_reporter_key_imports_and_no_prices_are_shown(acme, laptop, logs, monkeypatch):
    monkeypatch.setenv("HOLACACHE_KEY", acme.key("reporter").key)
    assert "no .jsonl logs" in laptop.run("import", "claude-code", logs).err
    save(logs / "a.jsonl", *replies(1, 2))
    result = laptop.run("import", "claude-code", logs)
    assert (result.status, result.out.splitlines()[0]) == (0, "2 calls in 1 file: 2 new, 0 already on the server.")


def test_a_watch_resumes_where_it_stopped_for_each_key(acme, watch, logs, monkeypatch):
    path = save(logs / "a.jsonl", *replies(1, 2, 3))
    whole = path.read_text()
    path.write_text(whole[:-30])
    assert [watch(), watch()] == [(2, 0), (0, 0)]
    path.write_text(whole)
    assert watch() == (1, 0)
    monkeypatch.setenv("HOLACACHE_KEY", acme.new_workspace("other").key)
    assert watch() == (3, 0)


def test_a_file_that_is_not_the_one_it_was_is_read_from_its_start(watch, logs, tmp_path):
    path = save(logs / "a.jsonl", *replies(1, 2))
    assert watch() == (2, 0)
    save(path, *replies(3))
    assert watch() == (1, 0), "truncated"
    save(path, *replies(4, 5, 6))
    assert watch() == (3, 0), "emptied, and filled beyond its old size"
    save(tmp_path / "new", *replies(7, 4, 5, 6)).replace(path)
    assert watch() == (1, 3), "replaced"


def test_calls_wait_for_the_server_through_a_restart_and_the_loss_of_their_log(laptop, watch, logs):
    path = save(logs / "a.jsonl", *replies(1, 2))
    laptop.is_online = False
    assert watch(warning="The calls are kept") == (0, 0)
    path.unlink()
    laptop.is_online = True
    assert [watch(), watch()] == [(2, 0), (0, 0)]


def test_a_damaged_busy_or_unwritable_checkpoint_costs_no_call(watch, logs, tmp_path, monkeypatch):
    save(logs / "a.jsonl", *replies(1))
    watch()
    (checkpoint,) = (tmp_path / "state").glob("*.sqlite3")
    checkpoint.write_bytes(checkpoint.read_bytes()[:5000])
    assert [watch(warning="was damaged"), watch()] == [(0, 1), (0, 0)]
    of_another_watch = Store(checkpoint)
    assert watch(warning="another one is watching") == (0, 1)
    of_another_watch.close()
    monkeypatch.setenv("HOLACACHE_STATE_DIR", str(checkpoint))
    assert watch(warning="will not remember where it stops") == (0, 1)


def test_a_restarted_watch_knows_what_earlier_lines_and_files_showed(acme, watch, logs):
    parent = Rollout().call(10, 5000, has_turn_id=False)
    save(logs / "a.jsonl", *parent.lines)
    assert watch("codex") == (1, 0)
    child = parent.fork(100).call(110, 7000, has_turn_id=False)
    save(logs / "b.jsonl", *child.lines)
    save(logs / "a.jsonl", *parent.call(120, 6000, has_turn_id=False).lines)
    assert watch("codex") == (2, 1)
    assert calls_by_run(acme) == {parent.id: 2, child.id: 1}


def test_a_restarted_watch_notices_that_a_gateway_reuses_an_id(acme, watch, logs):
    for seconds, name in enumerate("ab"):
        save(logs / f"{name}.jsonl", reply(seconds, "msg_01TheSameForEveryReply00", read=seconds, session=name))
        watch()
    assert calls_by_run(acme) == {"a": 1, "b": 1}


def test_a_watch_follows_a_downgrade_of_the_server(laptop, watch, logs, monkeypatch):
    sent_events = []

    def answer_as_the_first_release(request):
        if request.url.path.endswith("/key"):
            return httpx2.Response(200, json={"tenant": "acme", "role": "agent"})
        sent_events.extend(json.loads(gzip.decompress(request.content))["events"])
        return httpx2.Response(200, json={"accepted": 0, "duplicates": 0, "rejected": []})

    def downgrade_after_one_round(seconds):
        monkeypatch.setattr(laptop, "answer", answer_as_the_first_release)
        save(logs / "b.jsonl", *replies(2))
        importing.time.sleep.side_effect = KeyboardInterrupt

    importing.time.sleep.side_effect = downgrade_after_one_round
    save(logs / "a.jsonl", *replies(1))
    watch()
    assert ["original" in event for event in sent_events] == [False]
