"""Reports the calls that LiteLLM makes. It changes no request."""

import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from litellm.integrations.custom_logger import CustomLogger

from holacache_client.calls.scopes import Scopes
from holacache_client.notices import Notices
from holacache_client.rules.dimensions import labels_to_send
from holacache_client.rules.events import Event, Status, as_latency_ms
from holacache_client.rules.labels import ID_LENGTH, SHORTEST_UNIQUE_ID, as_label
from holacache_client.rules.providers import provider_id
from holacache_client.rules.usage import Usage, normalise_usage
from holacache_client.state.call_log import CallLog, Entry

_MODEL_CALLS = ("completion", "responses", "anthropic_messages", "generate_content", "generate_content_stream")
_REQUEST_IDS = ("llm_provider-request-id", "llm_provider-x-request-id", "llm_provider-x-amzn-requestid")
# The only sign that LiteLLM gives of `mock_response`.
_MOCKED_REPLY = "my-original-response"


class Callback(CustomLogger):  # type: ignore[misc]
    def __init__(self, names: dict[str, str], scopes: Scopes, call_log: CallLog, notices: Notices) -> None:
        super().__init__()
        self._names = names
        self._scopes = scopes
        self._call_log = call_log
        self._notices = notices

    def __deepcopy__(self, memo: object) -> "Callback":
        # LiteLLM copies a call's arguments, callbacks included.
        return self

    def log_pre_api_call(self, model: str, messages: Any, kwargs: dict[str, Any]) -> None:
        # The other hooks run on other threads, outside the caller's scope.
        with self._notices.contained("note the scope of a call of LiteLLM's"):
            kwargs.setdefault("holacache_scope", self._scopes.current())

    def log_success_event(self, kwargs: dict[str, Any], response_obj: Any, start_time: Any, end_time: Any) -> None:
        self._report(kwargs, response_obj, "ok", start_time, end_time)

    def log_failure_event(self, kwargs: dict[str, Any], response_obj: Any, start_time: Any, end_time: Any) -> None:
        self._report(kwargs, None, "failed", start_time, end_time)

    async def async_log_success_event(self, *arguments: Any, **named: Any) -> None:
        self.log_success_event(*arguments, **named)

    async def async_log_failure_event(self, *arguments: Any, **named: Any) -> None:
        self.log_failure_event(*arguments, **named)

    def _report(self, call: dict[str, Any], reply: Any, status: Status, start: datetime, end: datetime) -> None:
        with self._notices.contained("record a call of LiteLLM's"):
            logged = call.get("standard_logging_object") or {}
            if _reached_a_model(call, logged):
                event = self._event(call, logged, status, start, end)
                event.service_tier = _service_tier(reply)
                if getattr(getattr(reply, "usage", None), "inference_geo", None) == "us":
                    event.inference_geo = "us"
                self._call_log.record(Entry(event))

    def _event(
        self, call: dict[str, Any], logged: Mapping[str, Any], status: Status, start: datetime, end: datetime
    ) -> Event:
        names = self._names_of(call)
        host = str(logged.get("custom_llm_provider") or "unknown")
        model = str(call.get("model") or logged["model"]).removeprefix(f"{host}/")
        called = {"provider": provider_id(host), "model": model}
        labels: dict[str, Any] = labels_to_send(names | called)
        return Event(
            id=_event_id(call, logged, status),
            time=start.astimezone(UTC),
            **labels,
            run=_as_id(names.get("run")),
            session=_as_id(names.get("session")),
            status=status,
            provider_request_id=_request_id(logged),
            latency_ms=as_latency_ms((end - start).total_seconds()),
            usage=_usage(logged, status),
        )

    def _names_of(self, call: dict[str, Any]) -> dict[str, Any]:
        """The scope wins over the callback's own names, and a call's metadata over both."""
        names: dict[str, Any] = self._names | call.get("holacache_scope", {})
        parameters = call.get("litellm_params") or {}
        for metadata in (parameters.get("metadata"), parameters.get("litellm_metadata")):
            given = (metadata or {}).get("holacache")
            if isinstance(given, dict):
                names |= given
        return names


def _reached_a_model(call: dict[str, Any], logged: Mapping[str, Any]) -> bool:
    """No provider sees a call that is mocked, that LiteLLM's own cache answers, or that its proxy refuses."""
    is_mocked = call.get("original_response") == _MOCKED_REPLY
    if is_mocked or logged.get("cache_hit") or not call.get("api_call_start_time"):
        return False
    return str(logged.get("call_type")).endswith(_MODEL_CALLS)


def _event_id(call: dict[str, Any], logged: Mapping[str, Any], status: Status) -> str:
    reply_id = str(logged.get("id"))
    if status != "ok":
        # Attempts share the call's id.
        reply_id = f"{reply_id}-{call['api_call_start_time'].timestamp()}"
    if len(reply_id) < SHORTEST_UNIQUE_ID:
        return uuid.uuid4().hex
    return as_label(reply_id, ID_LENGTH) or ""


def _request_id(logged: Mapping[str, Any]) -> str | None:
    headers = logged["hidden_params"].get("additional_headers") or {}
    for name in _REQUEST_IDS:
        if headers.get(name):
            return _as_id(headers[name])
    return None


def _usage(logged: Mapping[str, Any], status: Status) -> Usage | None:
    if status != "ok":
        return None
    usage = normalise_usage("litellm", logged["metadata"].get("usage_object") or {})
    # LiteLLM writes zeros for a usage that it did not get.
    if not usage.total_input:
        return None
    return usage


def _service_tier(reply: Any) -> str | None:
    usage = getattr(reply, "usage", None)
    tier = getattr(reply, "service_tier", None) or getattr(usage, "service_tier", None)
    if not isinstance(tier, str):
        return None
    return as_label(tier)


def _as_id(value: object) -> str | None:
    if not value:
        return None
    return as_label(str(value), ID_LENGTH)
