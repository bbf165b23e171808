"""One model call through the anthropic or openai SDK, with all of its retries."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from holacache_client.planning.dialects import Api
from holacache_client.planning.prompt import Json
from holacache_client.planning.safeguards import uncached
from holacache_client.sdks import thinking
from holacache_client.sdks.hooks import Hooks
from holacache_client.sdks.renewing import channel_for
from holacache_client.sdks.response_tap import ResponseTap
from holacache_client.sdks.watch import Watch

_API_BY_PATH: dict[str, Api] = {
    "/v1/messages": "anthropic",
    "/chat/completions": "openai-chat",
    "/responses": "openai-responses",
    "/responses/compact": "openai-compact",
}
# These can ask a provider to cache too.
_UNCOVERED_BY_PATH = {
    "/v1/messages/batches": "Anthropic's message batches",
    "/batches": "OpenAI's batches",
    "/decisions": "OpenAI's decisions",
    "/agents/sessions": "OpenAI's agent sessions",
}
# For a request that leaves the model to a stored prompt, or to a gateway.
_UNNAMED_MODEL = "unknown"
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

    def __init__(self, client: Any, hooks: Hooks, api: Api, body: Json, is_stream: bool) -> None:
        self._client = client
        self._notices = hooks.notices
        self._keeper = hooks.keeper
        self._given_body = body
        self._is_stream = is_stream
        self._drops_thinking = False
        self._hides_usage = False
        self._plan = hooks.start(api, _provider(client, api), body.get("model") or _UNNAMED_MODEL, body)
        self._request = self._plan.request
        self.watch = Watch(self._plan, hooks.notices)
        if api == "openai-chat" and is_stream:
            with hooks.notices.contained("ask for a stream's usage"):
                self._ask_for_usage()

    def _ask_for_usage(self) -> None:
        """A Chat Completions stream has usage only if it is asked for, except at OpenRouter."""
        if self._plan.provider == "openrouter" or self._plan.bypass_reason in _UNTOUCHED:
            return
        stream_options = self._request.get("stream_options") or {}
        if not stream_options.get("include_usage"):
            self._request = self._request | {"stream_options": {**stream_options, "include_usage": True}}
            self._hides_usage = True

    def is_retried_by(self, options: Any) -> bool:
        return _body(options) == self._given_body

    def planned_options(self, options: Any) -> Any:
        """The options to send in place of those that the SDK built."""
        if self._request is self._given_body:
            return options
        with self._notices.contained("copy a request"):
            return self._planned_copy(options)
        # The plan may be what keeps the call within consent, so it goes into the SDK's own options instead.
        with self._notices.contained("change a request"):
            options.json_data = dict(self._request)
            options.extra_json = None
        return options

    def _planned_copy(self, options: Any) -> Any:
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

    def offer_renewal(self, planned_options: Any, send: Callable[[Any], Any]) -> None:
        """Before an attempt. `send` takes a request's options, and sends it past the planner."""
        state = self._plan.keep_alive
        if self._keeper and state and (channel := channel_for(self._client, planned_options, send)):
            self._keeper.offer(state, self._request, channel)

    def prepare_resend(self, refusal: bytes) -> bool:
        """After a 400, change the request if a tag of ours caused it. Returns whether to send the call again."""
        with self._notices.contained("mend a request"):
            if thinking.should_resend(self._plan, refusal.decode(errors="replace"), self._request):
                self._request = thinking.dropping_stale_blocks(self._request)
                self._drops_thinking = True
                return True
        return False

    def follow(self, response: Any, error: BaseException | None = None) -> None:
        """End the call from a successful response, now or as it is read. `error` is what the SDK raised after it."""
        with self._notices.contained("read a request's id"):
            self._plan.reply.request_id = _request_id(response)
        with self.watch.attaching():
            is_already_read = not self._is_stream and response.is_closed and hasattr(response, "_content")
            if is_already_read:
                # Even if a parse helper then raised: the provider has answered, and billed.
                self.watch.take_whole(response.content)
            elif error:
                self.watch.fail(error)
            else:
                ResponseTap(response, self.watch, self._is_stream, self._hides_usage)


def prepare(
    client: Any, hooks: Hooks, options: Any, is_stream: bool, unanswered: Sequence[SdkCall] = ()
) -> tuple[SdkCall | None, Any]:
    """The call that an attempt belongs to, if it is a model call, and the options to send. It never raises."""
    with hooks.notices.contained("read a request"):
        sdk_call = _call_for(client, hooks, options, is_stream, unanswered)
        if sdk_call is None:
            return None, options
        return sdk_call, sdk_call.planned_options(options)
    with hooks.notices.contained("remove a request's markers"):
        options.json_data = uncached(options.json_data)
        options.extra_json = uncached(options.extra_json)
    return None, options


def _call_for(
    client: Any, hooks: Hooks, options: Any, is_stream: bool, unanswered: Sequence[SdkCall]
) -> SdkCall | None:
    """The call that this attempt retries, or else a new one. None if the attempt is not a model call."""
    if options.method.lower() != "post":
        return None
    path, _, _ = str(options.url).partition("?")
    if path in _UNCOVERED_BY_PATH:
        hooks.warn_uncovered(_UNCOVERED_BY_PATH[path])
    if path not in _API_BY_PATH or not isinstance(options.json_data, Mapping):
        return None
    for earlier_call in unanswered:
        if earlier_call.is_retried_by(options):
            return earlier_call
    return SdkCall(client, hooks, _API_BY_PATH[path], _body(options), is_stream)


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
