"""The openai SDK, which has no middleware. Calls are planned once for each request, above the SDK's retries."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from holacache_client.sdks.hooks import Hooks
from holacache_client.sdks.sdk_call import prepare
from holacache_client.sdks.stainless import copy_of, hook_copies

# While a request is under way: its successful responses.
_responses: ContextVar[list[Any] | None] = ContextVar("holacache_responses", default=None)


def wrap(original: Any, hooks: Hooks, **changes: Any) -> Any:
    client = copy_of(original, **changes)
    send = client.request
    process = client._process_response

    def request(cast_to: Any, options: Any, *arguments: Any, **keywords: Any) -> Any:
        with _planned_and_watched(client, hooks, options, keywords.get("stream", False)) as planned:
            return send(cast_to, planned, *arguments, **keywords)

    async def request_async(cast_to: Any, options: Any, *arguments: Any, **keywords: Any) -> Any:
        with _planned_and_watched(client, hooks, options, keywords.get("stream", False)) as planned:
            return await send(cast_to, planned, *arguments, **keywords)

    def process_response(*arguments: Any, **keywords: Any) -> Any:
        responses = _responses.get()
        if responses is not None:
            responses.append(keywords.get("response"))
        return process(*arguments, **keywords)

    if inspect.iscoroutinefunction(send):
        client.request = request_async
    else:
        client.request = request
    client._process_response = process_response
    hook_copies(client, hooks, wrap)
    return client


@contextmanager
def _planned_and_watched(client: Any, hooks: Hooks, options: Any, is_stream: bool) -> Iterator[Any]:
    """Yield the options to send, and afterwards watch the response that the SDK got."""
    sdk_call, planned = prepare(client, hooks, options, is_stream)
    if sdk_call is None:
        yield planned
        return
    if hooks.keeper:
        with hooks.notices.contained("prepare a renewal"):
            # Through the class, whose method is not hooked. With `object` as its type, a reply is its JSON.
            sdk_call.offer_renewal(planned, partial(type(client).request, client, object))
    responses: list[Any] = []
    token = _responses.set(responses)
    try:
        yield planned
    except BaseException as error:
        if responses:
            sdk_call.follow(responses[-1], error)
        else:
            sdk_call.watch.fail(error)
        raise
    finally:
        _responses.reset(token)
    if responses:
        sdk_call.follow(responses[-1])
    else:
        sdk_call.watch.finish("ok")
