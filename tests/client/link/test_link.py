"""The bundle's lease and the outbox, against a server that misbehaves."""

import hashlib
import time

import msgspec
import pytest

from holacache_client import Holacache
from holacache_client.rules.bundle import Identity
from tests.client.conversations import CLAUDE, LONG, Conversation, marker, marker_count, text
from tests.client.fakes.control import bundle_with
from tests.clock import stopped_at
from tests.installation import free_port
from tests.waiting import eventually

DOWN = (503, {}, {})
REQUEST = Conversation().request("anthropic", CLAUDE)


def call(cache, reply_id=None, **names):
    plan = cache.plan("anthropic", REQUEST, **{"session": "s"} | names)
    cache.report(plan, {"id": reply_id, "usage": {"input_tokens": 5, "cache_read_input_tokens": 2000}})
    return plan


def reason(cache):
    return cache.decide("anthropic", CLAUDE).bypass_reason


def poll(cache):
    cache._runtime._poller.poll()


def test_decisions_come_from_memory_and_polls_send_the_etag(cache, control):
    for _ in range(3):
        call(cache)
    assert (len(control.polls), control.posts) == (1, [])
    poll(cache)
    assert control.polls[1]["If-None-Match"]


def test_the_background_thread_follows_the_policy_and_sends_events(connect, control):
    control.change(poll_seconds=1)
    cache = connect(threads=True)
    call(cache)
    control.settings(mode="disabled")
    eventually(lambda: reason(cache) == "disabled" and control.events)


def test_a_stored_bundle_serves_only_its_key_and_server_and_only_within_its_lease(connect, control):
    connect().close()
    control.outage = DOWN
    assert reason(connect()) is None
    assert reason(connect(key="key-2")) == "policy_unavailable"
    assert reason(connect(url=f"{control.url}/other")) == "policy_unavailable"
    for seconds in (901, -60):
        with stopped_at(time.time() + seconds):
            assert reason(connect()) == "policy_unavailable"


def test_the_constructor_asks_only_when_it_has_no_lease(control, tmp_path):
    for _ in range(2):
        with Holacache("mira", url=control.url, key="k", state_dir=tmp_path, threads=False) as cache:
            assert (reason(cache), len(control.polls)) == (None, 1)


def test_a_304_renews_the_lease(cache):
    with stopped_at(time.time() + 901):
        assert reason(cache) == "policy_unavailable"
        assert cache.ready()


@pytest.mark.parametrize(
    "answer",
    [
        (200, {}, b"<html>Sign in to the wifi</html>"),
        (200, {}, msgspec.json.encode(bundle_with({"format": 2, "revision": 9}, mode="off"))),
        (200, {}, msgspec.json.encode(bundle_with({"revision": 0}, mode="off"))),
        (500, {}, {}),
    ],
    ids=["no bundle", "a newer format", "an older revision", "an error"],
)
def test_a_bad_answer_neither_replaces_the_bundle_nor_renews_it(connect, cache, control, answer):
    control.outage, now = answer, time.time()
    with stopped_at(now + 800):
        poll(cache)
        assert (reason(cache), reason(connect())) == (None, None)
    with stopped_at(now + 901):
        assert reason(cache) == "policy_unavailable"


def test_a_new_epoch_may_go_back(cache, control):
    control.bundle = bundle_with({"revision": 0, "epoch": "restored"}, mode="off")
    poll(cache)
    assert reason(cache) == "off"


def test_a_401_ends_the_lease_at_once_and_for_the_next_process(connect, cache, control):
    control.outage = (401, {}, {})
    poll(cache)
    control.outage = DOWN
    assert (reason(cache), reason(connect())) == ("policy_unavailable",) * 2
    assert call(cache).request is REQUEST


@pytest.mark.parametrize(("mode", "markers"), [("disabled", 0), ("automatic", 1)])
def test_a_bundle_past_its_lease_goes_on_removing_markers(connect, control, mode, markers):
    control.settings(mode=mode)
    cache, control.outage = connect(), (401, {}, {})
    poll(cache)
    plan = cache.plan("anthropic", REQUEST | {"system": [text(LONG, **marker())]}, session="s")
    assert (plan.bypass_reason, marker_count(plan.request)) == ("policy_unavailable", markers)


