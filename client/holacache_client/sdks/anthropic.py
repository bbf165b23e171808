"""The anthropic SDK. Calls are planned by its innermost middleware, since other middleware may change the model."""

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any

import msgspec

from holacache_client.planning.prompt import Json
from holacache_client.sdks.hooks import Hooks
from holacache_client.sdks.sdk_call import SdkCall, prepare
from holacache_client.sdks.stainless import copy_of, hook_copies

# While a request is under way: its calls that a retry may still complete.
_unanswered: ContextVar[list[SdkCall] | None] = ContextVar("holacache_unanswered", default=None)


@dataclass
class _Renewal:
    """A keep-alive on its way through the caller's middleware."""

    sender: "_Middleware"
    # None once it has been sent.
    body: Json | None
    response: Any = None

    def restored(self, request: Any) -> Any:
        """The request with our body. The middleware had already changed the real call's, and may have done so again."""
        if self.body is None:
            raise RuntimeError("holacache sends a renewal only once.")
        restored = copy.copy(request)
        restored.stream = False
        restored.options = copy.copy(request.options)
        restored.options.json_data, self.body = self.body, None
        restored.options.extra_json = None
        return restored

    @contextmanager
    def under_way(self) -> Iterator[None]:
        token = _renewal.set(self)
        try:
            yield
        except Exception:
            # Middleware may stumble over an empty answer, which the provider has billed all the same.
            if self.response is None or not self.response.is_success:
                raise
        finally:
            _renewal.reset(token)

    def reply(self) -> Any:
        if self.response is None:
            raise RuntimeError("Middleware answered in the provider's place.")
        self.response.raise_for_status()
        return msgspec.json.decode(self.response.content)


_renewal: ContextVar[_Renewal | None] = ContextVar("holacache_renewal", default=None)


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
        if sdk_call is not None:
            self._offer_renewal(sdk_call, planned)
        return sdk_call, planned

    def _offer_renewal(self, sdk_call: SdkCall, planned: Any) -> None:
        if self._hooks.keeper:
            with self._hooks.notices.contained("prepare a renewal"):
                sdk_call.offer_renewal(planned.options, partial(self._renew, planned.cast_to))

    def _renew(self, reply_type: Any, options: Any) -> Any:
        """Send a renewal through all of the client's middleware, and return the JSON of its reply."""
        raise NotImplementedError


class _SyncMiddleware(_Middleware):
    def _renew(self, reply_type: Any, options: Any) -> Any:
        renewal = _Renewal(self, copy.deepcopy(options.json_data))
        with renewal.under_way():
            self.client.request(reply_type, options)
        return renewal.reply()

    def __call__(self, request: Any, call_next: Callable[[Any], Any]) -> Any:
        if (renewal := _renewal.get()) and renewal.sender is self:
            response = call_next(renewal.restored(request))
            renewal.response = response.http_response
            return response
        with _joining_request() as unanswered:
            sdk_call, planned = self._planned(request, unanswered)
            response = call_next(planned)
            if sdk_call is None:
                return response
            if response.status_code == HTTPStatus.BAD_REQUEST and sdk_call.prepare_resend(response.read()):
                planned.options = sdk_call.planned_options(request.options)
                self._offer_renewal(sdk_call, planned)
                response = call_next(planned)
            _watch_if_answered(sdk_call, response.http_response, unanswered)
            return response


class _AsyncMiddleware(_Middleware):
    async def _renew(self, reply_type: Any, options: Any) -> Any:
        renewal = _Renewal(self, copy.deepcopy(options.json_data))
        with renewal.under_way():
            await self.client.request(reply_type, options)
        return renewal.reply()

    async def __call__(self, request: Any, call_next: Callable[[Any], Any]) -> Any:
        if (renewal := _renewal.get()) and renewal.sender is self:
            response = await call_next(renewal.restored(request))
            renewal.response = response.http_response
            return response
        with _joining_request() as unanswered:
            sdk_call, planned = self._planned(request, unanswered)
            response = await call_next(planned)
            if sdk_call is None:
                return response
            if response.status_code == HTTPStatus.BAD_REQUEST and sdk_call.prepare_resend(await response.read()):
                planned.options = sdk_call.planned_options(request.options)
                self._offer_renewal(sdk_call, planned)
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
