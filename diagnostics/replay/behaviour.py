"""How a model caches, in the terms that a replay needs."""

from functools import cache

from holacache_client.rules.capabilities import Capabilities, Capability
from holacache_client.rules.events import BypassReason
from holacache_client.rules.gates import GateInputs, closed_gates
from holacache_client.rules.keep_alive import can_renew, horizon_in_force
from holacache_client.rules.settings import LONGEST_KEEP_ALIVE_SECONDS

# For a model whose catalog row gives no TTL. It is Anthropic's default.
_USUAL_TTL = 300
# The only TTL that OpenAI's Chat Completions API takes.
_CHAT_COMPLETIONS_TTL = 1800


class CacheBehaviour:
    """What follows from the catalog row of a model that can cache."""

    def __init__(self, capability: Capability) -> None:
        self._capability = capability
        # Gemini's explicit cache is a separate resource that holacache does not use.
        has_optional_markers = capability.caching == "both" and capability.marker != "gemini"
        # Whether markers in the request decide what is cached.
        self.takes_markers = capability.caching == "explicit" or has_optional_markers
        # Whether the provider also caches a request that has no marker.
        self.caches_implicitly = capability.caching != "explicit"
        # The TTLs that a request can choose from.
        self.ttls = capability.ttl_seconds if self.takes_markers else []
        self.default_ttl = capability.default_ttl_seconds or _USUAL_TTL
        self.shortest_ttl = min([*self.ttls, self.default_ttl])
        self.longest_ttl = max([*self.ttls, self.default_ttl])
        self.can_renew = self.takes_markers and can_renew(capability)
        # No setting keeps an entry for longer after a call.
        self.longest_lifetime = self.longest_ttl
        if self.can_renew:
            self.longest_lifetime += LONGEST_KEEP_ALIVE_SECONDS
        # Those of the TTLs that only OpenAI's Responses API takes.
        self.ttls_of_responses_api: frozenset[int] = frozenset()
        if capability.marker == "openai":
            self.ttls_of_responses_api = frozenset(self.ttls) - {_CHAT_COMPLETIONS_TTL}
        # Whether the provider refuses a marker that follows one with a shorter TTL.
        self.needs_longer_ttls_first = capability.marker != "openai"
        self.min_prefix_tokens = capability.min_prefix_tokens
        # Cached, because a replay asks for each call, and there are few different questions.
        self.closed_gates = cache(self._closed_gates)
        self.horizon_in_force = cache(self._horizon_in_force)

    def _closed_gates(self, mode: str, ttl: int, consent_limits: tuple[int | None, ...] | None) -> list[BypassReason]:
        return closed_gates(GateInputs(self._capability, mode, ttl, consent_limits))

    def _horizon_in_force(self, horizon: int, ttl: int, consent_limits: tuple[int | None, ...] | None) -> int:
        return horizon_in_force(horizon, self._capability, ttl, consent_limits)


class Behaviours:
    """Gives all the seats of a model one `CacheBehaviour`, since there may be thousands of them."""

    def __init__(self, catalog: Capabilities) -> None:
        self._catalog = catalog
        self.of = cache(self._of)

    def _of(self, provider: str, model: str) -> CacheBehaviour | None:
        """None for a model that is unknown or cannot cache."""
        capability = self._catalog.find(provider, model)
        if capability and capability.can_cache:
            return CacheBehaviour(capability)
        return None
