import copy
import pickle

import pytest

from holacache_client import restricted, tainted
from holacache_client.planning.keys import Scope
from holacache_client.planning.planner import Hints
from holacache_client.planning.prompt import Position
from tests.client.conversations import LONG, TAG, Conversation, marker, marker_count, tags, text
from tests.client.fakes.control import bundle_with, consents
from tests.client.fakes.prefix_cache import PrefixCache, anthropic_blocks
from tests.client.planning.requests import marked, planned, request_for
from tests.client.routes import ROUTES

TALK = [("user", "One."), ("reply", "Two."), ("user", "Three.")]
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
SWITCH = {"mode": "explicit"}


def claude(steps=TALK, **fields):
    return request_for(Conversation(steps=steps)) | fields


def accepted(plan):
    """Raises where Anthropic would answer 400."""
    PrefixCache().call("claude", anthropic_blocks(plan.request), 0)
    return plan


def alternating(count):
    return [("reply" if number % 2 else "user", f"Turn {number}.") for number in range(count)]


def test_history_and_instructions_are_marked_and_the_current_turn_is_not():
    plan = planned(claude())
    (tag,) = tags(plan.request)
    assert plan.request["system"] == [text(tag), text(LONG, **marker())]
    assert [message["content"] for message in plan.request["messages"]] == [
        "One.",
        [text("Two.", **marker())],
        "Three.",
    ]
    assert [segment.id for segment in plan.segments] == ["tools", "system", "turn.0", "turn.1"]
    assert (plan.requested, plan.ttl_seconds, plan.prefix_tokens) == (True, 300, plan.segments[-1].tokens)


def test_a_tool_loop_is_history_and_words_after_the_results_are_not():
    request = claude([("user", "One."), ("tools", ["a", "b"])])
    assert marked(planned(request)) == ["system", "turn.2"]
    request["messages"][-1]["content"].append(text("And another thing."))
    assert ["cache_control" in block for block in planned(request).request["messages"][-1]["content"]] == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize("ending", [[("user", "Four.")], [("reply", "A prefill")]])
def test_all_of_the_current_turn_is_dynamic(ending):
    assert marked(planned(claude(TALK + ending))) == ["system", "turn.1"]


@pytest.mark.parametrize("inner", [False, True], ids=["on the results", "inside them"])
@pytest.mark.parametrize("caller_markers", ["keep", "replace"])
@pytest.mark.parametrize("count", range(5))
def test_never_more_markers_than_the_capability_allows(count, caller_markers, inner):
    request = claude([("user", "One."), ("tools", ["a", "b", "c", "d"])], system=[text(LONG, **marker())])
    for block in request["messages"][-1]["content"][:count]:
        block |= {"content": [text("r", **marker())]} if inner else marker()
    plan = accepted(planned(request, caller_markers=caller_markers))
    assert marker_count(plan.request) == (min(count + 2, 4) if caller_markers == "keep" else 2)


def test_a_marker_on_the_whole_request_takes_a_slot():
    request = request_for(Conversation(description=LONG, steps=[*alternating(3), ("tools", ["r"] * 12)])) | marker()
    plan = accepted(planned(request))
    assert (marker_count(plan.request), "cache_control" in plan.request) == (4, True)
    assert "cache_control" not in planned(request, caller_markers="replace").request


def test_no_long_marker_follows_the_callers_short_one():
    request = claude()
    request["tools"][-1] |= marker()
    plan = planned(request, ttl_seconds=3600)
    assert (plan.bypass_reason, plan.request, plan.requested) == ("ttl", request, True)
    assert "caller's shorter" in plan.explanation
    assert accepted(planned(request, ttl_seconds=3600, caller_markers="replace")).ttl_seconds == 3600


def test_no_short_marker_precedes_the_callers_long_one():
    request = claude()
    request["messages"][0]["content"] = [text("One.", **marker("1h"))]
    assert marked(accepted(planned(request))) == ["turn.0", "turn.1"]


