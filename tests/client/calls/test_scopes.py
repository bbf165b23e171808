"""Calls get the names of the scope in which they were made."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.client.conversations import CLAUDE, Conversation
from tests.client.routes import ROUTES

GEMINI = ROUTES["gemini"]


def test_scopes_follow_tasks_and_threads(cache, provider, sent):
    route, meeting = ROUTES["anthropic"], threading.Barrier(4)

    def in_thread(name):
        with cache.scope(session=name), cache.scope(run=name):
            meeting.wait()
            route.send(client, Conversation(name))

    async def in_task(name):
        with cache.scope(session=name, run=name):
            await asyncio.sleep(0)
            await asyncio.create_task(route.send(async_client, Conversation(name)))

    async def tasks():
        await asyncio.gather(*map(in_task, "efgh"))

    client, async_client = (route.connect(cache, provider.url, is_async, session="outer") for is_async in (False, True))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(in_thread, "abcd"))
    asyncio.run(tasks())
    route.send(client, Conversation("outer"))
    hashes = {
        name: cache.plan("anthropic", Conversation(name).request(route.api, CLAUDE)).segments
        for name in [*"abcdefgh", "outer"]
    }
    assert {event.session: event.segments for event in sent()} == hashes
    assert all(event.run == (None if event.session == "outer" else event.session) for event in sent())


def test_generators_that_end_out_of_order_leave_no_scope_behind(cache):
    def steps(name):
        with cache.scope(session=name):
            yield

    first, second = steps("a"), steps("b")
    for each in (first, second, first, second):
        next(each, None)
    assert cache.plan("anthropic", Conversation().request("anthropic", CLAUDE)).bypass_reason == "partition"


def gemini_stream(client, is_chat):
    if is_chat:
        return client.chats.create(model=GEMINI.model).send_message_stream("Hello")
    return client.models.generate_content_stream(model=GEMINI.model, contents="Hello")


@pytest.mark.parametrize("is_chat", [False, True])
def test_a_gemini_stream_belongs_to_the_scope_that_made_it(cache, provider, sent, is_chat):
    async def talk():
        with cache.scope(session="made"):
            plain, awaited = gemini_stream(client, is_chat), await gemini_stream(client.aio, is_chat)
        with cache.scope(session="read", run="read"):
            assert len(list(plain)) == len([chunk async for chunk in awaited]) == 2

    client = GEMINI.connect(cache, provider.url)
    asyncio.run(talk())
    assert [(event.session, event.run) for event in sent()] == [("made", None)] * 2
