"""The first step of a replay: what earlier calls had cached for each call, and how long ago.

None of this depends on a setting, so one observation serves every scenario. There are two kinds of evidence:

- `hashes`: the call has segment hashes, so its prefixes are looked up among those that earlier calls used.
- `counts`: the call has only a session, so what was cached is inferred from token counts and times.

This runs for every call of a replay. For speed, its steps are paragraphs of a few methods.
"""

from collections import deque
from collections.abc import Hashable
from typing import Literal

from msgspec import Struct

from diagnostics.replay.behaviour import CacheBehaviour
from diagnostics.replay.prefixes import Candidate, Prefixes, RecentEntries, readable
from diagnostics.storage.calls import SECOND, Call
from holacache_client.rules.losses import reason_for_segment
from holacache_client.rules.segments import Segment, first_changed_segment

Evidence = Literal["hashes", "counts"]

_FOREVER = float("inf")
# With any other invalidation reason, the prompt or its reuse key changed.
_REASONS_WITH_THE_SAME_PROMPT = (None, "expired", "unexplained", "model")
# A call that was bypassed for one of these stays uncached in every scenario.
_BYPASSES_THAT_NO_SETTING_LIFTS = ("policy_unavailable", "capability", "sensitivity", "breakpoints")
# A choice: the smallest of this many reads is taken for the prefix that all sessions have in common.
_SHARED_READS_KEPT = 3


class CacheObservation(Struct, gc=False):
    """What was in the cache for one call."""

    # None where the call has neither a session nor hashes.
    evidence: Evidence | None
    # The tokens that the call read or wrote. If it cached nothing, those that it could have cached.
    prefix_tokens: int
    # Whether the call really used the cache.
    was_cached: bool
    # The real TTL of the entry that it would read.
    ttl: int
    # The longest pause that this entry really survived: its TTL, or more if it was renewed.
    lifetime: float
    # Its prefixes that its own session had used, and those that any session had. The longest comes first.
    own_candidates: list[Candidate]
    shared_candidates: list[Candidate]
    segments: list[Segment]
    # The one of its own candidates that the session's previous call left, and whether that call was of another run.
    previous_candidate: Candidate | None = None
    starts_another_run: bool = False
    # Whether sessions were last seen to read each other's entries.
    sessions_share: bool = False
    # The tokens of the tools and instructions, where hashes show them.
    instruction_tokens: int = 0
    # The seconds since the previous call of its session.
    pause: float | None = None
    # If the prefix changed since that call: the invalidation reason, and the first segment that differs.
    changed: str | None = None
    changed_segment: str | None = None
    # What it would have found if the prefix had not changed.
    candidate_if_stable: Candidate | None = None
    # `Waits` fills these in. The longest horizon that could have applied to the entry, and the one that its agent had.
    possible_horizon: int = 0
    own_horizon: int = 0


class _PreviousCall(Struct, gc=False):
    """What is remembered of a session's latest call."""

    time: float
    prefix_tokens: int
    was_cached: bool
    ttl: int
    segments: list[Segment]
    run: str | None


def instructions_in(segments: list[Segment]) -> list[Segment]:
    """The tools and the instructions: every segment but the turns."""
    # Comparing a letter is quicker than `startswith`.
    return [segment for segment in segments if segment.id[0] != "t" or segment.id == "tools"]


class CacheHistory:
    """The recent prefixes and sessions of a workspace. Seats whose models have the same longest lifetime share one."""

    def __init__(self, longest_lifetime: int) -> None:
        self.prefixes = Prefixes(longest_lifetime)
        self.sessions = RecentEntries(longest_lifetime)


