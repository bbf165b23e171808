"""A provider's own diagnosis of a cache miss, as an invalidation reason."""

from collections.abc import Mapping
from typing import Any

from holacache_client.rules.events import InvalidationReason
from holacache_client.rules.json_values import value_at

# Anthropic's `CacheMissReason` types and OpenAI's `prompt_cache_diagnostics.reason`. Their other values name no change.
_REASONS: dict[str, InvalidationReason] = {
    "model_changed": "model",
    "system_changed": "instructions",
    "tools_changed": "tools",
    "messages_changed": "history",
    "input_changed": "history",
    "context_compacted": "history",
    "text_format_changed": "parameters",
    "reasoning_effort_changed": "parameters",
    "verbosity_changed": "parameters",
    "service_tier_changed": "parameters",
}
_PATHS = (("diagnostics", "cache_miss_reason", "type"), ("prompt_cache_diagnostics", "reason"))


def diagnosed_reason(reply: Mapping[str, Any]) -> InvalidationReason | None:
    """The reason that a message from Claude, or a response from OpenAI, gives for its own miss."""
    for path in _PATHS:
        found = value_at(reply, *path)
        if isinstance(found, str) and found in _REASONS:
            return _REASONS[found]
    return None
