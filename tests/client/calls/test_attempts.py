"""The client reads from a reply what a log or the server would, and an older server still takes its events."""

import pytest

from holacache_client.rules.event_versions import EVENT_VERSION
from tests.client.conversations import CLAUDE, Conversation

REQUEST = Conversation().request("anthropic", CLAUDE)


def counts(read=0, write=0, output=5, **fields):
    cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": write}
    return {"input_tokens": 3, "output_tokens": output, **cache, **fields}


def report(cache, number, usage, **fields):
    cache.report(cache.plan("anthropic", REQUEST, session="s"), {"id": f"msg_{number}", "usage": usage, **fields})


def test_advisors_iterations_and_diagnoses(connect, control):
    control.change(event_version=EVENT_VERSION)
    cache = connect()
    advisor = counts(type="advisor_message", model="claude-opus-5-6")
    iterations = [counts(0, 5000, type="message"), advisor, counts(5000, 200, type="message")]
    report(cache, 1, counts(5000, 5200, iterations=iterations, inference_geo="us"))
    report(cache, 2, counts(5200))
    report(cache, 3, counts(0, 5200), diagnostics={"cache_miss_reason": {"type": "tools_changed"}})
    assert cache.flush()
    assert [(event.id, event.model, event.inference_geo, event.invalidation_reason) for event in control.events] == [
        ("msg_1", CLAUDE, "us", None),
        ("msg_1:advisor.01", "claude-opus-5-6", "us", None),
        ("msg_2", CLAUDE, None, None),
        ("msg_3", CLAUDE, None, "tools"),
    ]


@pytest.mark.parametrize(
    ("version", "category", "expected"),
    [(EVENT_VERSION, "cyber", ("ok", False)), (EVENT_VERSION, "bio", ("ok", True)), (1, "cyber", ("failed", None))],
)
def test_a_free_refusal_costs_nothing_on_any_server(connect, control, version, category, expected):
    control.change(event_version=version)
    cache = connect()
    report(cache, 1, counts(output=0), stop_reason="refusal", stop_details={"category": category})
    assert cache.flush()
    assert (control.events[0].status, control.events[0].billed) == expected


@pytest.mark.parametrize("reply_id", ["relay", "msg_gateway", "msg_01AAAAAAAAAAAAAAAAAAAAAA"])
def test_replies_that_a_gateway_gives_one_id_are_calls_of_their_own(cache, sent, reply_id):
    for tokens in (1, 2, 2):
        plan = cache.plan("anthropic", {"model": "claude-sonnet-4-6", "messages": []})
        cache.report(plan, {"id": reply_id, "type": "message", "usage": {"input_tokens": tokens}})
    assert len({event.id for event in sent()}) == 3
