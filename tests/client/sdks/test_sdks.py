"""Each call through a real SDK makes one event, and the SDK behaves as it would unwrapped."""

import asyncio
import gc
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import openai
import pydantic
import pytest
from google.genai import types
from msgspec.structs import replace

from holacache_client import sdks, tainted
from holacache_client.calls import replies
from holacache_client.planning import planner
from tests.client.conversations import CLAUDE, GPT, LONG, Conversation, marker, marker_count, tags, text
from tests.client.fakes.provider import ANSWER
from tests.client.routes import ASYNC_SDKS, ROUTES, SDKS
from tests.paths import REPOSITORY
from tests.waiting import eventually

every_route = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
every_sdk = pytest.mark.parametrize("route", [ROUTES[name] for name in SDKS], ids=SDKS)
async_sdks = pytest.mark.parametrize("route", [ROUTES[name] for name in ASYNC_SDKS], ids=ASYNC_SDKS)
TALK = Conversation(LONG * 2)


class Word(pydantic.BaseModel):
    word: str


def assert_counted(events, provider, route):
    assert [(event.status, event.provider, event.model) for event in events] == [
        ("ok", route.provider, route.model)
    ] * len(provider.counts)
    for event, counts in zip(events, provider.counts, strict=True):
        usage = event.usage
        assert (usage.total_input, usage.cache_read, usage.cache_write or 0, usage.output) == (*counts[:3], 7)
    assert events[-1].outcome == "hit"
    assert route.api == "bedrock-converse" or [event.id for event in events] == provider.ids


@every_route
@pytest.mark.oldest_sdks
def test_plain_and_streamed_calls(cache, provider, sent, route):
    client, bare = route.connect(cache, provider.url, session="s"), route.make(provider.url, False)
    reply, stream = route.send(client, TALK), route.send(client, TALK, stream=True)
    chunks = list(stream)
    assert_counted(sent(), provider, route)

    bare_stream = route.send(bare, TALK, stream=True)
    assert [type(chunk) for chunk in chunks] == [type(chunk) for chunk in bare_stream]
    assert (type(reply), type(stream)) == (type(route.send(bare, TALK)), type(bare_stream))
    assert type(client).__name__ == type(bare).__name__


@pytest.mark.parametrize("name", [name for name, route in ROUTES.items() if route.has_async])
@pytest.mark.oldest_sdks
def test_async_calls(cache, provider, sent, name):
    async def talk(route):
        client = route.connect(cache, provider.url, is_async=True, session="s")
        await route.send(client, TALK, is_async=True)
        assert [chunk async for chunk in await route.send(client, TALK, stream=True, is_async=True)]

    asyncio.run(talk(ROUTES[name]))
    assert_counted(sent(), provider, ROUTES[name])


@every_sdk
@pytest.mark.oldest_sdks
def test_the_original_stays_unwrapped_and_outlives_its_copies(cache, provider, sent, route):
    bare = route.make(provider.url, False)
    first = cache.wrap(bare, seat="first", session="s")
    for client in (first, cache.wrap(bare, seat="second", session="s"), cache.wrap(first, seat="third", session="s")):
        assert isinstance(client, type(bare))
        route.send(client, TALK)
    del first, client
    gc.collect()
    route.send(bare, TALK)
    assert [event.seat for event in sent()] == ["first", "second", "third"]
    assert [len(tags(request)) for request in provider.requests] == [1, 1, 1, 0]


@every_sdk
@pytest.mark.oldest_sdks
def test_retries_make_one_event_and_an_error_is_the_sdks_own(cache, provider, sent, route):
    client = route.connect(cache, provider.url, session="s")
    provider.faults += [500]
    route.send(client, TALK)
    assert provider.requests[0] == provider.requests[1]
    errors = []
    for each in (client, route.make(provider.url, False)):
        provider.faults += [400]
        with pytest.raises(Exception, match="try again") as caught:
            route.send(each, TALK)
        errors.append(caught.type)
    assert errors[0] is errors[1]
    assert [event.status for event in sent()] == ["ok", "failed"]


