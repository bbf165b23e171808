"""One model call through the anthropic or openai SDK, with all of its retries."""

import copy
from collections.abc import Mapping
from typing import Any, Self

from holacache_client.planning.dialects import Api
from holacache_client.planning.prompt import Json
from holacache_client.sdks import thinking
from holacache_client.sdks.hooks import Hooks
from holacache_client.sdks.watchers import ResponseWatcher, finish_with

_API_BY_PATH: dict[str, Api] = {
    "/v1/messages": "anthropic",
    "/chat/completions": "openai-chat",
    "/responses": "openai-responses",
}
# By a word in the name of the client's class.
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
# The bypass reasons under which nothing is known of the provider, or the request has to stay as it is.
_UNTOUCHED = ("off", "policy_unavailable", "capability")


class SdkCall:
    """Plans the call once, gives each attempt the planned request, and watches the response.

    `options` is always the SDK's `FinalRequestOptions`: the method, URL, headers and body of an attempt.
    """

    @classmethod
    def begin(cls, client: Any, hooks: Hooks, options: Any, is_stream: bool) -> Self | None:
        """Plan the call. None for a request that is not a model call, or that cannot be read."""
        if options.method.lower() != "post":
            return None
        path, _, _ = str(options.url).partition("?")
        api = _API_BY_PATH.get(path)
        if api and isinstance(options.json_data, Mapping):
            with hooks.notices.contained("read a request"):
                return cls(client, hooks, api, _body(options), is_stream)
        return None

    def __init__(self, client: Any, hooks: Hooks, api: Api, body: Json, is_stream: bool) -> None:
        self._client = client
        self._notices = hooks.notices
        self._given_body = body
        self._is_stream = is_stream
        self._drops_thinking = False
        self.plan = hooks.start(api, _provider(client, api), body["model"], body)
        self._request = self.plan.request
        # A Chat Completions stream has usage only if it is asked for, except at OpenRouter. Where the caller has not
        # asked, holacache does, and hides the extra chunk.
        stream_options = body.get("stream_options") or {}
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
        return isinstance(options.json_data, Mapping) and _body(options) == self._given_body

    def planned_options(self, options: Any) -> Any:
        """The options to send in place of those that the SDK built."""
        if self._request is self._given_body:
            return options
        planned = copy.copy(options)
        # A copy, because the Bedrock and Vertex clients take fields out of the body that they are given.
        planned.json_data = dict(self._request)
        planned.extra_json = None
        if self._drops_thinking:
            planned.headers = self._headers_with_thinking_beta(options)
        return planned

    def _headers_with_thinking_beta(self, options: Any) -> Json:
        headers = {name.lower(): value for name, value in (options.headers or {}).items()}
        defaults = {name.lower(): value for name, value in self._client.default_headers.items()}
        if betas := (defaults | headers).get("anthropic-beta"):
            return headers | {"anthropic-beta": f"{betas},{thinking.BETA}"}
        return headers | {"anthropic-beta": thinking.BETA}

    def prepare_resend(self, refusal: bytes) -> bool:
        """After a 400, change the request if a tag of ours caused it. Returns whether to send the call again."""
        with self._notices.contained("mend a request"):
            if thinking.should_resend(self.plan, refusal.decode(errors="replace"), self._request):
                self._request = thinking.dropping_stale_blocks(self._request)
                self._drops_thinking = True
                return True
        return False

    def watch(self, response: Any, error: BaseException | None = None) -> None:
        """End the call from a successful response, now or as it is read. `error` is what the SDK raised after it."""
        with self._notices.contained("watch a reply"):
            self.plan.reply.request_id = _request_id(response)
            is_already_read = not self._is_stream and response.is_closed and hasattr(response, "_content")
            if is_already_read:
                # Even if a parse helper then raised: the provider has answered, and billed.
                finish_with(self.plan, response.content)
            elif error:
                self.plan.fail(error)
            else:
                ResponseWatcher(response, self.plan, self._is_stream, self._hides_usage)


def _request_id(response: Any) -> str | None:
    request_id: str = response.headers.get("request-id") or response.headers.get("x-request-id") or ""
    # A gateway may echo one id for many calls, so only an id in the providers' own format is trusted.
    if request_id.startswith("req_"):
        return request_id
    return None


def _body(options: Any) -> Json:
    """The body as it will be sent: with the caller's `extra_body`, and without the SDK's placeholders."""
    body = {**options.json_data, **(options.extra_json or {})}
    return {name: value for name, value in body.items() if type(value).__name__ not in ("Omit", "NotGiven")}


def _provider(client: Any, api: Api) -> str:
    """The provider that the client seems to call: by its class, or else its host, or else the maker of the API."""
    for base in type(client).__mro__:
        for word, provider in _PROVIDER_BY_CLASS.items():
            if word in base.__name__:
                return provider
    host = client.base_url.host
    for domain, provider in _PROVIDER_BY_HOST.items():
        # Vertex joins its region on with a hyphen.
        if host == domain or host.endswith((f".{domain}", f"-{domain}")):
            return provider
    maker, _, _ = api.partition("-")
    return maker
