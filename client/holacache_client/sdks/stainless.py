"""The anthropic and openai SDKs, which one generator made. Hooks are set on a copy, so the original stays as it was."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from http import HTTPStatus
from typing import Any

from holacache_client.sdks.hooks import Hooks
from holacache_client.sdks.sdk_call import SdkCall

# While an anthropic request is under way: its calls that a retry may still complete.
_unanswered: ContextVar[list[SdkCall] | None] = ContextVar("holacache_unanswered", default=None)
# While an openai request is under way: its successful responses.
_responses: ContextVar[list[Any] | None] = ContextVar("holacache_responses", default=None)


def wrap_anthropic(client: Any, hooks: Hooks) -> Any:
    return _hooked_copy(client, hooks, _hook_anthropic)


def wrap_openai(client: Any, hooks: Hooks) -> Any:
    return _hooked_copy(client, hooks, _hook_openai)


def _hooked_copy(original: Any, hooks: Hooks, install: Callable[[Any, Hooks], None], **options: Any) -> Any:
    """A copy of the client with the hooks installed. Its own copies get them too."""
    client = type(original).copy(original, **options)
    client._strict_response_validation = original._strict_response_validation
    install(client, hooks)

    def copy(**changes: Any) -> Any:
        return _hooked_copy(client, hooks, install, **changes)

    client.copy = copy
    client.with_options = copy
    return client


def _hook_anthropic(client: Any, hooks: Hooks) -> None:
    """Plan at each attempt, which is beneath the middleware: that may send the request to another model."""
    send_with_retries = client._request
    send = client._attempt_request

    def request(*arguments: Any, **keywords: Any) -> Any:
        with _tracking_unanswered():
            return send_with_retries(*arguments, **keywords)

    async def request_async(*arguments: Any, **keywords: Any) -> Any:
        with _tracking_unanswered():
            return await send_with_retries(*arguments, **keywords)

    def attempt(options: Any, **keywords: Any) -> Any:
        with _joining_request() as unanswered:
            sdk_call = _call_for(client, hooks, options, keywords.get("stream", False), unanswered)
            if sdk_call is None:
                return send(options, **keywords)
            result = send(sdk_call.planned_options(options), **keywords)
            response = _response_in(result)
            if response.status_code == HTTPStatus.BAD_REQUEST and sdk_call.prepare_resend(response.read()):
                result = send(sdk_call.planned_options(options), **keywords)
            _watch_if_answered(sdk_call, _response_in(result), unanswered)
            return result

    async def attempt_async(options: Any, **keywords: Any) -> Any:
        with _joining_request() as unanswered:
            sdk_call = _call_for(client, hooks, options, keywords.get("stream", False), unanswered)
            if sdk_call is None:
                return await send(options, **keywords)
            result = await send(sdk_call.planned_options(options), **keywords)
            response = _response_in(result)
            if response.status_code == HTTPStatus.BAD_REQUEST and sdk_call.prepare_resend(await response.aread()):
                result = await send(sdk_call.planned_options(options), **keywords)
            _watch_if_answered(sdk_call, _response_in(result), unanswered)
            return result

    if inspect.iscoroutinefunction(send):
        client._request = request_async
        client._attempt_request = attempt_async
    else:
        client._request = request
        client._attempt_request = attempt


@contextmanager
def _tracking_unanswered() -> Iterator[list[SdkCall]]:
    """Keep a list of the calls that have no successful response yet. Those still on it at the end have failed."""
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


def _joining_request() -> AbstractContextManager[list[SdkCall]]:
    """The unanswered calls of the request under way, or a new list for an attempt that is outside any request."""
    unanswered = _unanswered.get()
    if unanswered is None:
        # Middleware may make an attempt while its stream is read, after the request has returned.
        return _tracking_unanswered()
    return nullcontext(unanswered)


def _call_for(client: Any, hooks: Hooks, options: Any, is_stream: bool, unanswered: list[SdkCall]) -> SdkCall | None:
    """The call that this attempt retries, or else a new one. None if the attempt is not a model call."""
    for earlier_call in unanswered:
        if earlier_call.is_retried_by(options):
            return earlier_call
    sdk_call = SdkCall.begin(client, hooks, options, is_stream)
    if sdk_call is not None:
        unanswered.append(sdk_call)
    return sdk_call


def _response_in(result: tuple[Any, ...]) -> Any:
    """The SDK's `_attempt_request` returns a tuple that starts with the HTTP response."""
    return result[0]


def _watch_if_answered(sdk_call: SdkCall, response: Any, unanswered: list[SdkCall]) -> None:
    if sdk_call in unanswered and response.is_success:
        unanswered.remove(sdk_call)
        sdk_call.watch(response)


def _hook_openai(client: Any, hooks: Hooks) -> None:
    """Plan once for each request, above the SDK's retries."""
    send = client.request
    process = client._process_response

    def request(cast_to: Any, options: Any, *arguments: Any, **keywords: Any) -> Any:
        with _planned_and_watched(client, hooks, options, keywords.get("stream", False)) as planned:
            return send(cast_to, planned, *arguments, **keywords)

    async def request_async(cast_to: Any, options: Any, *arguments: Any, **keywords: Any) -> Any:
        with _planned_and_watched(client, hooks, options, keywords.get("stream", False)) as planned:
            return await send(cast_to, planned, *arguments, **keywords)

    def process_response(**keywords: Any) -> Any:
        responses = _responses.get()
        if responses is not None:
            responses.append(keywords["response"])
        return process(**keywords)

    if inspect.iscoroutinefunction(send):
        client.request = request_async
    else:
        client.request = request
    client._process_response = process_response


@contextmanager
def _planned_and_watched(client: Any, hooks: Hooks, options: Any, is_stream: bool) -> Iterator[Any]:
    """Yield the options to send, and afterwards watch the response that the SDK got."""
    sdk_call = SdkCall.begin(client, hooks, options, is_stream)
    if sdk_call is None:
        yield options
        return
    responses: list[Any] = []
    token = _responses.set(responses)
    try:
        yield sdk_call.planned_options(options)
    except BaseException as error:
        if responses:
            sdk_call.watch(responses[-1], error)
        else:
            sdk_call.plan.fail(error)
        raise
    finally:
        _responses.reset(token)
    if responses:
        sdk_call.watch(responses[-1])
    else:
        sdk_call.plan.finish("ok")