@every_sdk
@pytest.mark.parametrize("fault", ["cut", "error"])
def test_a_stream_that_breaks_has_failed(cache, provider, sent, route, fault):
    provider.faults += [fault]
    with pytest.raises(Exception):  # noqa: B017, PT011
        list(route.send(route.connect(cache, provider.url, session="s"), TALK, stream=True))
    assert [event.status for event in sent()] == ["failed"]


@every_sdk
@pytest.mark.parametrize("ending", ["closed", "dropped"])
@pytest.mark.oldest_sdks
def test_an_abandoned_stream_is_cancelled(cache, provider, sent, route, ending):
    stream = route.send(route.connect(cache, provider.url, session="s"), TALK, stream=True)
    next(iter(stream))
    if ending == "closed":
        stream.close()
    else:
        del stream
        gc.collect()
    assert [event.status for event in sent()] == ["cancelled"]


def test_a_stream_that_is_open_at_the_end_is_cancelled(cache, provider, control):
    stream = ROUTES["anthropic"].send(ROUTES["anthropic"].connect(cache, provider.url, session="s"), TALK, stream=True)
    cache.close()
    assert [event.status for event in control.events] == ["cancelled"]
    stream.close()


@async_sdks
def test_a_cancelled_task_and_a_closed_async_stream_are_cancelled(cache, provider, sent, route):
    async def talk():
        client = route.connect(cache, provider.url, is_async=True, session="s")
        provider.may_answer.clear()
        task = asyncio.ensure_future(route.send(client, TALK, is_async=True))
        await asyncio.to_thread(eventually, lambda: provider.requests)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        provider.may_answer.set()
        stream = await route.send(client, TALK, stream=True, is_async=True)
        await anext(stream)
        await (stream.aclose() if route.api == "gemini" else stream.close())

    asyncio.run(talk())
    assert [event.status for event in sent()] == ["cancelled"] * 2


@pytest.mark.parametrize("reads", [(4000, 4000), (0, 4000), (4000, None)])
def test_the_last_count_in_a_stream_that_is_not_null_wins(cache, provider, sent, reads):
    provider.stream_reads, route = reads, ROUTES["anthropic"]
    list(route.send(route.connect(cache, provider.url, session="s"), TALK, stream=True))
    assert sent()[0].usage.cache_read == 4000


@pytest.mark.oldest_sdks
def test_anthropics_helpers(cache, provider, sent):
    route = ROUTES["anthropic"]
    client, request = route.connect(cache, provider.url, session="s"), TALK.request(route.api, CLAUDE)
    with client.messages.stream(**request) as stream:
        assert "".join(stream.text_stream) == ANSWER
    assert client.messages.parse(**request, output_format=Word).parsed_output == Word(word="ok")
    assert client.messages.with_raw_response.create(**request).parse().content[0].text == ANSWER
    with client.messages.with_streaming_response.create(**request) as response:
        assert response.json()["id"] == provider.ids[-1]
    client.with_options(timeout=30).with_middleware(lambda call, send: send(call)).beta.messages.create(**request)
    # The SDK's own objects and a generator, as a history.
    reply = client.messages.create(**request)
    history = [*request["messages"], {"role": "assistant", "content": reply.content}, *request["messages"]]
    client.messages.create(**request | {"messages": iter(history)})
    assert provider.requests[-1]["messages"][1]["content"] == [text(ANSWER, **marker())]
    assert_counted(sent(), provider, route)


@pytest.mark.oldest_sdks
def test_a_fallback_model_gets_its_own_policy_and_event(connect, control, provider):
    consent = next(each for each in control.bundle.consents if each.provider == "anthropic")
    control.change(consents=[replace(consent, model=CLAUDE)])
    provider.refusing_models, provider.faults, cache = {CLAUDE}, [500], connect()
    fallback = anthropic.BetaRefusalFallbackMiddleware([{"model": "claude-opus-4-8"}])
    client = cache.wrap(anthropic.Anthropic(api_key="test", base_url=provider.url, middleware=[fallback]), session="s")
    with anthropic.BetaFallbackState():
        client.beta.messages.create(**TALK.request("anthropic", CLAUDE))
    assert [bool(marker_count(request)) for request in provider.requests] == [True, True, False]
    assert cache.flush()
    assert [(event.model, event.status, event.bypass_reason) for event in control.events] == [
        (CLAUDE, "ok", None),
        ("claude-opus-4-8", "ok", "retention"),
    ]


