"""google-genai. Its chats and its automatic function calling make each of their calls through the API client."""

import copy
import functools
import inspect
import re
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import aclosing, closing
from typing import Any

from holacache_client.calls.plan import Plan
from holacache_client.calls.scopes import Names, Scopes
from holacache_client.planning.prompt import Json
from holacache_client.sdks.hooks import Hooks
from holacache_client.sdks.watchers import finish_with, take_json

_GENERATION_PATH = re.compile(r"(?:.*/)?(?P<model>[^/]+):(?:generateContent|streamGenerateContent)(?:\?.*)?")


def wrap(client: Any, hooks: Hooks) -> Any:
    api_client = _ApiClient(client, hooks)
    wrapped = _with_models(client, api_client, hooks.scopes)
    if hasattr(client, "aio"):
        wrapped._aio = _with_models(client.aio, api_client, hooks.scopes)
    return wrapped


def _with_models(client: Any, api_client: "_ApiClient", scopes: Scopes) -> Any:
    """A copy of a sync or async client, whose models and chats call through `api_client`."""
    wrapped = copy.copy(client)
    client_class = type(client)

    def chats(self: Any) -> Any:
        factory = client_class.chats.fget(self)
        create_chat = factory.create

        def create(**options: Any) -> Any:
            return _keeping_scope(create_chat(**options), "send_message_stream", scopes)

        factory.create = create
        return factory

    members = {
        # A client closes its connections when it is collected. The copy shares them, so it must not.
        "__del__": lambda self: None,
        "__module__": client_class.__module__,
        "chats": property(chats),
    }
    wrapped.__class__ = type(client_class.__name__, (client_class,), members)
    models = type(client.models)(api_client)
    wrapped._models = _keeping_scope(models, "generate_content_stream", scopes)
    return wrapped


def _keeping_scope(owner: Any, method_name: str, scopes: Scopes) -> Any:
    """Make the streams of one of `owner`'s methods run in the scope in which they were made. Returns `owner`.

    These streams send nothing until they are read, which may be in another scope.
    """
    method = getattr(owner, method_name)

    @functools.wraps(method)
    def stream(*arguments: Any, **keywords: Any) -> Any:
        chunks = method(*arguments, **keywords)
        return _read_within(chunks, scopes, scopes.current())

    @functools.wraps(method)
    async def stream_async(*arguments: Any, **keywords: Any) -> Any:
        chunks = await method(*arguments, **keywords)
        return _read_within_async(chunks, scopes, scopes.current())

    if inspect.iscoroutinefunction(method):
        setattr(owner, method_name, stream_async)
    else:
        setattr(owner, method_name, stream)
    return owner


def _read_within(chunks: Generator[Any, None, None], scopes: Scopes, names: Names) -> Iterator[Any]:
    with closing(chunks):
        while True:
            with scopes.within(names, stands_alone=True):
                chunk = next(chunks, None)
            if chunk is None:
                return
            yield chunk


async def _read_within_async(chunks: AsyncGenerator[Any, None], scopes: Scopes, names: Names) -> AsyncIterator[Any]:
    async with aclosing(chunks):
        while True:
            with scopes.within(names, stands_alone=True):
                chunk = await anext(chunks, None)
            if chunk is None:
                return
            yield chunk


class _ApiClient:
    """Stands in for the SDK's API client. It plans and watches model calls, and passes on all else."""

    def __init__(self, original: Any, hooks: Hooks) -> None:
        # Held, so that the original's connections stay open for as long as any copy or chat is in use.
        self._original = original
        self._inner = original._api_client
        self._hooks = hooks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def request(self, method: str, path: str, body: Json, *options: Any, **keywords: Any) -> Any:
        plan = self._plan(path, body)
        if plan is None:
            return self._inner.request(method, path, body, *options, **keywords)
        try:
            response = self._inner.request(method, path, plan.request, *options, **keywords)
        except BaseException as error:
            plan.fail(error)
            raise
        finish_with(plan, response.body or "")
        return response

    async def async_request(self, method: str, path: str, body: Json, *options: Any, **keywords: Any) -> Any:
        plan = self._plan(path, body)
        if plan is None:
            return await self._inner.async_request(method, path, body, *options, **keywords)
        try:
            response = await self._inner.async_request(method, path, plan.request, *options, **keywords)
        except BaseException as error:
            plan.fail(error)
            raise
        finish_with(plan, response.body or "")
        return response

    def request_streamed(self, method: str, path: str, body: Json, *options: Any, **keywords: Any) -> Any:
        plan = self._plan(path, body)
        if plan is None:
            return self._inner.request_streamed(method, path, body, *options, **keywords)
        chunks = self._inner.request_streamed(method, path, plan.request, *options, **keywords)
        return _watched(plan, chunks)

    async def async_request_streamed(self, method: str, path: str, body: Json, *options: Any, **keywords: Any) -> Any:
        plan = self._plan(path, body)
        if plan is None:
            return await self._inner.async_request_streamed(method, path, body, *options, **keywords)
        try:
            chunks = await self._inner.async_request_streamed(method, path, plan.request, *options, **keywords)
        except BaseException as error:
            plan.fail(error)
            raise
        plan.is_streaming = True
        return _watched_async(plan, chunks)

    def _plan(self, path: str, body: Json) -> Plan | None:
        """None for a request that is not a model call, or that cannot be read."""
        with self._hooks.notices.contained("read a request"):
            if call := _GENERATION_PATH.fullmatch(path):
                provider = "vertex" if self._inner.vertexai else "google"
                return self._hooks.start("gemini", provider, call["model"], body)
        return None


def _watched(plan: Plan, chunks: Iterator[Any]) -> Iterator[Any]:
    plan.is_streaming = True
    try:
        for chunk in chunks:
            take_json(plan, chunk.body)
            yield chunk
    except BaseException as error:
        _interrupted(plan, error)
        raise
    plan.finish(plan.reply.status_at_end())


async def _watched_async(plan: Plan, chunks: AsyncIterator[Any]) -> AsyncIterator[Any]:
    try:
        async for chunk in chunks:
            take_json(plan, chunk.body)
            yield chunk
    except BaseException as error:
        _interrupted(plan, error)
        raise
    plan.finish(plan.reply.status_at_end())


def _interrupted(plan: Plan, error: BaseException) -> None:
    # The stream has no closing event, so a reader may well stop at the chunk that ends the answer.
    if isinstance(error, GeneratorExit) and plan.reply.answered:
        plan.finish("ok")
    else:
        plan.fail(error)
