"""The anthropic SDK. Calls are planned by its innermost middleware, since other middleware may change the model."""

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from http import HTTPStatus
from typing import Any

from holacache_client.sdks.hooks import Hooks
from holacache_client.sdks.sdk_call import SdkCall, prepare
from holacache_client.sdks.stainless import copy_of, hook_copies

# While a request is under way: its calls that a retry may still complete.
_unanswered: ContextVar[list[SdkCall] | None] = ContextVar("holacache_unanswered", default=None)


def wrap(original: Any, hooks: Hooks, **changes: Any) -> Any:
    is_async = inspect.iscoroutinefunction(type(original).request)
    ours = _AsyncMiddleware(hooks) if is_async else _SyncMiddleware(hooks)
    given = changes.get("middleware", original.middleware) or ()
    others = [middleware for middleware in given if not isinstance(middleware, _Middleware)]
    client = copy_of(original, **changes | {"middleware": [*others, ours]})
    if ours not in client.middleware:
        raise LookupError("The copy of the client has dropped its middleware.")
    ours.client = client

    # Middleware sees each attempt, but is not told which one is the last.
    send = client.request

    def request(*arguments: Any, **keywords: Any) -> Any:
        with _tracking_unanswered():
            return send(*arguments, **keywords)

    async def request_async(*arguments: Any, **keywords: Any) -> Any:
        with _tracking_unanswered():
            return await send(*arguments, **keywords)

    client.request = request_async if is_async else request
    hook_copies(client, hooks, wrap)
    return client


class _Middleware:
    client: Any

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks

    def _planned(self, request: Any, unanswered: list[SdkCall]) -> tuple[SdkCall | None, Any]:
        """The call that this attempt belongs to, and the request to send."""
        # The request's own `copy` would copy the whole prompt, at a cost above that of planning it.
        planned = copy.copy(request)
        sdk_call, planned.options = prepare(self.client, self._hooks, request.options, request.stream, unanswered)
        if sdk_call is not None and sdk_call not in unanswered:
            unanswered.append(sdk_call)
        return sdk_call, planned


class _SyncMiddleware(_Middleware):
    def __call__(self, request: Any, call_next: Callable[[Any], Any]) -> Any:
        with _joining_request() as unanswered:
            sdk_call, planned = self._planned(request, unanswered)
            response = call_next(planned)
            if sdk_call is None:
                return response
            if response.status_code == HTTPStatus.BAD_REQUEST and sdk_call.prepare_resend(response.read()):
                planned.options = sdk_call.planned_options(request.options)
                response = call_next(planned)
            _watch_if_answered(sdk_call, response.http_response, unanswered)
            return response


class _AsyncMiddleware(_Middleware):
    async def __call__(self, request: Any, call_next: Callable[[Any], Any]) -> Any:
        with _joining_request() as unanswered:
            sdk_call, planned = self._planned(request, unanswered)
            response = await call_next(planned)
            if sdk_call is None:
                return response
            if response.status_code == HTTPStatus.BAD_REQUEST and sdk_call.prepare_resend(await response.read()):
                planned.options = sdk_call.planned_options(request.options)
                response = await call_next(planned)
            _watch_if_answered(sdk_call, response.http_response, unanswered)
            return response


@contextmanager
def _tracking_unanswered() -> Iterator[list[SdkCall]]:
    """Keep a list of the calls that have no successful response yet. Those still on it at the end have failed."""
    unanswered: list[SdkCall] = []
    token = _unanswered.set(unanswered)
    try:
        yield unanswered
    except BaseException as error:
        if unanswered:
            unanswered.pop().watch.fail(error)
        raise
    finally:
        _unanswered.reset(token)
        for sdk_call in unanswered:
            sdk_call.watch.finish("failed")


def _joining_request() -> AbstractContextManager[list[SdkCall]]:
    """The unanswered calls of the request under way, or a new list for an attempt that is outside any request."""
    unanswered = _unanswered.get()
    if unanswered is None:
        # Middleware may make an attempt while its stream is read, after the request has returned.
        return _tracking_unanswered()
    return nullcontext(unanswered)


def _watch_if_answered(sdk_call: SdkCall, response: Any, unanswered: list[SdkCall]) -> None:
    if sdk_call in unanswered and response.is_success:
        unanswered.remove(sdk_call)
        sdk_call.follow(response)
