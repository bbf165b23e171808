"""What keeps one sender, label or event from hurting the others."""

import tracemalloc
from unittest import mock

import pytest
from django.db import connection
from django.utils import timezone

from diagnostics import tasks
from diagnostics.pipeline import analyser
from diagnostics.pipeline.recount import corrections
from diagnostics.pipeline.set_aside import try_again
from diagnostics.storage.store import EventStore
from tenants.models import Workspace
from tests.organisation import M1_PRICE, SONNET, event


def test_a_key_past_its_limit_gets_429_and_no_other_key_or_poll_does(acme, settings):
    settings.REQUESTS_PER_MINUTE = 3
    etag = {"If-None-Match": acme.agent.send("GET", "policy")["ETag"]}
    answers = [
        acme.agent.send("POST", path, body) for path, body in [("events", {"events": []}), ("/v1/traces", {})] * 2
    ]
    assert [answer.status_code for answer in answers] == [200, 200, 429, 429]
    assert all(0 < int(answer["Retry-After"]) <= 20 for answer in answers[2:])
    assert acme.agent.send("GET", "policy", headers=etag).status_code == 304
    assert acme.owner.send("GET", "summary").status_code == 200


def test_a_runaway_label_is_capped_and_the_totals_hold(acme, stranger, settings):
    events = [event(read=1000, agent=f"a{n}", **SONNET) for n in range(40)]
    events += [event(read=1, model=f"m{n}") for n in range(40)]
    events += [event(read=1000, agent="late", provider="anthropic", model="claude-opus-5-5")]
    stranger.report(*events)
    settings.MAX_SERIES = 20
    for some in (events[:40], events[40:], events):
        acme.report(*some)
    assert acme.summary() == stranger.summary()
    agents = {group["agent"]: group["calls"] for group in acme.summary(group_by="agent")["groups"]}
    assert (len(agents), agents["_other"]) == (21, 61)
    assert len(acme.summary(group_by="model")["groups"]) == 4


def test_past_the_cap_a_bound_key_completes_its_call_and_no_violation_is_invented(acme, settings):
    settings.MAX_SERIES = 1
    acme.consent(model="claude-brand-new", max_retention_seconds=None)
    acme.report(event(), event(model="m2"))
    call, bound = (
        {"time": timezone.now().isoformat(), "provider": "anthropic", "model": "claude-brand-new"},
        acme.key("agent", agent="mira"),
    )
    acme.report(event(id="c", usage=None, requested=True, **call), through=bound)
    acme.report(event(id="c", read=5, **call), through=bound)
    assert acme.summary(agent="mira", seat="_other")["tokens"]["cache_read"] == 5
    assert [each["class"] for each in acme.owner.get("compliance")["findings"]] == ["unverifiable"]


def test_each_tenant_has_a_turn_before_any_has_a_second(acme, stranger):
    for sender in [acme.new_workspace(f"w{number}") for number in range(8)] + [stranger.agent]:
        acme.report(event(), through=sender)
    with (
        mock.patch.object(tasks.settle_workspace, "apply_async") as queue,
        mock.patch.object(tasks.check_tenants, "apply_async"),
    ):
        tasks.sweep()
    assert {call.args[0][0] for call in queue.call_args_list[:2]} == {acme.id, stranger.id}


def test_one_tenants_backlog_does_not_hold_up_anothers_figures(acme, stranger):
    for _ in range(5):
        acme.report(*(event(read=1) for _ in range(500)))
    stranger.report(event(read=1))
    with (
        mock.patch.object(tasks, "_TURN_SECONDS", 0),
        mock.patch.object(tasks.check_tenants, "apply_async"),
        mock.patch.object(tasks.settle_workspace, "apply_async", lambda ids, expires: tasks.settle_workspace(*ids)),
    ):
        tasks.sweep()
    figures = [each.owner.get("summary") for each in (acme, stranger)]
    assert [(each["calls"], each["pending"]) for each in figures] == [(2000, 500), (1, 0)]


def test_an_event_that_makes_the_job_raise_is_set_aside_shown_and_tried_again(acme, stranger, caplog):
    events = [event(n, read=5, write=n, session="s") for n in range(9)]
    note_entry = analyser._note_entry

    def faulty(previous, call, *rest):
        if call.call_id == events[4]["id"]:
            raise ValueError("c4nary")
        note_entry(previous, call, *rest)

    for organisation in (acme, stranger):
        organisation.owner.post("prices", M1_PRICE)
        organisation.report(*events)
    with mock.patch.object(analyser, "_note_entry", faulty):
        assert acme.summary()["calls"] == 8
        for organisation in (acme, stranger):
            organisation.report(events[4] | {"usage": events[4]["usage"] | {"output": 7}})
        assert acme.summary()["calls"] == 8
    assert [(each["id"], each["error"]) for each in acme.owner.all_of("set-aside")] == [(events[4]["id"], "ValueError")]
    assert "the job failed on 1 call" in acme.member("viewer").read("")
    assert ("is set aside" in caplog.text, "c4nary" in caplog.text) == (True, False)
    with acme.scope():
        assert try_again(EventStore(workspace := Workspace.objects.get())) == 1
    assert (acme.summary(), acme.owner.all_of("set-aside")) == (stranger.summary(), [])
    with acme.scope():
        assert list(corrections(workspace)) == []


@pytest.mark.skipif(connection.vendor != "sqlite", reason="Only SQLite loses this when a table is altered.")
def test_the_large_tables_are_kept_once(db):
    found = connection.cursor().execute("SELECT name FROM sqlite_master WHERE sql LIKE '%WITHOUT ROWID'").fetchall()
    assert {name for (name,) in found} == {f"diagnostics_{name}" for name in ("event", "receipt", "rollup", "finding")}


def test_a_long_run_is_summed_without_holding_its_calls(acme):
    def peak_after(batches):
        for _ in range(batches):
            acme.report(*(event(read=1, run="nightly") for _ in range(1000)))
        acme.run_job()
        acme.report(event(60, read=1, run="nightly"))
        acme.agent.get("runs/nightly")
        tracemalloc.start()
        try:
            return acme.agent.get("runs/nightly")["calls"], tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    (few, early), (many, late) = peak_after(4), peak_after(4)
    assert (few, many) == (4001, 8002)
    assert late < 1.4 * early


def test_a_runs_page_says_when_it_leaves_calls_out(acme):
    acme.report(*(event(seconds, read=1, run="r") for seconds in range(3)))
    viewer, page = acme.member("viewer"), "runs/timeline?workspace=prod&run=r"
    assert "of the first" not in viewer.read(page)
    with mock.patch("diagnostics.reports.pages.runs._MOST_CALLS", 2):
        assert "Timeline of the first 2 calls" in viewer.read(page)


@pytest.mark.parametrize("adds_output", [False, True])
def test_a_repeat_past_the_series_cap_keeps_its_place_in_its_session(acme, settings, adds_output):
    settings.MAX_SERIES = 1
    calls = [
        event(turn, read=100 * turn, write=100, agent=f"a{agent}", seat="chat", session="s")
        for agent in range(5)
        for turn in range(6)
    ]
    acme.report(*calls)
    assert acme.summary()["invalidation_reasons"] == {}
    if adds_output:
        calls = [call | {"usage": call["usage"] | {"output": 3}} for call in calls]
    assert acme.report(*calls[::2])["duplicates"] == 15
    summary = acme.summary()
    assert (summary["calls"], summary["invalidation_reasons"]) == (30, {})
    assert summary["tokens"]["output"] == 45 * adds_output
