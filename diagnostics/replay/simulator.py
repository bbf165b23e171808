"""The second step of a replay: what one call would have read and written under other settings.

It changes only what the settings explain, and otherwise keeps what really happened. docs/advice.md has the rules.
This runs for every call and every scenario of a replay, so it is split into few functions, for speed.
"""

from typing import Literal, NamedTuple

from diagnostics.replay.behaviour import CacheBehaviour
from diagnostics.replay.callers import Caller
from diagnostics.replay.observer import CacheObservation
from diagnostics.replay.prefixes import readable
from diagnostics.replay.tags import TaggedPrefix, Tagging
from diagnostics.replay.waits import Wait
from diagnostics.storage.calls import Call
from holacache_client.rules.events import BypassReason
from holacache_client.rules.gates import is_too_short
from holacache_client.rules.keep_alive import lifetime as lifetime_with_renewals
from holacache_client.rules.settings import SWITCHED_ON

# The uncached, read and written tokens, and the TTL of the write. It is a plain tuple for speed.
SimulatedTokens = tuple[int, int, int, int]
# `unchanged`: the scenario makes no difference to the call.
# `unjudged`: there is too little evidence to tell, so the call stays as it was.
# A bypass reason: that gate would have left the call uncached.
Verdict = Literal["unchanged", "unjudged"] | BypassReason

# At these gates the client removes the agent's own markers too. At any other it leaves the request alone.
_GATES_THAT_STOP_ALL_CACHING = ("disabled", "retention")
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
    # As if every agent had opted in.
    keep_alive_seconds: int | None = None
    # The retention limit of each live consent. None assumes that a consent covers everything.
    consent_limits: tuple[int | None, ...] | None = None
    # Bypass reasons that no longer apply, beyond those that the settings above remove.
    lifted_bypasses: frozenset[str] = frozenset()
    # A change to the agent's code: its `tools` or its `instructions` stay the same from call to call.
    kept_stable: str | None = None
    # A change to the agent's code: a short prefix is padded up to the model's minimum.
    is_padded: bool = False
    # Whether `ttl_seconds` is a policy's, and so gives way to the TTL of any markers that the agent sets itself.
    keeps_callers_ttl: bool = False
    # Whether calls that had a tag get another one. Setting `sharing` implies it.
    changes_tags: bool = False
    # The tags of those calls, and of any that the client starts to govern. `SeatReplay.add_trial` sets it.
    tagging: Tagging = Tagging()


class Renewed(NamedTuple):
    """The entry that the client would have kept alive through a wait."""

    tokens: int
    ttl: int
    # None if it is renewed just as it really was.
    horizon: int | None


