"""Sends renewals as the anthropic and openai SDKs sent the real call: to its URL, with its query and headers."""

import hashlib
import inspect
from collections.abc import Callable
from typing import Any

from holacache_client.planning.prompt import Json
from holacache_client.renewals.channel import Channel

# A choice. The SDKs would wait for ten minutes, which is longer than most entries live.
_TIMEOUT_SECONDS = 60
# The options that say where a request goes and how it is signed. Not every version of each SDK has them all.
_ROUTING_OPTIONS = ("follow_redirects", "security", "qualifiers")
# These belong to the one real call: how the SDK hands over its reply, and what marks a retry of it.
_HEADERS_OF_ONE_CALL = ("x-stainless-raw-response", "____stainless_override_cast_to", "idempotency-key")
# What tells one account, workspace or project from another.
_ACCOUNT_ATTRIBUTES = ("base_url", "api_key", "auth_token", "aws_access_key", "aws_profile", "project_id")
_ACCOUNT_HEADERS = (
    *("authorization", "x-api-key", "api-key"),
    *("anthropic-workspace-id", "anthropic-user-profile-id", "openai-organization", "openai-project"),
)


def channel_for(client: Any, options: Any, send: Callable[[Any], Any]) -> Channel | None:
    """`send` takes a request's options. None for an async client that is not run by asyncio."""
    loop = None
    if inspect.iscoroutinefunction(type(client).request):
        # Here, because a program with no async client should not pay for the import.
        import asyncio

        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            return None

    defaults = {name.lower(): value for name, value in client.default_headers.items()}
    headers = _own_headers(options, defaults)
    build = type(options).construct
    routing = {name: getattr(options, name) for name in _ROUTING_OPTIONS if hasattr(options, name)}
    routing |= {"method": "post", "url": options.url, "params": dict(options.params or {})}

    def send_body(body: Json) -> Any:
        return send(build(**routing, headers=dict(headers), json_data=body, max_retries=0, timeout=_TIMEOUT_SECONDS))

    sent_headers = defaults | {name.lower(): value for name, value in headers.items()}
    account = [getattr(client, name, None) for name in _ACCOUNT_ATTRIBUTES]
    account += [sent_headers.get(name) for name in _ACCOUNT_HEADERS]
    names = [str(value) if value else "" for value in account]
    return Channel(send_body, client.is_closed, hashlib.sha256(ascii(names).encode()).digest(), loop)


def _own_headers(options: Any, defaults: Json) -> Json:
    """Those of the call. The client's own are left for it to add again, since its credentials may have changed."""
    return {
        name: value
        for name, value in (options.headers or {}).items()
        if name.lower() not in _HEADERS_OF_ONE_CALL and defaults.get(name.lower()) != value
    }
