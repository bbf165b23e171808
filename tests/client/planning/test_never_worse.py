"""A governed call is one that the provider takes, and it caches no less than it would have without holacache."""

import base64

import pytest

from holacache_client import restricted
from tests.client.conversations import GPT, LONG, Conversation, marker, marker_count, text
from tests.client.fakes.prefix_cache import OUTPUTS_WITHOUT_MARKERS, PrefixCache, anthropic_blocks, openai_blocks
from tests.client.planning.requests import marked, planned, request_for
from tests.client.routes import ROUTES

LOOP = Conversation(steps=[("user", "One."), ("tools", ["a"]), ("tools", ["b", "c"])])


@pytest.mark.parametrize("caller", ["code_execution_20250825", "code_execution_20260120"])
@pytest.mark.parametrize("settings", [{}, {"mode": "expert", "breakpoints": ["turn.4"]}])
def test_a_call_made_by_code_and_its_result_take_no_marker(caller, settings):
    request = request_for(LOOP)
    for call in request["messages"][3]["content"]:
        call["caller"] = {"type": caller, "tool_id": "srvtoolu_1"}
    plan = planned(request, **settings)
    # It raises where Anthropic would answer 400.
    anthropic_blocks(plan.request)
    assert marker_count(plan.request["messages"][3:]) == 0
    if not settings:
        assert marked(plan) == ["system", "turn.2"]


def test_a_direct_call_takes_a_marker():
    request = request_for(LOOP)
    request["messages"][3]["content"][1]["caller"] = {"type": "direct"}
    assert marked(planned(request)) == ["system", "turn.4"]


@pytest.mark.parametrize("model", ["gpt-6.2-astra-law", "gpt-6-rosalind", "gpt-6.1-sol-healthcare", "gpt-7-unheard"])
@pytest.mark.parametrize("name", ["responses", "chat"])
def test_every_variant_of_a_family_gets_the_switch(model, name):
    route = ROUTES[name]._replace(model=model)
    plan = planned(LOOP.request(route.api, model), route, mode="disabled")
    assert plan.request["prompt_cache_options"] == {"mode": "explicit"}


@pytest.mark.parametrize("model", ["gpt-5.5-unheard", "gpt-35-turbo", "gpt-oss-120b"])
def test_a_model_that_would_refuse_the_switch_gets_none(model):
    route = ROUTES["chat"]._replace(model=model)
    assert "prompt_cache_options" not in planned(LOOP.request(route.api, model), route, mode="disabled").request


def loop_of(output_type, steps, output=LONG):
    items = [{"role": "user", "content": "Mend the build."}]
    for step in range(steps):
        items.append({"type": output_type.removesuffix("_output"), "call_id": f"call_{step}"})
        items.append({"type": output_type, "call_id": f"call_{step}", "output": output})
    return {"model": GPT, "instructions": LONG, "input": items}


def tokens_read(requests):
    cache = PrefixCache()
    return [cache.call(GPT, openai_blocks(request, is_chat=False), 0).read for request in requests]


@pytest.mark.parametrize("output_type", OUTPUTS_WITHOUT_MARKERS)
def test_a_loop_of_outputs_that_take_no_marker_reads_as_much_as_it_would_ungoverned(output_type):
    requests = [loop_of(output_type, steps) for steps in range(1, 8)]
    governed = tokens_read(planned(request, "responses").request for request in requests)
    ungoverned = tokens_read(requests)
    assert ungoverned[-1] > 9000
    assert all(ours >= theirs for ours, theirs in zip(governed, ungoverned, strict=True))


def test_marked_data_in_such_a_loop_turns_the_providers_marker_off():
    plan = planned(loop_of("shell_call_output", 3, restricted("Ana earns 81,500 euros a year.")), "responses")
    assert (plan.request["prompt_cache_options"]["mode"], marked(plan)) == ("explicit", ["system"])


PDF = base64.b64encode(b"%PDF" * 500_000).decode()


@pytest.mark.parametrize(
    ("name", "block"),
    [
        ("anthropic", {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": PDF}}),
        ("anthropic", {"type": "document", "source": {"type": "file", "file_id": "file_1"}}),
        ("anthropic", {"type": "document", "source": {"type": "url", "url": "https://example.com/a.pdf"}}),
        ("responses", {"type": "input_file", "file_id": "file-1"}),
        ("responses", {"type": "input_file", "file_url": "https://example.com/a.pdf"}),
        ("chat", {"type": "file", "file": {"file_id": "file-1"}}),
        ("converse", {"document": {"name": "a", "source": {"s3Location": {"uri": "s3://bucket/a.pdf"}}}}),
    ],
)
def test_a_size_that_is_not_known_is_not_small(name, block):
    request = request_for(Conversation("Be brief.", steps=[("user", "One."), ("reply", "Two."), ("user", "3")]), name)
    assert planned(request, name, min_prefix_tokens=4096).bypass_reason == "size"
    turns = request.get("messages") or request["input"]
    turns[-3]["content"] = [block]
    plan = planned(request, name, min_prefix_tokens=4096)
    assert (plan.bypass_reason, marker_count(plan.request), plan.prefix_tokens) == (None, 1, None)


def test_the_agents_sdks_key_for_each_run_gives_way_and_a_chosen_key_stays():
    def key_sent(key):
        request = request_for(LOOP, "responses") | {"prompt_cache_key": key}
        return planned(request, "responses", share_instructions=True).request["prompt_cache_key"]

    assert key_sent("agents-sdk:run:1") == key_sent("agents-sdk:run:2")
    assert key_sent("customer-7") == "customer-7"


def test_openai_takes_a_long_ttl_after_the_callers_short_one():
    request = request_for(LOOP, "responses")
    breakpoint_ = {"prompt_cache_breakpoint": {"mode": "explicit", "ttl": "30m"}}
    request["input"][0]["content"] = [{"type": "input_text", "text": "One.", **breakpoint_}]
    plan = planned(request, "responses", ttl_seconds=43200)
    ttls = [block.ttl for block in openai_blocks(plan.request, is_chat=False) if block.ttl]
    assert (plan.bypass_reason, ttls[:3]) == (None, [43200, 1800, 43200])


FAQ = request_for(Conversation()) | {"system": [text(LONG, **marker())]}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ["keeps each session apart"]),
        ({"share_instructions": True}, []),
        ({"sharing": "workspace"}, []),
        ({"sharing": "workspace", "strategy": "within_run"}, ["keeps each run apart"]),
        ({"sharing": "workspace", "ttl_seconds": 3600}, ["a TTL of 300 seconds, and the policy for 3600"]),
    ],
)
def test_the_client_warns_once_where_the_callers_markers_work_differently(connect, control, caplog, settings, expected):
    control.settings(**settings)
    cache = connect()
    for session in ("one", "two"):
        assert cache.plan("anthropic", FAQ, session=session, run="r").bypass_reason is None
    assert len(caplog.messages) == len(expected)
    assert all(words in message for words, message in zip(expected, caplog.messages, strict=True))


@pytest.mark.parametrize("name", ROUTES)
def test_under_off_the_request_is_untouched_and_its_segments_are_hashed(name):
    request = request_for(LOOP, name)
    observed = planned(request, name, mode="off")
    assert observed.request is request
    assert [segment.hash for segment in observed.segments] == [each.hash for each in planned(request, name).segments]
    assert len(observed.segments) > 2