def test_a_plain_call_that_outlasts_close_is_not_cancelled(cache, connect, provider, control):
    route = ROUTES["anthropic"]
    provider.may_answer.clear()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(route.send, route.connect(cache, provider.url, session="s"), TALK)
        eventually(lambda: provider.requests)
        cache.close()
        provider.may_answer.set()
    assert connect().flush()
    assert [event.status for event in control.events] == ["ok"]


def test_strict_validation_is_kept(cache):
    client = cache.wrap(openai.OpenAI(api_key="test", _strict_response_validation=True))
    assert client.with_options(timeout=1)._strict_response_validation


@pytest.mark.oldest_sdks
def test_openais_helpers(cache, provider, sent):
    client = ROUTES["chat"].connect(cache, provider.url, session="s")
    chat, responses = TALK.request("openai-chat", GPT), TALK.request("openai-responses", GPT)
    with client.responses.stream(**responses) as stream:
        assert stream.get_final_response().output_text == ANSWER
    assert client.responses.parse(**responses, text_format=Word).output_parsed == Word(word="ok")
    with client.chat.completions.stream(**chat) as stream:
        assert stream.get_final_completion().choices[0].message.content == ANSWER
    assert client.chat.completions.parse(**chat, response_format=Word).choices[0].message.parsed == Word(word="ok")
    assert len(list(client.chat.completions.with_raw_response.create(**chat, stream=True).parse())) == 2
    with client.chat.completions.with_streaming_response.create(**chat, stream=True) as response:
        assert not any("prompt_tokens" in line for line in response.iter_lines())
    # The provider billed this call, although the helper then raised.
    provider.finish_reason = "length"
    with pytest.raises(openai.LengthFinishReasonError):
        client.with_options(timeout=30).chat.completions.parse(**chat, response_format=Word)
    assert_counted(sent(), provider, ROUTES["chat"])


def test_a_chat_stream_keeps_the_usage_that_the_caller_asked_for(cache, provider):
    client, request = ROUTES["chat"].connect(cache, provider.url, session="s"), TALK.request("openai-chat", GPT)
    chunks = list(client.chat.completions.create(**request, stream=True, stream_options={"include_usage": True}))
    assert chunks[-1].usage.completion_tokens == 7


@every_route
def test_under_off_the_sdk_sends_what_it_would_unwrapped(connect, control, provider, route):
    control.settings(mode="off")
    for client in (route.connect(connect(), provider.url, session="s"), route.make(provider.url, False)):
        list(route.send(client, TALK, stream=True))
    assert provider.requests[0] == provider.requests[1]


def test_markers_in_extra_body_are_judged_too(connect, control, provider):
    control.settings(mode="disabled")
    client = ROUTES["chat"].connect(connect(), provider.url)
    extra = {"prompt_cache_options": {"mode": "implicit"}, "provider": {"zdr": True}}
    client.chat.completions.create(**TALK.request("openai-chat", GPT), extra_body=extra)
    assert (provider.requests[0]["provider"], provider.counts[0].write) == ({"zdr": True}, 0)


@pytest.mark.oldest_sdks
def test_geminis_chats_and_typed_parts(cache, provider, sent):
    route = ROUTES["gemini"]
    config = types.GenerateContentConfig(system_instruction=LONG * 2)
    chat = route.connect(cache, provider.url, session="s").chats.create(model=route.model, config=config)
    for message in ("The first.", tainted(types.Part(text="Two, from the web.")), "Three."):
        chat.send_message(message)
    assert_counted(sent(), provider, route)
    assert sent()[-1].segments[-1].id == "turn.1"