class Observer:
    """Watches one seat's calls to one model, in the order of their times."""

    def __init__(self, behaviour: CacheBehaviour, model: Hashable, history: CacheHistory) -> None:
        self._behaviour = behaviour
        self._model = model
        self._prefixes = history.prefixes
        self._sessions = history.sessions
        # Of the seat's latest call, in any session.
        self._last_time = -_FOREVER
        self._last_ttl = behaviour.default_ttl
        # Learned from calls with hashes: whether sessions read each other's entries.
        self._sessions_share = False
        # Learned from calls with only counts: the latest reads that a call's own session cannot explain, and whether
        # something outside this seat keeps that prefix cached.
        self._shared_reads: deque[int] = deque(maxlen=_SHARED_READS_KEPT)
        self._is_cached_by_other_seats = False

    def observe(self, call: Call, renewed_seconds: float = 0) -> CacheObservation:
        """Find what was cached for the call, and remember the call for those that follow.

        `renewed_seconds` is how long after its last use the entry that the call would read was last renewed.
        """
        time = call.time / SECOND
        segments = call.segment_list()
        evidence: Evidence | None = None
        if segments:
            evidence = "hashes"
        elif call.session:
            evidence = "counts"
        # Calls with hashes but no session are compared as if they were one session.
        session_key = (self, call.session)
        previous: _PreviousCall | None = self._sessions.get(session_key) if evidence else None

        # The prefix is what the call cached, or else the best estimate of its stable part.
        total_input = call.total_input
        if call.held_tokens is not None:
            # The counts are sums over several iterations, each of which had the prefix.
            prefix_tokens = call.held_tokens
        elif self._behaviour.takes_markers:
            prefix_tokens = (call.cache_read or 0) + (call.cache_write or 0)
        else:
            prefix_tokens = total_input
        was_cached = prefix_tokens > 0
        if not was_cached:
            stable_tokens = call.prefix_tokens
            if not stable_tokens and segments:
                stable_tokens = segments[-1].tokens
            prefix_tokens = min(stable_tokens or total_input, total_input)

        # The entry that it would read has the TTL of the call that left it there.
        stated_ttl = None
        if was_cached:
            stated_ttl = min(call.writes()) if call.write_split else call.ttl_seconds
        if previous and previous.was_cached:
            entry_ttl = previous.ttl
        else:
            entry_ttl = stated_ttl or self._last_ttl

        lifetime = entry_ttl + renewed_seconds
        observation = CacheObservation(evidence, prefix_tokens, was_cached, entry_ttl, lifetime, [], [], segments)
        if not was_cached and call.bypass_reason in _BYPASSES_THAT_NO_SETTING_LIFTS:
            return observation
        if previous:
            self._compare_with_previous(observation, call, previous, segments, time)
            if observation.own_candidates:
                observation.previous_candidate = observation.own_candidates[0]
                observation.starts_another_run = call.run != previous.run
        if segments:
            self._look_up_hashes(observation, call, segments, time)
            if was_cached and not (previous and call.session):
                self._note_shared_loss(observation, call, time)
        elif call.session:
            self._infer_shared_prefix(observation, call, previous, time)

        self._last_time = time
        self._last_ttl = stated_ttl or entry_ttl
        self._sessions.advance(time)
        this_call = _PreviousCall(time, prefix_tokens, was_cached, self._last_ttl, segments, call.run)
        self._sessions.young[session_key] = this_call
        return observation

    def _compare_with_previous(
        self, observation: CacheObservation, call: Call, previous: _PreviousCall, segments: list[Segment], time: float
    ) -> None:
        """Note the pause since the session's previous call, whether the prompt changed, and what that call left."""
        pause = time - previous.time
        observation.pause = pause

        if changed_segment := first_changed_segment(previous.segments, segments):
            observation.changed_segment = changed_segment
            observation.changed = reason_for_segment(changed_segment)
        elif call.reason not in _REASONS_WITH_THE_SAME_PROMPT:
            observation.changed = call.reason
        if observation.changed:
            observation.candidate_if_stable = (min(previous.prefix_tokens, observation.prefix_tokens), pause)

        if not call.session:
            # The two calls may belong to different conversations.
            return
        if observation.was_cached and previous.was_cached and pause <= observation.lifetime:
            # The entry was still alive, so what the call really read shows how much of it matched.
            observation.own_candidates = [(min(call.cache_read or 0, previous.prefix_tokens), pause)]
            return
        # No read shows what matched. A prompt that has neither changed nor shrunk is taken to extend the previous one.
        extends_previous = not observation.changed and observation.prefix_tokens >= previous.prefix_tokens
        has_just_begun_caching = observation.was_cached and not previous.was_cached
        if extends_previous and not has_just_begun_caching:
            observation.own_candidates = [(previous.prefix_tokens, pause)]

    def _look_up_hashes(self, observation: CacheObservation, call: Call, segments: list[Segment], time: float) -> None:
        """Find which of the call's prefixes earlier calls used, and record those that this call uses."""
        behaviour = self._behaviour
        prefix_tokens = observation.prefix_tokens

        instructions = instructions_in(segments)
        marked = [segment for segment in segments if segment.marked]
        if not marked:
            # Where the mode `automatic` would put its markers.
            marked = [*instructions[:1], *instructions[-1:], segments[-1]]

        # A segment's tokens are an estimate. The provider's count of the whole prefix corrects it.
        scale = 0.0
        if estimated_prefix := marked[-1].tokens:
            scale = prefix_tokens / estimated_prefix
        if instructions:
            observation.instruction_tokens = min(round((instructions[-1].tokens or 0) * scale), prefix_tokens)
        if observation.candidate_if_stable and not call.session:
            # Calls that may belong to different conversations have at most their tools and instructions in common.
            tokens, idle_seconds = observation.candidate_if_stable
            observation.candidate_if_stable = (min(tokens, observation.instruction_tokens), idle_seconds)

        # If the session's previous call was recent enough for any TTL, only longer prefixes are worth looking up.
        previous_tokens = 0
        previous_idle = _FOREVER
        if observation.own_candidates:
            previous_tokens, previous_idle = observation.own_candidates[0]
        previous_may_expire = previous_idle > behaviour.shortest_ttl
        certain_tokens = 0 if previous_may_expire else previous_tokens
        boundaries = []
        for segment in reversed(segments):
            tokens = min(round((segment.tokens or 0) * scale), prefix_tokens)
            if tokens <= certain_tokens or tokens < behaviour.min_prefix_tokens:
                break
            boundaries.append((segment.hash, tokens))

        # Calls with one reuse key read each other's entries, so they count as one session.
        own_scope = (self._model, call.reuse_key or (self, call.session))
        shared_scope = self._model
        if previous_may_expire:
            for candidate in self._prefixes.find(own_scope, boundaries, time):
                _, idle_seconds = candidate
                if idle_seconds < previous_idle:
                    observation.own_candidates.append(candidate)
        observation.shared_candidates = list(self._prefixes.find(shared_scope, boundaries, time))

        if observation.was_cached and observation.shared_candidates:
            self._learn_whether_sessions_share(observation, call)
        observation.sessions_share = self._sessions_share

        hashes = [segment.hash for segment in marked]
        self._prefixes.use(own_scope, hashes, time)
        self._prefixes.use(shared_scope, hashes, time)

    def _note_shared_loss(self, observation: CacheObservation, call: Call, time: float) -> None:
        """For a call that follows none in its session. The job has told a prompt that keeps changing from variants."""
        observation.candidate_if_stable = None
        if call.cold_start and call.lost:
            observation.changed = call.reason
            observation.candidate_if_stable = ((call.cache_read or 0) + call.lost, time - self._last_time)

    def _learn_whether_sessions_share(self, observation: CacheObservation, call: Call) -> None:
        """Where other sessions had cached clearly more than the call's own, its real read shows which it could see."""
        own_tokens = readable(observation.own_candidates, observation.lifetime)
        shared_tokens = readable(observation.shared_candidates, observation.lifetime)
        # A choice: both are estimates, so a gap of under half the model's minimum shows nothing.
        clear_gap = self._behaviour.min_prefix_tokens / 2
        if shared_tokens > own_tokens + clear_gap:
            midpoint = (own_tokens + shared_tokens) / 2
            self._sessions_share = (call.cache_read or 0) > midpoint

    def _infer_shared_prefix(
        self, observation: CacheObservation, call: Call, previous: _PreviousCall | None, time: float
    ) -> None:
        """Without hashes, estimate what sessions have in common from the reads that a call's own cannot explain."""
        read = call.cache_read or 0
        seat_pause = time - self._last_time
        # A session is cold at its first call, and once its entry has expired.
        if previous is None:
            is_session_cold = True
        else:
            is_session_cold = (observation.pause or 0) > observation.lifetime and read < previous.prefix_tokens

        if observation.was_cached and is_session_cold:
            is_seat_warm = seat_pause <= observation.lifetime
            # Reading nothing shows that nothing is shared only if another session had just called.
            if read or is_seat_warm:
                self._shared_reads.append(read)
            if not is_seat_warm:
                self._is_cached_by_other_seats = read > 0

        if is_session_cold and read:
            shared_tokens = read
        else:
            shared_tokens = min(self._shared_reads, default=0)
        if not shared_tokens:
            return
        idle_seconds = seat_pause
        if self._is_cached_by_other_seats:
            # This seat's TTL makes no difference to a prefix that others keep cached.
            idle_seconds = 0
        observation.shared_candidates = [(min(shared_tokens, observation.prefix_tokens), idle_seconds)]
        observation.sessions_share = True