@pytest.mark.parametrize("settings", [{"url": ""}, {"key": "k\n€"}, {"url": "http://"}, {"url": None}])
def test_without_a_server_calls_go_on_and_are_counted(connect, monkeypatch, caplog, settings):
    monkeypatch.setenv("HOLACACHE_URL", f"http://127.0.0.1:{free_port()}" if settings.get("url", "") is None else "")
    cache = connect(**settings)
    assert [call(cache, run="r").request for _ in range(2)] == [REQUEST] * 2
    summary = cache.run_summary("r")
    assert (summary.hits, summary.tokens["cache_read"], summary.savings_usd) == (2, 4000, None)
    assert caplog.text.count("(policy_unavailable)") == 1
    assert caplog.text.count("Fix: Check the agent's HOLACACHE_URL") == 1


@pytest.mark.parametrize("answer", [DOWN, (429, {}, {}), (401, {}, {}), (200, {}, b"<html>"), (400, {}, b"A proxy's")])
def test_events_outlast_a_fault_and_a_restart(connect, control, answer):
    with connect() as cache:
        control.outage = answer
        call(cache, "msg_1")
        assert not cache.flush(0.05)
        cache.close(0.05)
    control.outage = None
    assert connect().flush()
    assert [event.id for event in control.events] == ["msg_1"]


def test_flush_tries_again_and_obeys_retry_after(cache, control):
    control.event_faults += [DOWN, (429, {}, {})]
    call(cache)
    assert cache.flush()
    control.event_faults += [(429, {"Retry-After": "600"}, {})]
    call(cache)
    assert (cache.flush(), cache.flush(), len(control.posts)) == (False, False, 4)


def test_the_background_backs_off(cache, control):
    control.outage = DOWN
    call(cache)
    for _ in range(5):
        cache._runtime._sending._run(float("inf"))
    assert len(control.posts) == 1


def test_a_batch_that_is_too_large_is_halved(cache, control, sent):
    control.event_faults += [(413, {}, b"")]
    for _ in range(4):
        call(cache)
    assert (len(sent()), len(control.posts)) == (4, 3)


def test_the_outbox_is_bounded_and_counts_what_it_drops(connect, control):
    cache = connect(outbox_limit=3)
    for number in range(5):
        call(cache, f"msg_{number}")
    assert cache.outbox() == (3, 2)
    assert cache.flush()
    assert [event.id for event in control.events] == ["msg_2", "msg_3", "msg_4"]
    control.event_faults += [(200, {}, {"accepted": 0, "rejected": [{"field": "time", "detail": "is ahead"}]})]
    call(cache)
    assert (cache.flush(), connect().outbox()) == (True, (0, 3))


def test_the_outbox_goes_only_to_its_own_workspace_and_survives_a_new_key(connect, control):
    call(connect(), "msg_1")
    own = control.bundle
    control.change(workspace=Identity("w-2", "dev"))
    assert connect(key="another workspace's").flush()
    control.bundle = own
    assert connect(key="another agent's", agent="vega").flush()
    assert control.events == []
    assert connect(key="rotated").flush()
    assert [event.id for event in control.events] == ["msg_1"]


def test_what_is_no_label_is_sent_as_its_hash(cache, sent):
    call(cache, "an id/with spaces", session="ann@example.com", run="Run 7", principal="ann@example.com")
    (event,) = sent()
    names = ("an id/with spaces", "ann@example.com", "Run 7")
    assert [event.id, event.session, event.run] == [hashlib.sha256(name.encode()).hexdigest() for name in names]
    assert event.principal != event.session
    assert cache.run_summary("Run 7").calls == 1


def test_ids_that_a_local_server_repeats_are_not_trusted(cache, sent):
    for _ in range(2):
        cache.report(cache.plan("ollama", {"model": "llama", "messages": []}), {"id": "chatcmpl-7"})
    assert len({event.id for event in sent()}) == 2


def test_report_takes_a_stream_an_error_or_a_status_and_counts_a_plan_once(cache, sent):
    opening = {"type": "message_start", "message": {"id": "msg_1", "usage": {"cache_read_input_tokens": 9}}}
    plans = [cache.plan("anthropic", REQUEST, session="s") for _ in range(4)]
    cache.report(plans[0], [opening, {"type": "message_stop"}])
    cache.report(plans[0], status="failed")
    cache.report(plans[1], [opening])
    cache.report(plans[2], {"type": "error", "error": {"message": LONG}})
    cache.report(plans[3], status="cancelled")
    assert [event.outcome for event in sent()] == ["hit", "failed", "failed", "cancelled"]