def simulate(
    call: Call,
    observation: CacheObservation,
    scenario: Scenario,
    behaviour: CacheBehaviour,
    caller: Caller,
    tagged: TaggedPrefix | None,
) -> SimulatedTokens | Verdict:
    """The call's tokens under the scenario, or a verdict if it stays as it was or goes uncached.

    `tagged` is what it would have found under the scenario's tags, where its hashes show that.
    """
    was_cached = observation.was_cached
    real_read = call.cache_read or 0
    # A call that the client bypassed went out with no tag. It may have cached all the same.
    had_no_tag = call.bypass_reason is not None
    is_turned_on = (had_no_tag or not was_cached) and _may_start_caching(call, scenario)
    stays_untagged = had_no_tag and not is_turned_on
    gets_new_tag = not stays_untagged and (had_no_tag or scenario.changes_tags)
    if not gets_new_tag:
        tagged = None

    # 1. A model that caches by itself takes no markers. Only its tags matter, and a more stable prompt.
    if not behaviour.takes_markers:
        return _simulate_without_markers(call, observation, scenario, behaviour, tagged)

    asked_ttl = scenario.ttl_seconds
    if not behaviour.ttls or (scenario.keeps_callers_ttl and caller.own_ttl):
        asked_ttl = None
    ttl = asked_ttl or observation.ttl

    # 2. Would the call have asked for caching?
    if not was_cached and not is_turned_on:
        return "unchanged"
    is_governed = call.policy_revision is not None and not stays_untagged
    if caller.is_claude_code and scenario.mode != "automatic":
        # Its settings then say nothing about caching.
        is_governed = False
    gate = _first_closed_gate(call, observation, scenario, behaviour, ttl, is_governed)
    if not gate and asked_ttl in behaviour.ttls_of_responses_api and caller.api == "chat":
        # The client would leave the request alone, and how much the provider would cache by itself is not known.
        return "unjudged"
    if not gate and gets_new_tag:
        gate = _gate_of_the_request(call, observation, scenario, behaviour)
    if gate:
        return _verdict_at(gate, call, observation, behaviour, caller)

    lifetime: float = ttl
    if not stays_untagged and (observation.possible_horizon or observation.lifetime > observation.ttl):
        lifetime = _lifetime(observation, scenario, behaviour, ttl)

    # 3. Is there evidence enough? Another lifetime, or starting to cache, needs any. Wider sharing alone needs hashes.
    sharing = scenario.sharing
    share_instructions = scenario.share_instructions
    if stays_untagged:
        sharing = share_instructions = None
    elif had_no_tag:
        sharing, share_instructions, _ = scenario.tagging
    if was_cached and ttl == observation.ttl and lifetime == observation.lifetime:
        if stays_untagged and not scenario.kept_stable:
            return "unchanged"
        widens_sharing = sharing in _SHARING_BEYOND_A_SESSION or share_instructions
        if widens_sharing and observation.evidence != "hashes":
            return "unjudged"
    elif observation.evidence is None:
        return "unjudged"

    # 4. How much of its prefix would it have read?
    if tagged:
        prefix_tokens = tagged.tokens
        available = readable(tagged.candidates, lifetime)
    else:
        prefix_tokens = observation.prefix_tokens
        available = readable(observation.own_candidates, lifetime)
        if observation.shared_candidates:
            shared = _tokens_from_other_sessions(observation, sharing, share_instructions, lifetime)
            available = max(available, shared)
    if available < (scenario.min_prefix_tokens or 0):
        # So short a prefix would never have been written.
        available = 0
    padding = 0
    if scenario.is_padded and not was_cached:
        padding = max(behaviour.min_prefix_tokens - prefix_tokens, 0)
    # A first tag leaves nothing of what the call really read.
    starts_afresh = not was_cached or (had_no_tag and tagged is not None)
    if not starts_afresh:
        read = _adjusted_read(real_read, available, observation)
    elif available + padding >= behaviour.min_prefix_tokens:
        read = available
    else:
        read = 0
    if scenario.kept_stable:
        read = max(read, _read_if_stable(observation, scenario, lifetime))
    read = min(read, prefix_tokens)
    if not starts_afresh and read == real_read and asked_ttl is None:
        return "unchanged"

    # 5. It writes the rest of its prefix. Padding is read or written along with the start of the prompt.
    if read:
        read += padding
    written = prefix_tokens + padding - read
    uncached = call.total_input - prefix_tokens
    return uncached, read, written, ttl


def renewed_entry(wait: Wait, scenario: Scenario, behaviour: CacheBehaviour, caller: Caller) -> Renewed | None:
    """None if the call before the wait would have left nothing that the client renews."""
    call = wait.call
    observation = wait.observation
    if call.bypass_reason and not _may_start_caching(call, scenario):
        return None
    result = simulate(call, observation, scenario, behaviour, caller, wait.tagged.get(scenario.tagging))
    if not isinstance(result, str):
        _, read, written, ttl = result
        tokens = read + written
    elif result in ("unchanged", "unjudged") and observation.was_cached and not call.bypass_reason:
        tokens = observation.prefix_tokens
        ttl = wait.ttl
    else:
        return None
    return Renewed(tokens, ttl, _horizon(scenario, behaviour, ttl, wait.ttl, wait.own_horizon))


def _horizon(scenario: Scenario, behaviour: CacheBehaviour, ttl: int, real_ttl: int, own_horizon: int) -> int | None:
    """The horizon in force for an entry with this TTL. None if its renewals stay as they really were."""
    horizon = scenario.keep_alive_seconds
    if horizon is None:
        if ttl == real_ttl:
            return None
        horizon = own_horizon
    return behaviour.horizon_in_force(horizon, ttl, scenario.consent_limits)


def _lifetime(observation: CacheObservation, scenario: Scenario, behaviour: CacheBehaviour, ttl: int) -> float:
    """The longest pause that the entry which the call would read survives."""
    horizon = _horizon(scenario, behaviour, ttl, observation.ttl, observation.own_horizon)
    if horizon is None:
        return observation.lifetime
    if not horizon:
        return ttl
    return lifetime_with_renewals(ttl, min(horizon, observation.possible_horizon))


def _simulate_without_markers(
    call: Call,
    observation: CacheObservation,
    scenario: Scenario,
    behaviour: CacheBehaviour,
    tagged: TaggedPrefix | None,
) -> SimulatedTokens | Verdict:
    real_read = call.cache_read or 0
    read = real_read
    # No gate stops such a model from caching, but a closed one leaves the call with no new tag.
    if tagged and not behaviour.closed_gates(scenario.mode or "automatic", observation.ttl, scenario.consent_limits):
        available = readable(tagged.candidates, observation.ttl)
        if call.bypass_reason:
            read = min(real_read, available)
        else:
            read = _adjusted_read(real_read, available, observation)
    read = max(read, _read_if_stable(observation, scenario, observation.ttl))
    if read == real_read:
        return "unchanged"
    return call.total_input - read, read, 0, 0


