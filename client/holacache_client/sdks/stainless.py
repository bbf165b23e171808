"""The anthropic and openai SDKs, which one generator made. Hooks are set on a copy, so the original stays as it was."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from holacache_client.sdks.hooks import Hooks
from holacache_client.sdks.sdk_call import SdkCall

# Of the call under way: anthropic's exchanges that a retry may still complete, and openai's successful response.
_unanswered: ContextVar[list[SdkCall] | None] = ContextVar("holacache_unanswered", default=None)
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
        with _attempting(client, hooks, options, keywords.get("stream", False)) as (sdk_call, settle):
            sent = send(sdk_call.shape(options) if sdk_call else options, **keywords)
            if sdk_call and sent[0].status_code == 400 and sdk_call.mend(sent[0].read()):
                sent = send(sdk_call.shape(options), **keywords)
            settle(sent[0])
            return sent

    async def attempt_async(options: Any, **keywords: Any) -> Any:
        with _attempting(client, hooks, options, keywords.get("stream", False)) as (sdk_call, settle):
            sent = await send(sdk_call.shape(options) if sdk_call else options, **keywords)
            if sdk_call and sent[0].status_code == 400 and sdk_call.mend(await sent[0].aread()):
                sent = await send(sdk_call.shape(options), **keywords)
            settle(sent[0])
            return sent

    is_async = inspect.iscoroutinefunction(send)
    client._request, client._attempt_request = (request_async, attempt_async) if is_async else (request, attempt)


@contextmanager
def _retrying(shared: list[SdkCall] | None = None) -> Iterator[list[SdkCall]]:
    """Whatever is still unanswered at the end has failed."""
    if shared is not None:
        yield shared
        return
    unanswered: list[SdkCall] = []
    token = _unanswered.set(unanswered)
    try:
        yield unanswered
    except BaseException as error:
        if unanswered:
            unanswered.pop().plan.fail(error)
        raise
    finally:
        _unanswered.reset(token)
        for sdk_call in unanswered:
            sdk_call.plan.finish("failed")


@contextmanager
def _attempting(
    client: Any, hooks: Hooks, options: Any, is_stream: bool
) -> Iterator[tuple[SdkCall | None, Callable[[Any], None]]]:
    # Middleware may make an attempt while its stream is read, after the call has returned.
    with _retrying(_unanswered.get()) as unanswered:
        sdk_call = next((each for each in unanswered if each.is_retried_by(options)), None)
        if sdk_call is None and (sdk_call := SdkCall.begin(client, hooks, options, is_stream)):
            unanswered.append(sdk_call)

        def settle(response: Any) -> None:
            if sdk_call in unanswered and response.is_success:
                unanswered.remove(sdk_call)
                sdk_call.watch(response)

        yield sdk_call, settle


def _hook_requests(client: Any, hooks: Hooks) -> None:
    send, process = client.request, client._process_response

    def request(cast_to: Any, options: Any, *arguments: Any, **keywords: Any) -> Any:
        with _requesting(client, hooks, options, keywords.get("stream", False)) as planned:
            return send(cast_to, planned, *arguments, **keywords)

    async def request_async(cast_to: Any, options: Any, *arguments: Any, **keywords: Any) -> Any:
        with _requesting(client, hooks, options, keywords.get("stream", False)) as planned:
            return await send(cast_to, planned, *arguments, **keywords)

    def process_response(**keywords: Any) -> Any:
        if (responses := _responses.get()) is not None:
            responses.append(keywords["response"])
        return process(**keywords)

    client.request = request_async if inspect.iscoroutinefunction(send) else request
    client._process_response = process_response


@contextmanager
def _requesting(client: Any, hooks: Hooks, options: Any, is_stream: bool) -> Iterator[Any]:
    if (sdk_call := SdkCall.begin(client, hooks, options, is_stream)) is None:
        yield options
        return
    responses: list[Any] = []
    token = _responses.set(responses)
    try:
        yield sdk_call.shape(options)
    except BaseException as error:
        sdk_call.watch(responses[-1], error) if responses else sdk_call.plan.fail(error)
        raise
    finally:
        _responses.reset(token)
    sdk_call.watch(responses[-1]) if responses else sdk_call.plan.finish("ok")
