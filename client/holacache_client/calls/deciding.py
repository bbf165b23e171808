"""A decision as the client makes it: with its local layer, and with or without a lease."""

from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from holacache_client.config import CacheConfig
from holacache_client.rules.bundle import BUNDLE_FORMAT, Bundle, Identity
from holacache_client.rules.decision import Decision, resolve
from holacache_client.rules.layers import DEFAULT_SOURCE

# Lets the local layer be resolved before any bundle has come.
_NO_BUNDLE = Bundle(
    format=BUNDLE_FORMAT,
    event_version=0,
    tenant=Identity("", ""),
    workspace=Identity("", ""),
    revision=0,
    epoch="",
    privacy_revision=0,
    lease_seconds=0,
    poll_seconds=0,
    tenant_policy={},
    workspace_policy={},
    consents=[],
    capabilities=[],
    hashing_key="",
)


def decide(
    bundle: Bundle | None,
    is_leased: bool,
    config: CacheConfig,
    provider: str,
    model: str,
    seat: str | None,
    prefix_tokens: int | None = None,
) -> Decision:
    answer = partial(
        resolve,
        bundle or _NO_BUNDLE,
        provider,
        model,
        now=datetime.now(UTC),
        agent=config.agent,
        seat=seat,
        prefix_tokens=prefix_tokens,
    )
    decision = answer()
    mode_is_unset = decision.sources["mode"] == DEFAULT_SOURCE
    if layer := config.local_layer(seat, mode_is_unset=mode_is_unset):
        decision = answer(local=[layer])
    if is_leased:
        return decision
    if bundle is None:
        # Nothing is known of consent, so only the local guard for ambient agents can stop the provider from caching.
        suppress_caching = decision.ambient and decision.paid_write
        explanation = "No policy has been fetched."
    else:
        suppress_caching = decision.suppress_caching
        explanation = "The server has not confirmed the policy within its lease."
    return replace(
        decision,
        emit_markers=False,
        keep_alive_seconds=0,
        suppress_caching=suppress_caching,
        bypass_reason="policy_unavailable",
        explanation=explanation,
    )
