"""What each call could have read, and after how long a pause. That does not depend on any setting."""

from collections import deque
from collections.abc import Hashable
from functools import cache
from typing import Literal

from msgspec import Struct

from diagnostics.replay.prefixes import Prefixes, Recent, Warm, readable
from diagnostics.storage.calls import SECOND, Call
from holacache_client.rules.capabilities import Capability
from holacache_client.rules.events import BypassReason
from holacache_client.rules.gates import GateInputs, closed_gates
from holacache_client.rules.losses import reason_for_segment
from holacache_client.rules.segments import Segment, first_changed_segment

Evidence = Literal["hashes", "counts"]

_USUAL_TTL = 300
_FOREVER = float("inf")
# With any other reason, the prompt or its key changed.
_SAME_PROMPT = (None, "expired", "unexplained", "model")
_BEYOND_ANY_SETTING = ("policy_unavailable", "capability", "partition", "sensitivity", "breakpoints")


class CacheBehaviour:
    """How a model caches."""

    def __init__(self, capability: Capability) -> None:
        self._capability = capability
        # Gemini's explicit cache is a separate resource that holacache does not use.
        is_marked_too = capability.caching == "both" and capability.marker != "gemini"
        # Whether markers decide what is cached, and whether it also caches with none.
        self.takes_markers = capability.caching == "explicit" or is_marked_too
        self.caches_unasked = capability.caching != "explicit"
        self.ttls = capability.ttl_seconds if self.takes_markers else []
        self.default_ttl = capability.default_ttl_seconds or _USUAL_TTL
        self.minimum = capability.min_prefix_tokens
        # A replay asks for each call, and the answers are few.
        self.closed_gates = cache(self._closed_gates)

    @property
    def horizon(self) -> int:
        return max([*self.ttls, self.default_ttl])

    def _closed_gates(self, mode: str, ttl: int, consent_limits: tuple[int | None, ...] | None) -> list[BypassReason]:
        return closed_gates(GateInputs(self._capability, mode, ttl, consent_limits))


class CacheObservation(Struct, gc=False):
    # None where the call has neither a session nor hashes.
    evidence: Evidence | None
    # The tokens that were cached, or else that could have been.
    prefix: int
    was_cached: bool
    # The TTL of the entry that it would read.
    ttl: int
    # What its own session had used, and what any had.
    own: list[Warm]
    others: list[Warm]
    # Whether sessions were last seen to read each other's entries.
    shares: bool = False
    # The tokens of the tools and instructions, where hashes show them.
    leading: int = 0
    pause: float | None = None
    # The invalidation reason, if the prefix changed, and what it would have found had it not.
    changed: str | None = None
    changed_segment: str | None = None
    if_stable: Warm | None = None


class _Previous(Struct, gc=False):
    time: float
    prefix: int
    was_cached: bool
    ttl: int
    segments: list[Segment]


class Memory:
    """Shared by the seats of a workspace whose models have one horizon."""

    def __init__(self, horizon: int) -> None:
        self.prefixes, self.sessions = Prefixes(horizon), Recent(horizon)