def _may_start_caching(call: Call, scenario: Scenario) -> bool:
    """For a call that was bypassed or cached nothing: whether the scenario may remove the reason for that."""
    reason: BypassReason | None = call.bypass_reason
    turns_caching_on = scenario.mode in SWITCHED_ON
    if reason is None:
        return scenario.is_padded or (turns_caching_on and not call.requested)
    if reason in scenario.lifted_bypasses:
        return True
    if reason in ("off", "disabled"):
        return turns_caching_on
    if reason == "ttl":
        return scenario.ttl_seconds is not None
    if reason == "partition":
        return scenario.changes_tags
    if reason == "size":
        return scenario.is_padded or scenario.min_prefix_tokens is not None
    # Every scenario has its own consents, which the gates check next.
    return reason == "retention"


def _first_closed_gate(
    call: Call,
    observation: CacheObservation,
    scenario: Scenario,
    behaviour: CacheBehaviour,
    ttl: int,
    is_governed: bool,
) -> BypassReason | None:
    """The gate that would have stopped the call from asking for caching, if any."""
    consent_limits = scenario.consent_limits
    if not is_governed and observation.was_cached and ttl <= observation.ttl:
        # A call that no policy governs caches with or without a consent. It needs one only for a longer TTL.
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


def _gate_of_the_request(
    call: Call, observation: CacheObservation, scenario: Scenario, behaviour: CacheBehaviour
) -> BypassReason | None:
    """For a call that would get a new tag: the gate that the client would close on seeing the request, if any."""
    if call.policy_revision is None:
        return None
    if scenario.tagging.partition_of(call) is None:
        return "partition"
    keeps_own_markers = scenario.keeps_callers_ttl and call.bypass_reason and call.requested
    if not (keeps_own_markers and behaviour.needs_longer_ttls_first and observation.segments):
        return None
    own_ttl_is_shorter = (call.ttl_seconds or behaviour.default_ttl) < (scenario.ttl_seconds or 0)
    *earlier_segments, last_segment = observation.segments
    would_follow_own_marker = not last_segment.marked and any(segment.marked for segment in earlier_segments)
    if own_ttl_is_shorter and would_follow_own_marker:
        return "ttl"
    return None


def _verdict_at(
    gate: BypassReason, call: Call, observation: CacheObservation, behaviour: CacheBehaviour, caller: Caller
) -> Verdict:
    """What becomes of a call that this gate stops."""
    if gate in _GATES_THAT_STOP_ALL_CACHING or not observation.was_cached:
        return gate
    if call.bypass_reason:
        # Its request is left alone, as it really was.
        return "unchanged"
    if behaviour.caches_implicitly or caller.own_ttl or caller.is_claude_code:
        # It would still cache, and how much is not known.
        return "unjudged"
    return gate


def _tokens_from_other_sessions(
    observation: CacheObservation, sharing: str | None, share_instructions: bool | None, lifetime: float
) -> int:
    """How much of what other sessions had cached these settings let the call read. None leaves one as it was."""
    tokens = readable(observation.shared_candidates, lifetime)
    if sharing in _SHARING_BEYOND_A_SESSION:
        return tokens
    if share_instructions:
        if observation.sessions_share and sharing is None:
            # They already share, and the scenario does not narrow that.
            return tokens
        return min(tokens, observation.instruction_tokens)
    if sharing == "session":
        return 0
    shared_only_instructions = tokens <= observation.instruction_tokens
    if share_instructions is False and shared_only_instructions:
        return 0
    # Sharing stays as it really was.
    return tokens if observation.sessions_share else 0


def _adjusted_read(real_read: int, available: int, observation: CacheObservation) -> int:
    """For a call that really used the cache: its real read, moved only as far as the scenario explains."""
    expected_read = readable(observation.own_candidates, observation.lifetime)
    if observation.sessions_share:
        expected_read = max(expected_read, readable(observation.shared_candidates, observation.lifetime))
    # A call that missed much of what was there for it did so for another reason, so more would not have helped it.
    if available > expected_read and real_read >= expected_read * _LOWEST_EXPLAINED_READ:
        return max(real_read, available)
    # A call that read much more than expected had it from a source that cannot be traced, so it keeps that.
    if available < expected_read and real_read <= expected_read * _HIGHEST_EXPLAINED_READ:
        return min(real_read, available)
    return real_read


def _read_if_stable(observation: CacheObservation, scenario: Scenario, lifetime: float) -> int:
    """What the call would have read, if what changed in its prompt is what the scenario keeps stable."""
    if observation.candidate_if_stable is None or observation.changed != scenario.kept_stable:
        return 0
    return readable([observation.candidate_if_stable], lifetime)
