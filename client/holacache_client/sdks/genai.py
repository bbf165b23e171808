"""google-genai. Its chats and its automatic function calling make each of their calls through the API client."""

import copy
import functools
import inspect
import re
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import aclosing, closing, contextmanager
from typing import Any

from holacache_client.calls.scopes import Names, Scopes
from holacache_client.planning.prompt import Json
from holacache_client.planning.safeguards import uncached
from holacache_client.sdks.hooks import Hooks
from holacache_client.sdks.watch import Watch

_GENERATION_PATH = re.compile(r"(?:.*/)?(?P<model>[^/]+):(?:generateContent|streamGenerateContent)(?:\?.*)?")
# These can ask Google to cache too.
_UNCOVERED_PATH = re.compile(r"(?:.*/)?(?:cachedContents|batchPredictionJobs|[^/]+:batchGenerateContent)")
# The methods of the SDK's API client through which its models make their calls.
_SENDING_METHODS = ("request", "async_request", "request_streamed", "async_request_streamed")


def wrap(client: Any, hooks: Hooks) -> Any:
    api_client = _ApiClient(client, hooks)
    wrapped = _with_models(client, api_client, hooks)
    if hasattr(client, "aio"):
        wrapped._aio = _with_models(client.aio, api_client, hooks)
        _require(wrapped.aio is wrapped._aio)
    return wrapped


def _require(is_as_expected: bool) -> None:
    """Setting a private attribute raises nothing in an SDK that no longer reads it."""
    if not is_as_expected:
        raise LookupError("This version of google-genai would go round the hooks.")


def _with_models(client: Any, api_client: "_ApiClient", hooks: Hooks) -> Any:
    """A copy of a sync or async client, whose models and chats call through `api_client`."""
    wrapped = copy.copy(client)
    client_class = type(client)

    def chats(self: Any) -> Any:
        factory = client_class.chats.fget(self)
        create_chat = factory.create

        def create(**options: Any) -> Any:
            chat = create_chat(**options)
            with hooks.notices.contained("keep a chat's streams in their scope"):
                _keep_scope(chat, "send_message_stream", hooks.scopes)
            return chat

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
    _keep_scope(models, "generate_content_stream", hooks.scopes)
    wrapped._models = models
    _require(wrapped.models is models)
    for name in ("caches", "batches"):
        setattr(wrapped, f"_{name}", type(getattr(client, name))(api_client))
    return wrapped


def _keep_scope(owner: Any, method_name: str, scopes: Scopes) -> None:
    """Make the streams of one of `owner`'s methods run in the scope in which they were made.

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
        _require(all(hasattr(self._inner, name) for name in _SENDING_METHODS))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def request(self, method: str, path: str, body: Json, *options: Any, **keywords: Any) -> Any:
        watch, body = self._prepare(method, path, body)
        if watch is None:
            return self._inner.request(method, path, body, *options, **keywords)
        with watch.noting_failure():
            response = self._inner.request(method, path, body, *options, **keywords)
        with watch.attaching():
            watch.take_whole(_text_of(response))
        return response

    async def async_request(self, method: str, path: str, body: Json, *options: Any, **keywords: Any) -> Any:
        watch, body = self._prepare(method, path, body)
        if watch is None:
            return await self._inner.async_request(method, path, body, *options, **keywords)
        with watch.noting_failure():
            response = await self._inner.async_request(method, path, body, *options, **keywords)
        with watch.attaching():
            watch.take_whole(_text_of(response))
        return response

    def request_streamed(self, method: str, path: str, body: Json, *options: Any, **keywords: Any) -> Any:
        watch, body = self._prepare(method, path, body)
        chunks = self._inner.request_streamed(method, path, body, *options, **keywords)
        if watch is None:
            return chunks
        return _tapped(watch, chunks)

    async def async_request_streamed(self, method: str, path: str, body: Json, *options: Any, **keywords: Any) -> Any:
        watch, body = self._prepare(method, path, body)
        if watch is None:
            return await self._inner.async_request_streamed(method, path, body, *options, **keywords)
        with watch.noting_failure():
            chunks = await self._inner.async_request_streamed(method, path, body, *options, **keywords)
        watch.plan.is_streaming = True
        return _tapped_async(watch, chunks)

    def _prepare(self, method: str, path: str, body: Json) -> tuple[Watch | None, Json]:
        """The watch, or None for a request that is not a model call, and the body to send. It never raises."""
        hooks = self._hooks
        with hooks.notices.contained("read a request"):
            if call := _GENERATION_PATH.fullmatch(path):
                provider = "vertex" if self._inner.vertexai else "google"
                plan = hooks.start("gemini", provider, call["model"], body)
                return Watch(plan, hooks.notices), plan.request
            if method == "post" and _UNCOVERED_PATH.fullmatch(path):
                hooks.warn_uncovered("Gemini's explicit caches and batches")
            return None, body
        with hooks.notices.contained("remove a request's markers"):
            body = uncached(body)
        return None, body


def _text_of(response: Any) -> str:
    return response.body or ""


def _tapped(watch: Watch, chunks: Iterator[Any]) -> Iterator[Any]:
    watch.plan.is_streaming = True
    with _streaming(watch):
        for chunk in chunks:
            with watch.guarded():
                watch.take_event(_text_of(chunk))
            yield chunk


async def _tapped_async(watch: Watch, chunks: AsyncIterator[Any]) -> AsyncIterator[Any]:
    with _streaming(watch):
        async for chunk in chunks:
            with watch.guarded():
                watch.take_event(_text_of(chunk))
            yield chunk


@contextmanager
def _streaming(watch: Watch) -> Iterator[None]:
    """End the call as the block that passes on its chunks ends."""
    with watch.noting_failure():
        try:
            yield
        except GeneratorExit:
            # The stream has no closing event, so a reader may well stop at the chunk that ends the answer.
            if watch.plan.reply.answered:
                watch.finish("ok")
            raise
    watch.run_out()
