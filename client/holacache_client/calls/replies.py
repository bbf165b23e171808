"""Takes a call's id, usage and fate from the provider's reply or stream, and nothing else."""

from collections.abc import Mapping
from typing import Any

from holacache_client.planning.dialects import Api
from holacache_client.rules.events import Status

_ENDINGS = frozenset({"message_stop", "response.completed", "response.incomplete"})
_FAILURES = frozenset({"error", "response.failed"})
_GEMINI_TIERS = {"ON_DEMAND_PRIORITY": "priority", "ON_DEMAND_FLEX": "flex"}


class Reply:
    def __init__(self, api: Api) -> None:
        self.api = api
        self.id: str | None = None
        self.request_id: str | None = None
        self.usage: dict[str, Any] = {}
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
        tier = tier or _GEMINI_TIERS.get(usage.get("trafficType", ""))
        return tier.lower() if isinstance(tier, str) else None

    def take(self, data: Mapping[str, Any]) -> None:
        """A whole reply, or one event of a stream."""
        kind = data.get("type")
        inner = {"anthropic": "message", "openai-responses": "response", "bedrock-converse": "metadata"}.get(self.api)
        body = data[inner] if inner and isinstance(data.get(inner), Mapping) else data
        self.id = body.get("id") or body.get("responseId") or body.get("response_id") or self.id
        usage = body.get("usage") or body.get("usageMetadata") or body.get("usage_metadata") or {}
        # Counts in a stream are running totals, and a later event may leave one out or null.
        self.usage.update({name: count for name, count in usage.items() if count is not None})
        self._tier = body.get("service_tier") or (body.get("serviceTier") or {}).get("type") or self._tier
        if kind in _FAILURES or body.get("error") or body.get("status") == "failed":
            self.status = "failed"
        elif body.get("status") == "cancelled":
            self.status = "cancelled"
        elif kind in _ENDINGS or (self.api == "bedrock-converse" and "metadata" in data):
            self.status = self.status or "ok"
        choices = data.get("choices") or data.get("candidates") or ()
        if any(each.get("finish_reason") or each.get("finishReason") for each in choices):
            self.answered = True

    def status_at_end(self) -> Status:
        """For a stream that ran out. One that stops short of its ending was cut."""
        return self.status or ("ok" if self.answered or (self.api == "gemini" and self.usage) else "failed")
