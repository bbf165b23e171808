"""The second step of a replay: what one call would have read and written under other settings.

It changes only what the settings explain, and otherwise keeps what really happened. docs/advice.md has the rules.
This runs for every call and every scenario of a replay, so it is split into few functions, for speed.
"""

from typing import Literal, NamedTuple

from diagnostics.replay.behaviour import CacheBehaviour
from diagnostics.replay.observer import CacheObservation
from diagnostics.replay.prefixes import readable
from diagnostics.storage.calls import Call
from holacache_client.rules.events import BypassReason
from holacache_client.rules.gates import is_too_short

# The uncached, read and written tokens, and the TTL of the write. It is a plain tuple for speed.
SimulatedTokens = tuple[int, int, int, int]
# `unchanged`: the scenario makes no difference to the call.
# `unjudged`: there is too little evidence to tell, so the call stays as it was.
# A bypass reason: that gate would have left the call uncached.
Verdict = Literal["unchanged", "unjudged"] | BypassReason

_SHARING_BEYOND_A_SESSION = ("workspace", "principal")
# Choices. A real read between these multiples of the expected one counts as explained by what was observed.
_LOWEST_EXPLAINED_READ = 0.5
_HIGHEST_EXPLAINED_READ = 1.25


class Scenario(NamedTuple):
    """The settings to replay calls under. None leaves a setting as each call had it."""

    mode: str | None = None
    ttl_seconds: int | None = None
    min_prefix_tokens: int | None = None
    sharing: str | None = None
    share_instructions: bool | None = None
    # The retention limit of each live consent. None assumes that a consent covers everything.
    consent_limits: tuple[int | None, ...] | None = None
    # Bypass reasons that no longer apply, beyond those that the settings above remove.
    lifted_bypasses: frozenset[str] = frozenset()
    # A change to the agent's code: its `tools` or its `instructions` stay the same from call to call.
    kept_stable: str | None = None
    # A change to the agent's code: a short prefix is padded up to the model's minimum.
    is_padded: bool = False


def simulate(
    call: Call, observation: CacheObservation, scenario: Scenario, behaviour: CacheBehaviour
) -> SimulatedTokens | Verdict:
    """The call's tokens under the scenario, or a verdict if it stays as it was or goes uncached."""
    was_cached = observation.was_cached
    real_read = call.cache_read or 0

    # 1. No setting affects a model that caches by itself. Only a more stable prompt does.
    if not behaviour.takes_markers:
        read = _read_if_stable(observation, scenario, observation.ttl)
        if read > real_read:
            return call.total_input - read, read, 0, 0
        return "unchanged"

    ttl = observation.ttl
    if scenario.ttl_seconds and behaviour.ttls:
        ttl = scenario.ttl_seconds

    # 2. Would the call have asked for caching?
    if not was_cached and not _may_start_caching(call, scenario):
        return "unchanged"
    if gate := _first_closed_gate(call, observation, scenario, behaviour, ttl):
        # The other gates leave the request alone, and what a provider that caches unasked then does is not known.
        stops_all_caching = gate in ("disabled", "retention")
        if was_cached and behaviour.caches_implicitly and not stops_all_caching:
            return "unjudged"
        return gate

    # 3. Is there evidence enough? Another TTL, or starting to cache, needs any. Wider sharing by itself needs hashes.
    if was_cached and ttl == observation.ttl:
        widens_sharing = scenario.sharing in _SHARING_BEYOND_A_SESSION or scenario.share_instructions
        if widens_sharing and observation.evidence != "hashes":
            return "unjudged"
    elif observation.evidence is None:
        return "unjudged"

    # 4. How much of its prefix would it have read?
    padding = 0
    if scenario.is_padded and not was_cached:
        padding = max(behaviour.min_prefix_tokens - observation.prefix_tokens, 0)
    available = _available_tokens(observation, scenario, ttl)
    if was_cached:
        read = _adjusted_read(real_read, available, observation)
    elif available + padding >= behaviour.min_prefix_tokens:
        read = available
    else:
        read = 0
    if scenario.kept_stable:
        read = max(read, _read_if_stable(observation, scenario, ttl))
    read = min(read, observation.prefix_tokens)
    if was_cached and read == real_read and scenario.ttl_seconds is None:
        return "unchanged"

    # 5. It writes the rest of its prefix. Padding is read or written along with the start of the prompt.
    if read:
        read += padding
    written = observation.prefix_tokens + padding - read
    uncached = call.total_input - observation.prefix_tokens
    return uncached, read, written, ttl