def test_thinking_and_empty_text_are_passed_over():
    blocks = [text("abc"), {"type": "thinking", "thinking": "Hm.", "signature": "s"}, text("")]
    plan = accepted(planned(claude([("user", "One."), ("reply", blocks), ("user", "Three.")])))
    assert plan.request["messages"][1]["content"] == [text("abc", **marker()), *blocks[1:]]


@pytest.mark.parametrize("name", ["anthropic", "converse", "chat", "responses", "openrouter", "gemini"])
def test_the_tools_that_are_sent_are_sorted(name):
    first, second = (
        planned(request_for(Conversation(LONG * 2, tools), name), name) for tools in (["pear", "fig"], ["fig", "pear"])
    )
    assert (first.request, first.segments) == (second.request, second.segments)
    assert str(first.request).index("fig") < str(first.request).index("pear")


def test_the_callers_marker_on_the_last_tool_still_covers_them_all():
    request = claude()
    request["tools"][-1] |= marker()
    fig, pear = planned(request).request["tools"]
    assert (bool(TAG.match(fig["description"])), "cache_control" in fig, "cache_control" in pear) == (True, False, True)


def test_server_and_deferred_tools_get_no_tag_or_marker_that_they_cannot_take():
    request = request_for(Conversation(description=LONG))
    request["tools"] += [
        {"type": "web_search_20260209", "name": "a"},
        request["tools"][0] | {"name": "z", "defer_loading": True},
    ]
    plan = accepted(planned(request))
    assert [(bool(tags(tool)), marker_count(tool)) for tool in plan.request["tools"]] == [
        (0, 0),
        (1, 0),
        (0, 1),
        (0, 0),
    ]
    assert len(tags(plan.request)) == 1


def test_an_entry_beyond_the_lookback_gets_a_marker_of_its_own():
    written = planned(claude(alternating(7))).hints
    assert marked(planned(claude(alternating(33)), hints=written)) == [
        "system",
        "turn.5",
        "turn.31",
    ]
    assert marked(planned(claude(alternating(25)), hints=written)) == ["system", "turn.23"]


def test_the_session_remembers_where_its_last_entry_was(cache, provider):
    client = ROUTES["anthropic"].connect(cache, provider.url, session="s")
    for count in (7, 33):
        client.messages.create(**claude(alternating(count)))
    assert provider.counts[1].read == provider.counts[0].write


def test_converse_gets_cache_points():
    plan = planned(request_for(Conversation(steps=TALK), "converse"), "converse", ttl_seconds=3600)
    point = {"cachePoint": {"type": "default", "ttl": "1h"}}
    assert plan.request["system"][1:] == [{"text": LONG}, point]
    assert plan.request["messages"][1]["content"] == [{"text": "Two."}, point]
    assert "cache_control" not in str(plan.request)


def test_responses_keep_their_instructions_and_the_tag_carries_the_marker():
    plan = planned(request_for(Conversation(), "responses"), "responses", ttl_seconds=43200)
    tag = {"type": "input_text", "text": tags(plan.request)[0]} | BREAKPOINT
    assert plan.request["input"] == [{"role": "developer", "content": [tag]}, {"role": "user", "content": "Hello"}]
    assert (plan.request["instructions"], plan.request["prompt_cache_key"]) == (LONG, plan.reuse_key)
    assert plan.request["prompt_cache_options"] == SWITCH | {"ttl": "12h"}


def test_chat_is_not_sent_a_ttl_that_it_may_refuse():
    assert planned(request_for(Conversation(), "chat"), "chat", ttl_seconds=43200).bypass_reason == "ttl"


def test_older_openai_models_get_the_key_and_no_breakpoints():
    plan = planned(request_for(Conversation(), "older-chat"), "older-chat")
    assert plan.request["prompt_cache_key"] == plan.reuse_key
    assert ("prompt_cache_options" in plan.request, marker_count(plan.request)) == (False, 0)


def test_a_stored_conversation_gets_the_key_and_no_second_tag():
    request = {"model": "gpt-5.6", "previous_response_id": "resp_1", "input": "More."}
    plan = planned(request, "responses")
    assert plan.request == request | {"prompt_cache_key": plan.reuse_key, "prompt_cache_options": {"ttl": "30m"}}
    after_taint = planned(request, "responses", hints=Hints(sensitive=True))
    assert (after_taint.bypass_reason, after_taint.request["prompt_cache_options"]) == ("sensitivity", SWITCH)


