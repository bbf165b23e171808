"""The client gives each published case its reason, as the server does."""

import itertools
import sqlite3
from contextlib import closing
from datetime import timedelta

from holacache_client.renewals.channel import Channel
from tests.cases import every_case
from tests.client.conversations import LONG
from tests.client.fakes.control import bundle_with_renewals
from tests.client.renewals.pauses import Pauses
from tests.clock import TODAY, stopped_at

_reply_ids = (f"reply-{number:016}" for number in itertools.count())


def request_of(call):
    prompt = call["prompt"]
    roles = itertools.cycle(["user", "assistant"])
    messages = [{"role": next(roles), "content": word} for word in prompt["turns"]]
    system = f"{prompt['system']} {LONG}"
    if call["provider"] == "openai":
        tools = [{"type": "function", "name": prompt["tools"], "parameters": {}}]
        return {"model": call["model"], "instructions": system, "input": messages, "tools": tools}
    request = {"model": call["model"], "max_tokens": 9, "system": system, "messages": messages}
    if prompt["tools"]:
        request["tools"] = [{"name": prompt["tools"], "input_schema": {"type": "object"}}]
    return request


def reply_of(call):
    usage = call["usage"]
    if call["provider"] == "openai":
        details = {"cached_tokens": usage["cache_read"], "cache_write_tokens": usage.get("cache_write")}
        total = usage["uncached"] + usage["cache_read"] + usage.get("cache_write", 0)
        return {"id": next(_reply_ids), "usage": {"input_tokens": total, "input_tokens_details": details}}
    split = usage.get("cache_write_by_ttl", {})
    counts = {
        "input_tokens": usage["uncached"],
        "cache_read_input_tokens": usage["cache_read"],
        "cache_creation_input_tokens": usage.get("cache_write"),
        "cache_creation": {
            "ephemeral_5m_input_tokens": split.get("300"),
            "ephemeral_1h_input_tokens": split.get("3600"),
        },
    }
    return {"id": next(_reply_ids), "usage": counts}


def make_call(connect, call, run):
    # A new client each time, which knows of the call before only from its call log.
    with stopped_at(TODAY + timedelta(seconds=call["seconds"])), connect() as cache:
        plan = cache.plan(call["provider"], request_of(call), session=call["session"], run=run)
        assert plan.bypass_reason is None
        cache.report(plan, reply_of(call))
        return cache.run_summary(run)


@every_case("losses")
def test_the_client_gives_the_reason(case, connect, control):
    control.settings(sharing="workspace")
    summaries = [make_call(connect, call, f"r{number}") for number, call in enumerate(case["calls"])]
    assert next(iter(summaries[-1].invalidation_reasons), None) == case["expect"]["reason"]


@every_case("losses", section="renewal_cases")
def test_the_client_gives_the_reason_after_renewals(case, connect, control):
    control.bundle = bundle_with_renewals(sharing="workspace")
    with stopped_at(TODAY) as clock, connect(keep_alive=True, threads=True) as cache:
        pauses = Pauses(cache, provider=None, clock=clock)
        for number, call in enumerate(case["calls"]):
            clock.move_to(TODAY + timedelta(seconds=call["seconds"]))
            cache._runtime._polling.run_now(30)
            plan = cache.plan(call["provider"], request_of(call), session=call["session"], run=f"r{number}")
            renewals = call.get("renewals", [])
            cache._runtime.keeper.offer(plan.keep_alive, plan.request, channel_that_answers(call, renewals))
            cache.report(plan, reply_of(call))
            for renewal in renewals:
                clock.move_to(TODAY + timedelta(seconds=renewal["seconds"]))
                pauses.settle()
            cache.end_session(call["session"])
        reasons = cache.run_summary(f"r{number}").invalidation_reasons
    assert next(iter(reasons), None) == case["expect"]["reason"]
    sent = {event.id for event in control.events if event.purpose}
    assert len(sent) == sum(len(call.get("renewals", [])) for call in case["calls"])


def channel_that_answers(call, renewals):
    waiting = iter(renewals)

    def send(body):
        renewal = next(waiting)
        if "status" in renewal:
            raise ConnectionError
        return reply_of(call | renewal)

    return Channel(send, client_is_closed=lambda: False, account=b"", loop=None)


def test_after_a_snapshot_of_the_first_release_the_server_gives_the_reason(connect, control, tmp_path):
    call = {
        "seconds": 0,
        "provider": "anthropic",
        "model": "claude-sonnet-4-5",
        "session": "s",
        "prompt": {"tools": None, "system": "a", "turns": ["a"]},
        "usage": {"uncached": 0, "cache_read": 0, "cache_write": 5000},
    }
    make_call(connect, call, "r")
    as_released = "json_set(json_remove(CAST(footprint AS TEXT), '$.usage', '$.segments'), '$.slack_tokens', 0)"
    with closing(sqlite3.connect(tmp_path / "state/prompt-cache.sqlite3")) as database, database:
        assert database.execute(f"UPDATE sessions SET footprint = {as_released}").rowcount == 1
    for seconds in (400, 800):
        make_call(connect, call | {"seconds": seconds}, "r")
    assert [event.invalidation_reason for event in control.events] == [None, None, "expired"]
