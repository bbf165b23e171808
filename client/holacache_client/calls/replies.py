"""Takes what describes a call, such as its id, usage and status, from the provider's reply or stream. No content."""

from collections.abc import Mapping
from typing import Any

import msgspec

from holacache_client.planning.dialects import Api, usage_format_of
from holacache_client.rules.attempts import Refusals, calls_of_reply
from holacache_client.rules.diagnoses import diagnosed_reason
from holacache_client.rules.events import Event, InvalidationReason, Status
from holacache_client.rules.usage import Usage, decode_reported, normalise_usage

# The types of the events that end a stream, well or badly.
_ENDINGS = frozenset({"message_stop", "response.completed", "response.incomplete"})
_FAILURES = frozenset({"error", "response.failed"})
_GEMINI_TIERS = {"ON_DEMAND_PRIORITY": "priority", "ON_DEMAND_FLEX": "flex"}
# The field in which an API's stream events wrap what a whole reply has at its top level.
_BODY_FIELDS = {"anthropic": "message", "openai-responses": "response", "bedrock-converse": "metadata"}


class Reply:
    """What the provider has said of one call so far."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self.id: str | None = None
        self.request_id: str | None = None
        self.usage: dict[str, Any] = {}
        # What a refusal of Anthropic's offers to a retry on another model.
        self.credit_token: str | None = None
        self.diagnosed_reason: InvalidationReason | None = None
        self._refusals = Refusals()
        self._tier: Any = None
        # How the call ended, once the provider has said so.
        self.status: Status | None = None
        # Whether the answer is whole, although usage may yet follow.
        self.answered = False

    @property
    def service_tier(self) -> str | None:
        usage = self.usage
        if usage.get("speed") == "fast":
            return "fast"
        tier = self._tier or usage.get("service_tier") or usage.get("serviceTier")
        if not tier:
            tier = _GEMINI_TIERS.get(usage.get("trafficType", ""))
        if not isinstance(tier, str):
            return None
        return tier.lower()

    def counts(self) -> Usage | None:
        """None if the provider has reported none. Raises ValueError for a bad one."""
        usage = normalise_usage(usage_format_of(self.api), self.usage)
        if usage == Usage():
            return None
        return usage

    def calls(self, event: Event) -> list[Event]:
        """The call's event, completed from the reply, and those of any other models that worked on it."""
        if self.api != "anthropic" or event.usage is None:
            return [event]
        usage = decode_reported("anthropic", msgspec.json.encode(self.usage))
        return calls_of_reply(event, usage, self._refusals)

    def take(self, data: Mapping[str, Any]) -> None:
        """Read a whole reply, or one event of a stream."""
        event_type = data.get("type")
        body = data
        body_field = _BODY_FIELDS.get(self.api)
        if body_field and isinstance(data.get(body_field), Mapping):
            body = data[body_field]

        self.id = body.get("id") or body.get("responseId") or body.get("response_id") or self.id
        usage = body.get("usage") or body.get("usageMetadata") or body.get("usage_metadata") or {}
        # Counts in a stream are running totals, and a later event may leave one out or null.
        for name, count in usage.items():
            if count is not None:
                self.usage[name] = count
        self._tier = body.get("service_tier") or (body.get("serviceTier") or {}).get("type") or self._tier

        if self.api == "anthropic":
            ending = data.get("delta") or body
            self.credit_token = (ending.get("stop_details") or {}).get("fallback_credit_token")
            self._refusals.take_message(ending)
            self._refusals.take_block(data.get("content_block"))
        self.diagnosed_reason = diagnosed_reason(body) or self.diagnosed_reason

        ends_converse_stream = self.api == "bedrock-converse" and "metadata" in data
        if event_type in _FAILURES or body.get("error") or body.get("status") == "failed":
            self.status = "failed"
        elif body.get("status") == "cancelled":
            self.status = "cancelled"
        elif event_type in _ENDINGS or ends_converse_stream:
            self.status = self.status or "ok"

        choices = data.get("choices") or data.get("candidates") or ()
        if any(choice.get("finish_reason") or choice.get("finishReason") for choice in choices):
            self.answered = True

    def status_at_end(self) -> Status:
        """The status of a stream that has run out. One that stops short of its ending was cut, and has failed."""
        if self.status:
            return self.status
        if self.answered or (self.api == "gemini" and self.usage):
            return "ok"
        return "failed"