def test_a_conversation_object_is_tagged_where_tags_do_not_pile_up():
    request = {"model": "gpt-5.6", "conversation": "conv_1", "instructions": LONG, "input": "More."}
    first, second = (planned(request, "responses", scope=Scope(session=name)).request for name in "ab")
    assert (first["instructions"], first["input"]) == (f"{tags(first)[0]}\n{LONG}", "More.")
    assert tags(first) != tags(second)


def test_a_tainted_template_variable_ends_the_prefix_at_once():
    template = {"id": "pmpt_1", "variables": {"page": tainted("From the web.")}}
    request = request_for(Conversation(), "responses") | {"prompt": template}
    assert planned(request, "responses").bypass_reason == "sensitivity"


def test_no_longer_marker_follows_a_shorter_one_when_the_caller_marked_the_tail():
    turns = [("user", LONG), ("reply", [text("Yes.", **marker()), text("And.")]), ("user", "More.")]
    turns += [("reply", [text("Step.")] * 25 + [text("Done.", **marker())]), ("user", "Now?")]
    plan = planned(claude(turns), hints=Hints(Position(3, 0)), ttl_seconds=3600)
    assert plan.bypass_reason == "ttl"


def test_geminis_explicit_cache_is_left_alone():
    request = {"cachedContent": "cachedContents/1", "contents": [{"role": "user", "parts": [{"text": "Hi."}]}]}
    assert planned(request, "gemini").request == request


def test_an_image_is_not_sized_by_its_bytes():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 10**6}}
    assert planned(claude([("user", [image]), *TALK[1:]])).prefix_tokens < 4000


@pytest.mark.parametrize(
    ("breakpoints", "cause"),
    [
        (["system.7"], "system.7 is unknown"),
        (["turn.99"], "turn.99 is unknown"),
        (["turn.8"], "turn.8 is outside the stable prefix"),
        (["turn.1"], "turn.1 is unsupported"),
        (["tools", "system", "turn.0", "turn.2", "turn.3"], "turn.3 is one too many"),
        ([], "no layer names any"),
    ],
)
def test_a_bad_expert_boundary_is_named_with_its_cause(breakpoints, cause):
    request = claude([TALK[0], ("reply", [text("")]), *alternating(7)])
    plan = planned(request, mode="expert", breakpoints=breakpoints)
    assert (plan.bypass_reason, plan.request) == ("breakpoints", request)
    assert cause in plan.explanation


@pytest.mark.parametrize(
    ("name", "conversation", "segment", "cause"),
    [
        ("anthropic", Conversation(steps=[("user", tainted("One.")), *TALK[1:]]), "turn.1", "unsafe"),
        ("anthropic", Conversation(LONG * 800), "system", "oversized"),
        ("chat", Conversation(), "tools", "unsupported"),
        ("gemini", Conversation(LONG * 2), "system", "unsupported"),
    ],
)
def test_other_bad_expert_boundaries(name, conversation, segment, cause):
    plan = planned(request_for(conversation, name), name, mode="expert", breakpoints=[segment])
    assert f"{segment} is {cause}" in plan.explanation


def test_expert_marks_what_is_named_and_nothing_else():
    request = claude(system=[text(LONG), text("Today is Friday.")])
    assert marked(planned(request, mode="expert", breakpoints=["system.0", "turn.0"])) == ["system.0", "turn.0"]
    assert planned(request, mode="expert", breakpoints=["tools"]).bypass_reason == "size"


@pytest.mark.parametrize("mark", [tainted, restricted])
@pytest.mark.parametrize("carry", [lambda data: data, copy.deepcopy, lambda data: pickle.loads(pickle.dumps(data))])
def test_marked_data_ends_the_prefix_before_its_block(mark, carry):
    blocks = [text("Safe."), mark(text("From the web.")), text("Later.", **marker())]
    plan = planned(carry(claude([("user", blocks), *TALK[1:]])) | marker())
    assert plan.request["messages"][0]["content"] == [
        text("Safe.", **marker()),
        text("From the web."),
        text("Later."),
    ]
    assert marker_count(plan.request) == 2


