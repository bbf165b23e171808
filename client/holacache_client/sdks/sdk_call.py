"""One model call through the anthropic or openai SDK, with all of its retries."""

import copy
from collections.abc import Mapping
from typing import Any, Self

from holacache_client.planning.dialects import Api
from holacache_client.planning.prompt import Json
from holacache_client.sdks import thinking
from holacache_client.sdks.hooks import Hooks
from holacache_client.sdks.watchers import ResponseWatcher, finish_with

_APIS: dict[str, Api] = {
    "/v1/messages": "anthropic",
    "/chat/completions": "openai-chat",
    "/responses": "openai-responses",
}
_PROVIDER_BY_CLASS = {"Bedrock": "bedrock", "Vertex": "vertex", "Foundry": "azure", "Azure": "azure"}
_PROVIDER_BY_HOST = {
    "openrouter.ai": "openrouter",
    "deepseek.com": "deepseek",
    "azure.com": "azure",
    "amazonaws.com": "bedrock",
    "generativelanguage.googleapis.com": "google",
    "aiplatform.googleapis.com": "vertex",
    "api.anthropic.com": "anthropic",
}
# Where nothing is known of the provider, or the request has to stay as it is.
_UNTOUCHED = ("off", "policy_unavailable", "capability")


class SdkCall:
    @classmethod
    def begin(cls, client: Any, hooks: Hooks, options: Any, is_stream: bool) -> Self | None:
        """None for a request that is no model call."""
        api = _APIS.get(str(options.url).partition("?")[0]) if options.method.lower() == "post" else None
        if api and isinstance(options.json_data, Mapping):
            with hooks.notices.contained("read a request"):
                return cls(client, hooks, api, _body(options), is_stream)
        return None

    def __init__(self, client: Any, hooks: Hooks, api: Api, body: Json, is_stream: bool) -> None:
        self._client, self._notices, self._given, self._is_stream = client, hooks.notices, body, is_stream
        self._drops_thinking = False
        self.plan = hooks.start(api, _provider(client, api), body["model"], body)
        self._request, stream_options = self.plan.request, body.get("stream_options") or {}
        # OpenRouter always sends usage.
        self._hides_usage = (
            api == "openai-chat"
            and is_stream
            and self.plan.provider != "openrouter"
            and self.plan.bypass_reason not in _UNTOUCHED
            and not stream_options.get("include_usage")
        )
        if self._hides_usage:
            self._request = self._request | {"stream_options": {**stream_options, "include_usage": True}}

    def is_retried_by(self, options: Any) -> bool:
        return isinstance(options.json_data, Mapping) and _body(options) == self._given

    def shape(self, options: Any) -> Any:
        if self._request is self._given:
            return options
        planned = copy.copy(options)
        # The Bedrock and Vertex clients take fields out of the body that they are given.
        planned.json_data, planned.extra_json = dict(self._request), None
        if self._drops_thinking:
            headers = {name.lower(): value for name, value in (options.headers or {}).items()}
            defaults = {name.lower(): value for name, value in self._client.default_headers.items()}
            betas = (defaults | headers).get("anthropic-beta")
            planned.headers = headers | {"anthropic-beta": f"{betas},{thinking.BETA}" if betas else thinking.BETA}
        return planned

    def mend(self, refusal: bytes) -> bool:
        """Whether the call is to be shaped and sent again."""
        with self._notices.contained("mend a request"):
            if thinking.is_ours_to_mend(self.plan, refusal.decode(errors="replace"), self._request):
                self._request, self._drops_thinking = thinking.dropping_stale_blocks(self._request), True
                return True
        return False

    def watch(self, response: Any, error: BaseException | None = None) -> None:
        """`response` is a successful one, and `error` what the SDK raised after it."""
        with self._notices.contained("watch a reply"):
            # A gateway may echo one id for many calls, so only the providers' own shape is trusted.
            request_id = response.headers.get("request-id") or response.headers.get("x-request-id") or ""
            self.plan.reply.request_id = request_id if request_id.startswith("req_") else None
            if not self._is_stream and response.is_closed and hasattr(response, "_content"):
                # Even if a parse helper then raised: the provider has answered, and billed.
                finish_with(self.plan, response.content)
            elif error:
                self.plan.fail(error)
            else:
                ResponseWatcher(response, self.plan, self._is_stream, self._hides_usage)


def _body(options: Any) -> Json:
    body = {**options.json_data, **(options.extra_json or {})}
    return {name: value for name, value in body.items() if type(value).__name__ not in ("Omit", "NotGiven")}


def _provider(client: Any, api: Api) -> str:
    for kind in type(client).__mro__:
        for word, provider in _PROVIDER_BY_CLASS.items():
            if word in kind.__name__:
                return provider
    host = client.base_url.host
    return next(
        (name for end, name in _PROVIDER_BY_HOST.items() if host == end or host.endswith((f".{end}", f"-{end}"))),
        api.partition("-")[0],
    )
