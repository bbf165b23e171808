"""The state file, and real processes that share it."""

import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

import pytest

from holacache_client.state import call_log, database, spool
from tests.client.conversations import Conversation
from tests.client.routes import ROUTES
from tests.clock import TODAY, stopped_at
from tests.waiting import eventually

PRELUDE = """
import os, sys, time
from holacache_client import Holacache
cache = Holacache(agent="mira")
def call(name):
    plan = cache.plan("anthropic", {"model": "claude-opus-5", "system": "x" * 9000, "messages": []}, session="s")
    cache.report(plan, {"id": name, "usage": {"input_tokens": 1}})
    return plan
"""


def call(cache):
    plan = cache.plan("anthropic", Conversation().request("anthropic", "claude-opus-5"), session="s", run="r")
    cache.report(plan, {"usage": {"cache_read_input_tokens": 1}})
    return plan


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state" / "prompt-cache.sqlite3"


@pytest.fixture
def environment(control, state):
    return os.environ | {
        "HOLACACHE_URL": control.url,
        "HOLACACHE_KEY": "key-1",
        "HOLACACHE_STATE_DIR": str(state.parent),
    }


@pytest.fixture
def program(environment):
    def start(script, *arguments):
        return subprocess.Popen([sys.executable, "-c", PRELUDE + script, *arguments], env=environment)

    return start