class Observer:
    """Watches one seat's calls to one model, in the order of their times."""

    def __init__(self, rules: CacheBehaviour, model: Hashable, memory: Memory, by_principal: bool = False) -> None:
        self._rules, self._model, self._by_principal = rules, model, by_principal
        self._prefixes, self._sessions = memory.prefixes, memory.sessions
        self._shortest_ttl = min([*rules.ttls, rules.default_ttl])
        self._last_time, self._last_ttl = -_FOREVER, rules.default_ttl
        self._shares = False
        # What the last few calls read that their own session had not kept warm, and whether this seat had not either.
        self._shared_reads: deque[int] = deque(maxlen=3)
        self._is_warmed_elsewhere = False

    def see(self, call: Call) -> CacheObservation:
        time, read, segments = call.time / SECOND, call.cache_read or 0, call.segment_list()
        cached, total = read + (call.cache_write or 0), call.total_input
        if not self._rules.takes_markers:
            cached = total
        stable = call.prefix_tokens or (segments[-1].tokens if segments else None) or total
        evidence: Evidence | None = "hashes" if segments else "counts" if call.session else None
        previous: _Previous | None = self._sessions.get((self, call.session)) if evidence else None
        stated = (min(call.writes()) if call.write_split else call.ttl_seconds) if cached else None
        ttl = previous.ttl if previous and previous.was_cached else stated or self._last_ttl
        observation = CacheObservation(evidence, cached or min(stable, total), cached > 0, ttl, [], [])
        if not cached and call.bypass_reason in _BEYOND_ANY_SETTING:
            return observation
        if previous:
            self._compare(observation, call, previous, segments, time)
        if segments:
            self._look_up(observation, call, segments, time)
        elif call.session:
            self._infer_others(observation, read, previous, time - self._last_time)
        self._sessions.advance(time)
        self._last_time, self._last_ttl = time, stated or ttl
        self._sessions.young[self, call.session] = _Previous(
            time, observation.prefix, cached > 0, self._last_ttl, segments
        )
        return observation

    def _compare(
        self, observation: CacheObservation, call: Call, previous: _Previous, segments: list[Segment], time: float
    ) -> None:
        pause = observation.pause = time - previous.time
        if changed := first_changed_segment(previous.segments, segments):
            observation.changed_segment = changed
            observation.changed = reason_for_segment(changed)
        if not observation.changed and call.reason not in _SAME_PROMPT:
            observation.changed = call.reason
        if observation.changed:
            observation.if_stable = (min(previous.prefix, observation.prefix), pause)
        if not call.session:
            return
        if observation.was_cached and previous.was_cached and pause <= observation.ttl:
            observation.own = [(min(call.cache_read or 0, previous.prefix), pause)]
        elif (
            not observation.changed
            and observation.prefix >= previous.prefix
            and (previous.was_cached or not observation.was_cached)
        ):
            observation.own = [(previous.prefix, pause)]

    def _look_up(self, observation: CacheObservation, call: Call, segments: list[Segment], time: float) -> None:
        leading = [segment for segment in segments if segment.id[0] != "t" or segment.id == "tools"]
        # With no marker, those that `automatic` would set.
        marked = [each for each in segments if each.marked] or [*leading[:1], *leading[-1:], segments[-1]]
        # Segments are estimates, and the provider's count of the whole corrects them.
        scale = observation.prefix / (marked[-1].tokens or _FOREVER)
        observation.leading = min(round((leading[-1].tokens or 0) * scale), observation.prefix) if leading else 0
        if observation.if_stable and not call.session:
            observation.if_stable = (min(observation.if_stable[0], observation.leading), observation.if_stable[1])
        pause = observation.own[0][1] if observation.own else _FOREVER
        covered = observation.own[0][0] if pause <= self._shortest_ttl else 0
        boundaries = []
        for segment in reversed(segments):
            tokens = min(round((segment.tokens or 0) * scale), observation.prefix)
            if tokens <= covered or tokens < self._rules.minimum:
                break
            boundaries.append((segment.hash, tokens))
        own = (self._model, call.reuse_key or (self, call.session))
        wide = (self._model, call.principal or own) if self._by_principal else self._model
        if pause > self._shortest_ttl:
            observation.own += [warm for warm in self._prefixes.find(own, boundaries, time) if warm[1] < pause]
        observation.others = list(self._prefixes.find(wide, boundaries, time))
        if observation.was_cached and observation.others:
            mine, theirs = readable(observation.own, observation.ttl), readable(observation.others, observation.ttl)
            if theirs > mine + self._rules.minimum / 2:
                self._shares = (call.cache_read or 0) > (mine + theirs) / 2
        observation.shares = self._shares
        hashes = [segment.hash for segment in marked]
        self._prefixes.use(own, hashes, time)
        self._prefixes.use(wide, hashes, time)

    def _infer_others(
        self, observation: CacheObservation, read: int, previous: _Previous | None, seat_pause: float
    ) -> None:
        """A read that its own session cannot explain shows the size of what the sessions have in common."""
        is_cold = previous is None or ((observation.pause or 0) > observation.ttl and read < previous.prefix)
        if observation.was_cached and is_cold:
            is_seat_warm = seat_pause <= observation.ttl
            if read or is_seat_warm:
                self._shared_reads.append(read)
            if not is_seat_warm:
                self._is_warmed_elsewhere = read > 0
        common = read if is_cold and read else min(self._shared_reads, default=0)
        if common:
            observation.others = [(min(common, observation.prefix), 0 if self._is_warmed_elsewhere else seat_pause)]
            observation.shares = True
