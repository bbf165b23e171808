"""A fault in any hook stays with holacache: the caller gets the SDK's own reply, or the SDK's own error."""

import asyncio
import gc
import logging

import anthropic
import pytest
from botocore.exceptions import ClientError

from holacache_client import sdks
from tests.client.conversations import BEDROCK_CLAUDE, CLAUDE, GPT, LONG, Conversation, marker, marker_count, text
from tests.client.fakes.control import bundle_with_renewals
from tests.client.faults import failing_once, functions_called_by
from tests.client.routes import ASYNC_SDKS, ROUTES, SDKS

HOOKS = ("sdks", "calls", "client.py")
# The guards themselves, and the functions that only pass a call or a chunk between the SDK and a guard.
GUARDS = {
    "anthropic": "request request_async __call__ _planned _tracking_unanswered _joining_request _watch_if_answered"
    " _offer_renewal",
    "openai": "request request_async process_response _planned_and_watched",
    "sdk_call": "prepare follow prepare_resend",
    "response_tap": "__init__ iter_bytes aiter_bytes close aclose _note_close _pass_on _pop_event _show _finish",
    "bedrock": "make_api_call _prepare _send_with_thinking_retry _take_body watched_frames parse",
    "genai": "request async_request request_streamed async_request_streamed _prepare __getattr__ _tapped _tapped_async"
    " _streaming stream stream_async _read_within _read_within_async",
    "watch": "__init__ guarded attaching noting_failure take_event take_whole finish_if_told run_out finish fail",
    "scopes": "current within",
    "plan": "__del__",
}
TALK = Conversation(LONG * 2)


@pytest.fixture(autouse=True)
def _no_collection():
    """Or the stream of an earlier call would be closed, and its hooks run, in the middle of a later one."""
    gc.disable()
    yield
    gc.enable()


def is_guard(name):
    module, *_, function = name.removesuffix(".<locals>.<genexpr>").split(".")
    return function in GUARDS.get(module, "").split()


def assert_survives_each_fault(call):
    """`call` returns what the caller sees."""
    call()
    expected = call()
    hooks = {name: code for name, code in functions_called_by(call, *HOOKS).items() if not is_guard(name)}
    assert len(hooks) > 15
    for name, code in hooks.items():
        # So that each fault follows a call that went well.
        call()
        with failing_once(code):
            assert call() == expected, name


@pytest.mark.parametrize("name", ["anthropic", "responses"])
def test_a_call_survives_a_fault_in_preparing_its_renewal(control, connect, provider, name):
    control.bundle = bundle_with_renewals()
    route = ROUTES[name]
    client = route.connect(connect(keep_alive=True, threads=True), provider.url, session="s")

    def call():
        return route.send(client, TALK).usage.output_tokens

    call()
    hooks = functions_called_by(call, "renewals", "sdks/renewing.py", "planning/renewal.py")
    assert len(hooks) > 15
    for code in hooks.values():
        call()
        with failing_once(code):
            assert call() == 7


@pytest.mark.parametrize("name", SDKS)
@pytest.mark.parametrize("stream", [False, True])
def test_a_call_survives_a_fault_in_each_hook(cache, provider, name, stream):
    route = ROUTES[name]
    client = route.connect(cache, provider.url, session="s")

    def call():
        count = len(provider.requests)
        parts = [type(part) for part in route.send(client, TALK, stream=stream)]
        assert len(provider.requests) == count + 1
        return parts

    assert_survives_each_fault(call)


@pytest.mark.parametrize("name", ASYNC_SDKS)
@pytest.mark.slow
def test_an_async_stream_survives_a_fault_in_each_hook(cache, provider, name):
    route = ROUTES[name]
    client = route.connect(cache, provider.url, is_async=True, session="s")

    async def call():
        return [type(chunk) async for chunk in await route.send(client, TALK, stream=True, is_async=True)]

    with asyncio.Runner() as runner:
        assert_survives_each_fault(lambda: runner.run(call()))


@pytest.mark.parametrize("name", SDKS)
def test_the_providers_error_survives_a_fault_in_each_hook(cache, provider, name):
    route = ROUTES[name]
    client = route.connect(cache, provider.url, session="s")

    def call():
        provider.faults += [400]
        with pytest.raises(Exception, match="try again") as caught:
            route.send(client, TALK)
        return caught.type

    assert_survives_each_fault(call)


def test_no_marker_gets_past_a_fault_in_a_hook_while_caching_is_disabled(connect, control, provider):
    control.settings(mode="disabled")
    client = ROUTES["anthropic"].connect(connect(), provider.url)

    def call():
        client.messages.create(**TALK.request("anthropic", CLAUDE) | {"system": [text(LONG, **marker())]})
        return marker_count(provider.requests[-1])

    assert call() == 0
    assert_survives_each_fault(call)


def test_a_bad_field_on_bedrock_gets_bedrocks_own_error(cache, provider):
    client = ROUTES["converse"].connect(cache, provider.url, session="s")
    provider.faults += [400]
    with pytest.raises(ClientError, match="try again"):
        client.converse(**TALK.request("bedrock-converse", BEDROCK_CLAUDE), additionalModelRequestFields="thinking")


def test_an_sdk_that_cannot_be_hooked_is_named_as_ungoverned(cache, monkeypatch, caplog):
    monkeypatch.delattr(anthropic.Anthropic, "copy")
    client = anthropic.Anthropic(api_key="test")
    assert cache.wrap(client) is client
    (error,) = [record.getMessage() for record in caplog.records if record.levelno == logging.ERROR]
    assert "not governed" in error
    assert f"anthropic {sdks.SDKS['anthropic'].oldest_version} or later" in error


def test_a_route_that_is_not_governed_gets_one_warning(cache, provider, caplog):
    client = ROUTES["anthropic"].connect(cache, provider.url, session="s").with_options(max_retries=0)
    for _ in range(2):
        provider.faults += [400]
        with pytest.raises(anthropic.BadRequestError):
            client.messages.batches.create(requests=[])
    assert ["batches are not governed" in message for message in caplog.messages] == [True]


def test_compaction_is_governed_and_reported(connect, control, provider):
    control.settings(mode="disabled")
    cache = connect()
    ROUTES["responses"].connect(cache, provider.url).responses.compact(**TALK.request("openai-responses", GPT))
    assert cache.flush()
    assert provider.requests[0]["prompt_cache_options"] == {"mode": "explicit"}
    assert [(event.model, event.usage.total_input) for event in control.events] == [(GPT, provider.counts[0].total)]