def _may_start_caching(call: Call, scenario: Scenario) -> bool:
    """For a call that cached nothing: whether the scenario may remove the reason for that."""
    reason: BypassReason | None = call.bypass_reason
    turns_caching_on = scenario.mode in ("automatic", "expert")
    if reason is None:
        return scenario.is_padded or (turns_caching_on and not call.requested)
    if reason in scenario.lifted_bypasses:
        return True
    if reason in ("off", "disabled"):
        return turns_caching_on
    if reason == "ttl":
        return scenario.ttl_seconds is not None
    if reason == "size":
        return scenario.is_padded or scenario.min_prefix_tokens is not None
    # Every scenario has its own consents, which the gates check next.
    return reason == "retention"


def _first_closed_gate(
    call: Call, observation: CacheObservation, scenario: Scenario, behaviour: CacheBehaviour, ttl: int
) -> BypassReason | None:
    """The gate that would have stopped the call from asking for caching, if any."""
    consent_limits = scenario.consent_limits
    follows_policy = call.policy_revision is not None
    if not follows_policy and observation.was_cached and ttl <= observation.ttl:
        # A tool that does not follow the policy caches with or without a consent. It needs one only for a longer TTL.
        consent_limits = None
    for gate in behaviour.closed_gates(scenario.mode or "automatic", ttl, consent_limits):
        if gate == "ttl" and not scenario.ttl_seconds:
            # A TTL that the call really had is one that the provider took, whatever the catalog lists.
            continue
        return gate

    minimum = scenario.min_prefix_tokens or 0
    meets_model_minimum = observation.was_cached or scenario.is_padded
    if not meets_model_minimum:
        minimum = max(minimum, behaviour.min_prefix_tokens)
    if is_too_short(observation.prefix_tokens, minimum):
        return "size"
    return None


def _available_tokens(observation: CacheObservation, scenario: Scenario, ttl: int) -> int:
    """The longest prefix that the cache would have held for the call under the scenario."""
    tokens = readable(observation.own_candidates, ttl)
    if observation.shared_candidates:
        tokens = max(tokens, _tokens_from_other_sessions(observation, scenario, ttl))
    if tokens < (scenario.min_prefix_tokens or 0):
        # So short a prefix would never have been written.
        return 0
    return tokens


def _tokens_from_other_sessions(observation: CacheObservation, scenario: Scenario, ttl: int) -> int:
    """How much of what other sessions had cached the scenario's sharing lets the call read."""
    tokens = readable(observation.shared_candidates, ttl)
    if scenario.sharing in _SHARING_BEYOND_A_SESSION:
        return tokens
    if scenario.share_instructions:
        if observation.sessions_share and scenario.sharing is None:
            # They already share, and the scenario does not narrow that.
            return tokens
        return min(tokens, observation.instruction_tokens)
    if scenario.sharing == "session":
        return 0
    shared_only_instructions = tokens <= observation.instruction_tokens
    if scenario.share_instructions is False and shared_only_instructions:
        return 0
    # Sharing stays as it really was.
    return tokens if observation.sessions_share else 0


def _adjusted_read(real_read: int, available: int, observation: CacheObservation) -> int:
    """For a call that really used the cache: its real read, moved only as far as the scenario explains."""
    expected_read = readable(observation.own_candidates, observation.ttl)
    if observation.sessions_share:
        expected_read = max(expected_read, readable(observation.shared_candidates, observation.ttl))
    # A call that missed much of what was there for it did so for another reason, so more would not have helped it.
    if available > expected_read and real_read >= expected_read * _LOWEST_EXPLAINED_READ:
        return max(real_read, available)
    # A call that read much more than expected had it from a source that cannot be traced, so it keeps that.
    if available < expected_read and real_read <= expected_read * _HIGHEST_EXPLAINED_READ:
        return min(real_read, available)
    return real_read


def _read_if_stable(observation: CacheObservation, scenario: Scenario, ttl: int) -> int:
    """What the call would have read, if what changed in its prompt is what the scenario keeps stable."""
    if observation.candidate_if_stable is None or observation.changed != scenario.kept_stable:
        return 0
    return readable([observation.candidate_if_stable], ttl)