@contextmanager
def locked(state):
    with closing(sqlite3.connect(state, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def spooled(state):
    return list(state.parent.glob("*.waiting_*"))


def log_bytes(state):
    return Path(f"{state}-wal").stat().st_size


def test_state_is_owner_only_and_holds_no_text_or_key(cache, provider, control, state, caplog):
    secret = "canary-7f3a"
    conversation = Conversation(secret * 900, [secret], secret, [("user", secret), ("tools", [secret])])
    for route in (ROUTES["anthropic"], ROUTES["chat"]):
        route.send(
            route.connect(cache, provider.url, session=f"{secret}@x", principal=secret, profile=secret), conversation
        )
    files = list(state.parent.iterdir())
    assert not any(path.stat().st_mode & 0o077 for path in (state.parent, *files))
    stored = b"".join(path.read_bytes() for path in files)
    assert cache.flush()
    assert control.events[0].segments[0].hash.encode() in stored
    assert not any(text in f"{stored}{control.events}{caplog.text}" for text in (secret, "key-1"))


@pytest.mark.parametrize("damage", ["all", "pages"])
def test_a_corrupt_file_is_kept_and_the_client_runs_cold(connect, control, state, damage):
    with connect() as cache:
        call(cache)
    content = state.read_bytes()
    damaged = (content[:4096] if damage == "pages" else b"").ljust(len(content), b"\xa5")
    state.write_bytes(damaged)
    with connect() as cache:
        assert call(cache).bypass_reason is None
        assert cache.run_summary("r").calls == 1
    (kept,) = [path for path in state.parent.glob("prompt-cache.sqlite3.corrupt-*") if path.name[-1].isdigit()]
    assert (kept.read_bytes(), len(control.events)) == (damaged, 2)


def test_a_folder_that_cannot_be_written_means_memory_only(connect, control, tmp_path, caplog):
    # Not even root can make a folder inside a file.
    (tmp_path / "file").touch()
    cache = connect(state_dir=tmp_path / "file" / "state")
    assert call(cache).bypass_reason is None
    assert (cache.run_summary("r").hits, len(control.events)) == (1, 1)
    assert "in memory only" in caplog.text


def test_a_newer_versions_file_is_left_as_it_is(connect, state):
    connect().close()
    with closing(sqlite3.connect(state)) as connection:
        connection.execute("PRAGMA user_version = 99")
    content = state.read_bytes()
    with connect() as cache:
        assert call(cache).bypass_reason is None
    assert state.read_bytes() == content


def test_a_locked_file_loses_no_call(cache, sent, state):
    with locked(state):
        assert call(cache).bypass_reason is None
        assert not cache.flush(0.05)
        assert [path.stat().st_mode & 0o777 for path in spooled(state)] == [0o600]
    assert (len(sent()), spooled(state)) == (1, [])


def test_a_call_waits_in_memory_if_it_cannot_be_spooled(cache, sent, state, monkeypatch):
    monkeypatch.setattr(spool, "_PREFIX", "too long for a name" * 20)
    with locked(state):
        call(cache)
    assert len(sent()) == 1


def test_a_spooled_call_counts_once_although_its_file_outlasts_the_commit(cache, connect, control, state, monkeypatch):
    with locked(state):
        call(cache)
    with monkeypatch.context() as patch:
        patch.setattr(spool, "remove", lambda path: None)
        cache.flush(0.05)
    assert (connect().run_summary("r").calls, len(control.events), spooled(state)) == (1, 1, [])


def test_a_spooled_call_that_was_cut_short_is_counted_as_dropped(cache, state):
    with locked(state):
        call(cache)
    (path,) = spooled(state)
    path.write_bytes(path.read_bytes()[:40])
    cache.flush()
    assert cache.outbox() == (1, 0)
    with stopped_at(TODAY + timedelta(days=1)):
        cache.flush()
    assert cache.outbox() == (0, 1)


def test_calls_past_the_limit_of_a_locked_file_are_counted_for_every_process(connect, control, state):
    with connect(outbox_limit=2) as cache, locked(state):
        for _ in range(5):
            call(cache)
    assert (len(control.events), connect().outbox()) == (2, (0, 3))


def test_a_backlog_is_written_and_pruned_in_several_transactions(connect, state, monkeypatch):
    monkeypatch.setattr(call_log, "_ROWS_AT_ONCE", 2)
    cache = connect()
    assert cache.flush()
    with locked(state):
        for _ in range(5):
            call(cache)
    assert cache.run_summary("r").calls == 5
    with stopped_at(TODAY + timedelta(days=31)):
        assert connect().run_summary("r").calls == 0


def test_a_thread_keeps_the_log_small(connect, state, monkeypatch):
    monkeypatch.setattr(database, "_LARGE_LOG_BYTES", 100_000)
    cache = connect()
    for _ in range(20):
        call(cache)
    assert log_bytes(state) > 100_000
    connect(threads=True, key="key-2", agent="other")
    eventually(lambda: log_bytes(state) < 100_000)


@pytest.mark.parametrize("has_reader", [False, True])
def test_the_log_stops_growing_with_no_thread_and_under_a_long_read(cache, sent, state, monkeypatch, has_reader):
    monkeypatch.setattr(database, "_FULL_LOG_BYTES", 200_000)
    with closing(sqlite3.connect(state, isolation_level=None)) as reader:
        if has_reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM counters").fetchall()
        for _ in range(20):
            call(cache)
        assert log_bytes(state) < 260_000
        assert bool(spooled(state)) == has_reader
    assert len(sent()) == 20


@pytest.mark.parametrize("start_method", ["fork", "spawn", "forkserver"])
def test_children_of_multiprocessing_lose_no_event(cache, sent, control, state, environment, start_method):
    command = [sys.executable, Path(__file__).with_name("children.py"), start_method]
    subprocess.run([*command, "orderly"], env=environment, check=True, timeout=60)
    assert [event.id for event in control.events] == ["process", "executor"]
    with locked(state):
        subprocess.run([*command, "abrupt"], env=environment, check=True, timeout=60)
    assert {event.id for event in sent()[2:]} == {"pool-1", "pool-2", "vanished"}
    assert (cache.run_summary("r").calls, cache.outbox()) == (5, (0, 0))


def test_several_processes_share_the_file_and_flush_at_exit(program, control, state):
    programs = [program("for number in range(100): call(f'{sys.argv[1]}{number}')", name) for name in "abcd"]
    assert [each.wait(60) for each in programs] == [0] * 4
    assert len({event.id for event in control.events}) == 400
    assert not list(state.parent.glob("*corrupt*"))


def test_a_killed_process_loses_nothing(program, connect, control):
    control.outage = (503, {}, {})
    assert program("call('msg_1'); os.kill(os.getpid(), 9)").wait(60) == -9
    control.outage = None
    assert connect().flush()
    assert [event.id for event in control.events] == ["msg_1"]


def test_a_forked_child_polls_and_sends_by_itself(program, control):
    control.change(poll_seconds=1, lease_seconds=2)
    script = """
call("before")
if child := os.fork():
    cache.close()
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
time.sleep(2.5)
for _ in range(200):
    if cache.decide("anthropic", "claude-opus-5").emit_markers:
        break
    time.sleep(0.1)
call("child")
os._exit(0 if cache.flush(30) else 1)
"""
    assert program(script).wait(60) == 0
    assert {(event.id, event.bypass_reason) for event in control.events} == {("before", None), ("child", None)}


def test_a_server_that_never_answers_does_not_hold_up_start_or_exit(program, control, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(control, "answer", lambda *request: released.wait(120))
    assert program("assert call('msg_1').bypass_reason == 'policy_unavailable'").wait(60) == 0
    released.set()


def test_no_sdk_and_no_django_is_imported_and_no_thread_is_started_unasked(control, tmp_path):
    script = f"""
import sys, threading, holacache_client
holacache_client.Holacache(url="{control.url}", key="k", state_dir="{tmp_path}", threads=False).flush()
assert not {{"anthropic", "openai", "google.genai", "botocore", "django", "pydantic"}} & set(sys.modules)
assert threading.active_count() == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)
