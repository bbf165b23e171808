"""Pydantic AI's models. The copy shares the original's provider, which opens, renews and closes the connections."""

import copy
from collections.abc import Callable
from typing import Any

from holacache_client.integrations.frameworks.base import Wrapping, class_names_of, refusal, require, subclass_of

_MODELS = ("AnthropicModel", "OpenAIChatModel", "OpenAIResponsesModel", "BedrockConverseModel")
_SUPPORTED = f"Of Pydantic AI's classes, it takes {', '.join(_MODELS)}. If this holds such models, wrap each of them."


def wrap(model: Any, wrapping: Wrapping) -> Any:
    classes = class_names_of(model, "pydantic_ai")
    # ClaudeAgentModel is an AnthropicModel, but Claude Code makes its calls.
    if set(classes).isdisjoint(_MODELS) or "ClaudeAgentModel" in classes:
        raise refusal(model, _SUPPORTED)
    require(model, "client", "prepare_request")
    model_class = type(model)
    if not isinstance(getattr(model_class, "client", None), property):
        raise refusal(model, "This version of it is too old. Wrap the SDK's client, and give that to the provider.")
    clients = _GovernedClients(wrapping)
    # Now, so that a client that cannot be wrapped is refused here and not in a call.
    clients.copy_of(model.client)

    def client(self: Any) -> Any:
        return clients.copy_of(model_class.client.fget(self))

    def prepare_request(self: Any, *arguments: Any, **keywords: Any) -> Any:
        settings, parameters = model_class.prepare_request(self, *arguments, **keywords)
        if settings and settings.get("openai_transport") == "websocket":
            advice = "calls over a WebSocket are neither governed nor reported. Fix: set openai_transport to 'http'."
            wrapping.notices.once("websocket", advice)
        return settings, parameters

    members = {"client": property(client, model_class.client.fset), "prepare_request": prepare_request}
    governed = copy.copy(model)
    governed.__class__ = subclass_of(model_class, members)
    return governed


class _GovernedClients:
    """Keeps a governed copy of the provider's client, and makes another when the provider changes that client."""

    def __init__(self, wrapping: Wrapping) -> None:
        self._wrap_client = wrapping.wrap_client
        self._latest: tuple[Any, Any, Any] = (None, None, None)

    def copy_of(self, client: Any) -> Any:
        # A provider swaps the HTTP client inside the SDK's client when it is closed, or the event loop changes.
        http_client = getattr(client, "_client", None)
        latest_client, latest_http_client, governed = self._latest
        if client is latest_client and http_client is latest_http_client:
            return governed
        governed = self._wrap_client(client)
        if hasattr(governed, "meta") and governed is not client:
            governed.meta = copy.copy(governed.meta)
            governed.meta.events = _EventsOfCopy(governed.meta.events, id(governed))
        self._latest = (client, http_client, governed)
        return governed


class _EventsOfCopy:
    """The events that a boto3 client shares with its copies.

    Pydantic AI registers handlers for one client, under fixed ids. With shared events only the first client to make a
    call would get them, and the others would lose `extra_headers`.
    """

    def __init__(self, events: Any, client_id: int) -> None:
        self._events = events
        self._client_id = client_id

    def __getattr__(self, name: str) -> Any:
        return getattr(self._events, name)

    def register_first(self, event: str, handler: Callable[..., Any], unique_id: str | None = None) -> None:
        if unique_id is not None and unique_id.startswith("pydantic-ai"):
            unique_id = f"{unique_id}-{self._client_id}"
        self._events.register_first(event, handler, unique_id=unique_id)
