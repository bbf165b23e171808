"""Keep-alives: which entries can be renewed, when, and under which consent. The client and the replay share these."""

from collections.abc import Sequence

from holacache_client.rules.capabilities import Capability
from holacache_client.rules.consents import accepts_retention

# A choice: how long before an entry would expire its renewal is sent.
MARGIN_SECONDS = 30
# The providers that serve OpenAI's Responses API with its cache options.
_RESPONSES_PROVIDERS = ("openai", "azure")


def can_renew(capability: Capability | None) -> bool:
    """Whether the model is served by Anthropic's Messages API or OpenAI's Responses, with a TTL that a read renews."""
    if capability is None or not capability.ttl_seconds:
        return False
    if capability.marker == "openai":
        return capability.provider in _RESPONSES_PROVIDERS
    if capability.marker == "bedrock-converse":
        return "claude" in capability.model
    return capability.marker == "anthropic"


def renewal_interval(ttl: int) -> int:
    """The seconds from the start of one use of an entry to its renewal. A very short TTL is renewed halfway."""
    return max(ttl - MARGIN_SECONDS, (ttl + 1) // 2, 1)


def most_renewals(ttl: int, horizon: int) -> int:
    """How many renewals follow a session's last real call. None is sent later than `horizon` seconds after it."""
    return horizon // renewal_interval(ttl)


def lifetime(ttl: int, horizon: int) -> int:
    """The longest pause that an entry survives."""
    return most_renewals(ttl, horizon) * renewal_interval(ttl) + ttl


def retention_with_renewals(retention: int | None, horizon: int) -> int | None:
    """What one consent must cover. None if the retention is not known."""
    if retention is None:
        return None
    return retention + horizon


def horizon_in_force(
    horizon: int, capability: Capability | None, ttl: int | None, consent_limits: Sequence[int | None] | None
) -> int:
    """The horizon that was asked for, or 0 if it cannot be had. `consent_limits` is as for the gates."""
    if not horizon or capability is None or not can_renew(capability):
        return 0
    retention = retention_with_renewals(capability.retention(ttl), horizon)
    if consent_limits is None or any(accepts_retention(limit, retention) for limit in consent_limits):
        return horizon
    return 0