@every_sdk
def test_a_fault_of_ours_lets_the_call_go_out_as_it_was(cache, provider, sent, route, monkeypatch, caplog):
    def broken(*arguments):
        raise RuntimeError(LONG)

    monkeypatch.setattr(planner, "Layout", broken)
    monkeypatch.setattr(replies, "normalise_usage", broken)
    for client in (route.connect(cache, provider.url, session="s"), route.make(provider.url, False)):
        route.send(client, TALK)
    assert provider.requests[0] == provider.requests[1]
    assert sent()[0].bypass_reason == "policy_unavailable"
    assert "RuntimeError" in caplog.text
    assert "handbook" not in caplog.text


def test_a_fault_of_ours_still_switches_caching_off_where_it_must(connect, control, provider, monkeypatch):
    control.change(consents=[])
    monkeypatch.setattr(planner, "Layout", None)
    client = ROUTES["anthropic"].connect(connect(), provider.url)
    client.messages.create(**TALK.request("anthropic", CLAUDE) | {"system": [text(LONG, **marker())]})
    assert marker_count(provider.requests[0]) == 0


@pytest.mark.parametrize("name", ["anthropic", "anthropic-bedrock"])
@pytest.mark.oldest_sdks
def test_a_tag_that_comes_in_mid_conversation_does_not_break_thinking(cache, provider, sent, name):
    route = ROUTES[name]
    client = route.connect(cache, provider.url, session="s")
    request = Conversation("Be brief.").request(route.api, route.model) | {"thinking": {"type": "adaptive"}}
    request["messages"] = [{"role": "user", "content": LONG}]
    for _ in range(3):
        reply = client.messages.create(**request)
        request["messages"] += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": "More."}]
    assert [(event.status, event.bypass_reason) for event in sent()] == [("ok", "size"), ("ok", None), ("ok", None)]


def test_thinking_survives_a_switch_to_off_on_another_machine(connect, control, provider, tmp_path):
    route = ROUTES["anthropic"]
    request = TALK.request("anthropic", CLAUDE) | {"thinking": {"type": "adaptive"}}
    reply = route.connect(connect(), provider.url, session="s").messages.create(**request)
    request["messages"] += [{"role": "assistant", "content": reply.content}, *request["messages"]]
    control.settings(mode="off")
    route.connect(connect(state_dir=tmp_path / "other"), provider.url, session="s").messages.create(**request)
    assert ["block_binding" in each["thinking"] for each in provider.requests] == [False, False, True]


def test_thinking_that_the_caller_broke_is_still_the_callers_error(cache, provider):
    client = ROUTES["anthropic"].connect(cache, provider.url, session="s")
    request = TALK.request("anthropic", CLAUDE) | {"thinking": {"type": "adaptive"}}
    request["messages"] += [
        {"role": "assistant", "content": client.messages.create(**request).content},
        *request["messages"],
    ]
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        client.messages.create(**request | {"system": f"Edited. {LONG}"})


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("https://api.deepseek.com", "deepseek"),
        ("https://acme.openai.azure.com/openai/v1", "azure"),
        ("https://gateway.example/v1", "openai"),
    ],
)
def test_the_provider_is_told_by_its_host(cache, sent, url, name):
    offline = httpx2.Client(transport=httpx2.MockTransport(lambda request: httpx2.Response(200, json={"choices": []})))
    cache.wrap(openai.OpenAI(api_key="test", base_url=url, http_client=offline)).chat.completions.create(
        model="m", messages=[]
    )
    assert sent()[0].provider == name


def test_what_is_no_sdk_client_is_refused(cache):
    with pytest.raises(TypeError, match="use plan"):
        cache.wrap(object())


def test_the_oldest_versions_are_those_that_are_tested_and_documented():
    pins = (REPOSITORY / "tests/client/sdks/oldest.lock").read_text().split()
    page = (REPOSITORY / "docs/client.md").read_text()
    for name, sdk in sdks.SDKS.items():
        assert f"{name}=={sdk.oldest_version}" in pins
        assert f"| `{name}` | {sdk.oldest_version} |" in page
