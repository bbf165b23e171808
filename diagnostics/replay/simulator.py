"""One call under other settings. It changes only what the setting explains."""

from typing import Literal, NamedTuple

from diagnostics.replay.observer import CacheBehaviour, CacheObservation
from diagnostics.replay.prefixes import readable
from diagnostics.storage.calls import Call
from holacache_client.rules.events import BypassReason
from holacache_client.rules.gates import is_too_short

# The uncached, read and written tokens, and the TTL of the write.
Tokens = tuple[int, int, int, int]
# The call stays as it was, because nothing changes it or for want of evidence; or a gate leaves it uncached.
Verdict = Literal["unchanged", "unjudged"] | BypassReason


class Scenario(NamedTuple):
    """None leaves a setting as each call had it."""

    mode: str | None = None
    ttl_seconds: int | None = None
    min_prefix_tokens: int | None = None
    sharing: str | None = None
    share_instructions: bool | None = None
    # The retention limit of each live consent. None assumes that a consent covers everything.
    consent_limits: tuple[int | None, ...] | None = None
    # Reasons for a bypass that no longer apply, beyond those that the settings speak to.
    lifts: frozenset[str] = frozenset()
    # Changes to the agent's code: `tools` or `instructions` stay the same, or a short prefix is filled up.
    stable: str | None = None
    is_padded: bool = False


def simulate(call: Call, observation: CacheObservation, settings: Scenario, rules: CacheBehaviour) -> Tokens | Verdict:
    total, read, ttl = call.total_input, call.cache_read or 0, settings.ttl_seconds or observation.ttl
    if not rules.takes_markers:
        steadied = _if_stable(observation, settings, observation.ttl)
        return (total - steadied, steadied, 0, 0) if steadied > read else "unchanged"
    if not rules.ttls:
        ttl = observation.ttl
    if gate := _gate(call, observation, settings, rules, ttl):
        return gate
    padding = max(rules.minimum - observation.prefix, 0) if settings.is_padded and not observation.was_cached else 0
    if observation.evidence is None and (ttl != observation.ttl or not observation.was_cached):
        return "unjudged"
    is_widened = settings.sharing in ("workspace", "principal") or settings.share_instructions
    if is_widened and observation.evidence != "hashes" and ttl == observation.ttl and observation.was_cached:
        return "unjudged"
    could = max(readable(observation.own, ttl), _from_others(observation, settings, ttl))
    if could < (settings.min_prefix_tokens or 0):
        # It would never have been written.
        could = 0
    if observation.was_cached:
        had = max(
            readable(observation.own, observation.ttl),
            readable(observation.others, observation.ttl) if observation.shares else 0,
        )
        # A call that missed what was there for it, or read what we cannot trace, did so for another reason.
        if could > had and read >= had / 2:
            read = max(read, could)
        elif could < had and read <= had * 1.25:
            read = min(read, could)
    else:
        read = could if could + padding >= rules.minimum else 0
    read = min(max(read, _if_stable(observation, settings, ttl)), observation.prefix)
    if observation.was_cached and read == (call.cache_read or 0) and settings.ttl_seconds is None:
        return "unchanged"
    read += padding if read else 0
    return total - observation.prefix, read, observation.prefix + padding - read, ttl


def _gate(
    call: Call, observation: CacheObservation, settings: Scenario, rules: CacheBehaviour, ttl: int
) -> Verdict | None:
    if not observation.was_cached and not _is_lifted(call, settings):
        return "unchanged"
    gate = _first_closed_gate(call, observation, settings, rules, ttl)
    if gate in (None, "disabled", "retention"):
        return gate
    # The other gates leave the request alone, and what a provider that caches unasked then does is not known.
    if rules.caches_unasked and observation.was_cached:
        return "unjudged"
    return gate


def _first_closed_gate(
    call: Call, observation: CacheObservation, settings: Scenario, rules: CacheBehaviour, ttl: int
) -> BypassReason | None:
    consent_limits = settings.consent_limits
    if call.policy_revision is None and observation.was_cached and ttl <= observation.ttl:
        # A tool that does not follow the policy caches with or without a consent, so it needs one only for more.
        consent_limits = None
    for gate in rules.closed_gates(settings.mode or "automatic", ttl, consent_limits):
        # A TTL that the call really had is one that the provider took, whatever the catalog lists.
        if gate != "ttl" or settings.ttl_seconds:
            return gate
    minimum = settings.min_prefix_tokens or 0
    if not (observation.was_cached or settings.is_padded):
        minimum = max(minimum, rules.minimum)
    if is_too_short(observation.prefix, minimum):
        return "size"
    return None


def _is_lifted(call: Call, settings: Scenario) -> bool:
    reason, is_on = call.bypass_reason, settings.mode in ("automatic", "expert")
    if reason is None:
        return settings.is_padded or (is_on and not call.requested)
    return (
        reason in settings.lifts
        or reason == "retention"
        or (reason in ("off", "disabled") and is_on)
        or (reason == "ttl" and settings.ttl_seconds is not None)
        or (reason == "size" and (settings.is_padded or settings.min_prefix_tokens is not None))
    )


def _from_others(observation: CacheObservation, settings: Scenario, ttl: int) -> int:
    if not observation.others:
        return 0
    tokens = readable(observation.others, ttl)
    if settings.sharing in ("workspace", "principal"):
        return tokens
    if settings.share_instructions:
        return tokens if observation.shares and settings.sharing is None else min(tokens, observation.leading)
    is_narrowed = settings.sharing == "session" or (
        settings.share_instructions is False and tokens <= observation.leading
    )
    return tokens if observation.shares and not is_narrowed else 0


def _if_stable(observation: CacheObservation, settings: Scenario, ttl: int) -> int:
    is_fixed = settings.stable is not None and observation.changed == settings.stable
    return readable([observation.if_stable], ttl) if is_fixed and observation.if_stable else 0