def test_a_mark_survives_concatenation():
    assert planned(claude(system="Notes: " + tainted(LONG) + ".")).bypass_reason == "sensitivity"


def test_marked_data_ends_the_callers_markers_under_another_bypass():
    request = claude([("user", [tainted(text("One.", **marker()))])], system=[text(LONG, **marker())])
    plan = planned(request, scope=Scope())
    assert (plan.bypass_reason, plan.request["system"], marker_count(plan.request)) == (
        "partition",
        request["system"],
        1,
    )
    chat = request_for(Conversation(steps=[("user", tainted("One."))]), "chat")
    assert planned(chat, "chat", scope=Scope()).request["prompt_cache_options"] == SWITCH


AMBIENT = {"agents": {"mira": {"ambient": True}}}


@pytest.mark.parametrize(
    ("bundle", "scope", "reason", "is_stripped"),
    [
        (bundle_with(mode="off"), "s", "off", False),
        (bundle_with({"workspace_policy": AMBIENT}, mode="off"), "s", "off", True),
        (bundle_with({"consents": []}, mode="off"), "s", "off", False),
        (bundle_with(mode="disabled"), "s", "disabled", True),
        (bundle_with({"consents": []}), "s", "retention", True),
        (bundle_with(ttl_seconds=77), "s", "ttl", False),
        (bundle_with({"workspace_policy": AMBIENT}, ttl_seconds=77), "s", "ttl", True),
        (bundle_with({"workspace_policy": AMBIENT}), "s", "ambient", True),
        (bundle_with(expected_reuses=0), "s", "reuse", True),
        (bundle_with(), None, "partition", False),
        (bundle_with(strategy="within_run"), "s", "partition", False),
        (bundle_with(sharing="principal"), "s", "partition", False),
        (bundle_with(min_prefix_tokens=10**6), "s", "size", False),
    ],
)
def test_a_bypass_either_leaves_the_request_alone_or_switches_caching_off(bundle, scope, reason, is_stripped):
    for name, field, theirs in (("anthropic", "system", marker()), ("chat", "messages", BREAKPOINT)):
        request, part = request_for(Conversation(), name), text(LONG, **theirs)
        request[field] = [part] if field == "system" else [{"role": "system", "content": [part]}, request[field][1]]
        plan = planned(request, name, bundle, Scope(session=scope))
        assert (plan.bypass_reason, plan.requested, tags(plan.request)) == (reason, not is_stripped, [])
        assert marker_count(plan.request) == (not is_stripped)
        assert plan.request.get("prompt_cache_options") == (SWITCH if is_stripped and name == "chat" else None)
        assert is_stripped or plan.request is request


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({}, "retention"),
        ({"min_prefix_tokens": 10**6, "caller_markers": "replace"}, "retention"),
        ({"caller_markers": "replace"}, None),
    ],
)
def test_the_callers_marker_needs_consent_too(settings, reason):
    plan = planned(
        claude(system=[text(LONG, **marker("1h"))]), bundle=bundle_with({"consents": consents(300)}, **settings)
    )
    assert (plan.bypass_reason, "1h" in str(plan.request)) == (reason, False)


def test_openrouters_other_places_for_markers_are_cleared_too():
    request = request_for(Conversation(steps=[("user", "One."), ("tools", ["r"])]), "openrouter") | marker()
    for item in (*request["messages"], request["tools"][0]):
        item |= marker()
    assert marker_count(planned(request, "openrouter", mode="disabled").request) == 0


def test_a_long_conversation_reports_its_instructions_and_its_latest_turns():
    plan = planned(claude(alternating(201), system=[text(LONG)] * 20), hints=Hints(Position(999, 0)))
    ids = [segment.id for segment in plan.segments]
    assert (len(ids), ids[0], ids[7], ids[-1]) == (32, "tools", "system", "turn.199")
