"""The anthropic and openai SDKs, which one generator made. Hooks are set on a copy, so the original stays as it was."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from holacache_client.sdks.hooks import Hooks
from holacache_client.sdks.sdk_call import Exchange

# Of the call under way: anthropic's exchanges that a retry may still complete, and openai's successful response.
_unanswered: ContextVar[list[Exchange] | None] = ContextVar("holacache_unanswered", default=None)
_responses: ContextVar[list[Any] | None] = ContextVar("holacache_responses", default=None)


def wrap_anthropic(client: Any, hooks: Hooks) -> Any:
    return _hooked_copy(client, hooks, _hook_attempts)


def wrap_openai(client: Any, hooks: Hooks) -> Any:
    return _hooked_copy(client, hooks, _hook_requests)


def _hooked_copy(original: Any, hooks: Hooks, hook: Callable[[Any, Hooks], None], **options: Any) -> Any:
    client = type(original).copy(original, **options)
    client._strict_response_validation = original._strict_response_validation
    hook(client, hooks)
    client.copy = client.with_options = lambda **changes: _hooked_copy(client, hooks, hook, **changes)
    return client


def _hook_attempts(client: Any, hooks: Hooks) -> None:
    """Plans beneath the middleware, which may send the request to another model."""
    call, send = client._request, client._attempt_request

    def request(*arguments: Any, **keywords: Any) -> Any:
        with _retrying():
            return call(*arguments, **keywords)

    async def request_async(*arguments: Any, **keywords: Any) -> Any:
        with _retrying():
            return await call(*arguments, **keywords)

    def attempt(options: Any, **keywords: Any) -> Any:
        with _attempting(client, hooks, options, keywords.get("stream", False)) as (exchange, settle):
            sent = send(exchange.shape(options) if exchange else options, **keywords)
            if exchange and sent[0].status_code == 400 and exchange.mend(sent[0].read()):
                sent = send(exchange.shape(options), **keywords)
            settle(sent[0])
            return sent

    async def attempt_async(options: Any, **keywords: Any) -> Any:
        with _attempting(client, hooks, options, keywords.get("stream", False)) as (exchange, settle):
            sent = await send(exchange.shape(options) if exchange else options, **keywords)
            if exchange and sent[0].status_code == 400 and exchange.mend(await sent[0].aread()):
                sent = await send(exchange.shape(options), **keywords)
            settle(sent[0])
            return sent

    is_async = inspect.iscoroutinefunction(send)
    client._request, client._attempt_request = (request_async, attempt_async) if is_async else (request, attempt)


@contextmanager
def _retrying(shared: list[Exchange] | None = None) -> Iterator[list[Exchange]]:
    """Whatever is still unanswered at the end has failed."""
    if shared is not None:
        yield shared
        return
    unanswered: list[Exchange] = []
    token = _unanswered.set(unanswered)
    try:
        yield unanswered
    except BaseException as error:
        if unanswered:
            unanswered.pop().plan.fail(error)
        raise
    finally:
        _unanswered.reset(token)
        for exchange in unanswered:
            exchange.plan.finish("failed")


@contextmanager
def _attempting(
    client: Any, hooks: Hooks, options: Any, is_stream: bool
) -> Iterator[tuple[Exchange | None, Callable[[Any], None]]]:
    # Middleware may make an attempt while its stream is read, after the call has returned.
    with _retrying(_unanswered.get()) as unanswered:
        exchange = next((each for each in unanswered if each.is_retried_by(options)), None)
        if exchange is None and (exchange := Exchange.begin(client, hooks, options, is_stream)):
            unanswered.append(exchange)

        def settle(response: Any) -> None:
            if exchange in unanswered and response.is_success:
                unanswered.remove(exchange)
                exchange.watch(response)

        yield exchange, settle


def _hook_requests(client: Any, hooks: Hooks) -> None:
    send, process = client.request, client._process_response

    def request(cast_to: Any, options: Any, *arguments: Any, **keywords: Any) -> Any:
        with _requesting(client, hooks, options, keywords.get("stream", False)) as shaped:
            return send(cast_to, shaped, *arguments, **keywords)

    async def request_async(cast_to: Any, options: Any, *arguments: Any, **keywords: Any) -> Any:
        with _requesting(client, hooks, options, keywords.get("stream", False)) as shaped:
            return await send(cast_to, shaped, *arguments, **keywords)

    def process_response(**keywords: Any) -> Any:
        if (responses := _responses.get()) is not None:
            responses.append(keywords["response"])
        return process(**keywords)

    client.request = request_async if inspect.iscoroutinefunction(send) else request
    client._process_response = process_response


@contextmanager
def _requesting(client: Any, hooks: Hooks, options: Any, is_stream: bool) -> Iterator[Any]:
    if (exchange := Exchange.begin(client, hooks, options, is_stream)) is None:
        yield options
        return
    responses: list[Any] = []
    token = _responses.set(responses)
    try:
        yield exchange.shape(options)
    except BaseException as error:
        exchange.watch(responses[-1], error) if responses else exchange.plan.fail(error)
        raise
    finally:
        _responses.reset(token)
    exchange.watch(responses[-1]) if responses else exchange.plan.finish("ok")
