"""Keeps a request within consent without reading its prompt, so it holds even where planning fails."""

from collections.abc import Mapping
from typing import Any

from holacache_client.planning.dialects import DIALECTS, Api
from holacache_client.planning.dialects.base import FIVE_MINUTES, ttl_of
from holacache_client.planning.prompt import Json
from holacache_client.planning.stripping import strip_markers
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.capabilities import Capability
from holacache_client.rules.consents import accepts_retention, retention_of_marker
from holacache_client.rules.decision import Decision


def capability_of(decision: Decision, bundle: Bundle | None) -> Capability | None:
    if bundle is None:
        return None
    return bundle.catalog.find(decision.provider, decision.model)


def exceeds_consent(ttl_seconds: int | None, decision: Decision, bundle: Bundle | None) -> bool:
    """Whether a marker with this TTL keeps the prefix for longer than any of the decision's consents allows."""
    capability = capability_of(decision, bundle)
    if not (bundle and capability and capability.can_cache):
        return False
    retention = retention_of_marker(capability, ttl_seconds)
    consents = [consent for consent in bundle.consents if consent.id in decision.consent_ids]
    return not any(accepts_retention(consent.max_retention_seconds, retention) for consent in consents)


def without_caching(api: Api, request: Json, decision: Decision, bundle: Bundle | None) -> Json:
    """With none of the caller's markers, and with the provider's switch for no caching."""
    stripped = strip_markers(request).request
    DIALECTS[api](capability_of(decision, bundle)).switch_off(stripped, decision.model)
    return stripped


def unplanned(api: Api, request: Json, decision: Decision, bundle: Bundle | None, may_be_sensitive: bool) -> Json:
    """For a request that planning failed on. It goes as it came, unless that could cache what must not be cached."""
    if decision.suppress_caching:
        return without_caching(api, request, decision, bundle)
    if decision.mode == "off":
        return request
    ttls = {ttl_of(marker, FIVE_MINUTES) for marker in strip_markers(request).markers}
    if may_be_sensitive or any(exceeds_consent(ttl, decision, bundle) for ttl in ttls):
        return without_caching(api, request, decision, bundle)
    return request


def uncached(body: Any) -> Any:
    """For a fault that comes before the call's policy is known. Consent fails closed, so the markers go."""
    if not isinstance(body, Mapping):
        return body
    return strip_markers(dict(body)).request
