"""What a call would have found in the cache under the client's tags, which keep the entries of callers apart.

The observer starts from what a call really read. That is no guide once a call gets a tag, or another tag than it had.
"""

from collections.abc import Hashable
from typing import NamedTuple

from diagnostics.replay.behaviour import CacheBehaviour
from diagnostics.replay.observer import CacheObservation, instructions_in
from diagnostics.replay.prefixes import Candidate, Prefixes
from diagnostics.storage.calls import SECOND, Call

# A choice: where no marker shows a prefix's real size, the client's estimate is taken to be at most a fifth too low.
_HIGHEST_UNCHECKED_SCALE = 1.25


class Tagging(NamedTuple):
    """The settings that decide which calls get the same tag, and so can read each other's entries."""

    sharing: str = "session"
    share_instructions: bool = False
    strategy: str = "designed"

    def partition_of(self, call: Call) -> Hashable | None:
        """Equal for calls that get the same tag. None if the call lacks a name that the tag needs."""
        names: list[str | None] = []
        if self.sharing == "session":
            names.append(call.session)
        elif self.sharing == "principal":
            names.append(call.principal)
        if self.strategy == "within_run":
            names.append(call.run)
        if None in names:
            return None
        return tuple(names)


class TaggedPrefix(NamedTuple):
    """A call's prefix under a tag, and the parts of it that earlier calls had cached, the longest first."""

    tokens: int
    candidates: list[Candidate]


class TaggedCache:
    """The prefixes of one model's calls, as one `Tagging` would have kept them apart."""

    def __init__(self, tagging: Tagging, behaviour: CacheBehaviour) -> None:
        self._tagging = tagging
        self._behaviour = behaviour
        self._prefixes = Prefixes(behaviour.longest_lifetime)

    def observe(self, call: Call, observation: CacheObservation) -> TaggedPrefix | None:
        """Look the call up by its segment hashes, and remember it. None if it would get no tag."""
        partition = self._tagging.partition_of(call)
        if partition is None:
            return None
        time = call.time / SECOND
        segments = observation.segments
        instructions = instructions_in(segments)
        scale = self._scale(call, observation)
        prefix_tokens = self._prefix_tokens(call, observation, round((segments[-1].tokens or 0) * scale))

        # The partition's entries, and those that the whole workspace may share.
        scopes = {partition: segments}
        if self._tagging.share_instructions:
            scopes.setdefault((), instructions)
        # A provider that caches by itself can end an entry anywhere.
        entry_ends = {segment.hash for segment in segments if segment.marked or not self._behaviour.takes_markers}
        if call.bypass_reason or not entry_ends:
            # Where the mode `automatic` would put its markers.
            entry_ends.update(segment.hash for segment in (*instructions[:1], *instructions[-1:], segments[-1]))

        candidates = self._from_previous_call(call, observation)
        for scope, visible_segments in scopes.items():
            boundaries = []
            for segment in reversed(visible_segments):
                tokens = min(round((segment.tokens or 0) * scale), prefix_tokens)
                if tokens >= self._behaviour.min_prefix_tokens:
                    boundaries.append((segment.hash, tokens))
            candidates += self._prefixes.find(scope, boundaries, time)
            self._prefixes.use(
                scope, [segment.hash for segment in visible_segments if segment.hash in entry_ends], time
            )
        return TaggedPrefix(prefix_tokens, sorted(candidates, reverse=True))

    def _scale(self, call: Call, observation: CacheObservation) -> float:
        """The provider's count of tokens for each one that the client estimated."""
        segments = observation.segments
        if not segments[-1].tokens:
            return 0
        if not observation.was_cached:
            return observation.prefix_tokens / segments[-1].tokens
        if call.bypass_reason and not self._behaviour.takes_markers:
            # A tag only takes reads away from such a call, so too high a figure does no harm.
            return call.total_input / segments[-1].tokens
        marked_tokens = [segment.tokens for segment in segments if segment.marked and segment.tokens]
        scale = _HIGHEST_UNCHECKED_SCALE
        if marked_tokens:
            scale = observation.prefix_tokens / marked_tokens[-1]
        return min(scale, call.total_input / segments[-1].tokens)

    def _prefix_tokens(self, call: Call, observation: CacheObservation, stable_tokens: int) -> int:
        """What the call would cache. The client marks the whole stable prefix, beside any markers of the agent's."""
        gains_markers = call.bypass_reason and observation.was_cached and self._behaviour.takes_markers
        if not gains_markers:
            return observation.prefix_tokens
        if call.requested:
            return max(stable_tokens, observation.prefix_tokens)
        return stable_tokens

    def _from_previous_call(self, call: Call, observation: CacheObservation) -> list[Candidate]:
        """What the session's previous call left. It may go beyond the hashes, which stop before the user's turn."""
        is_kept_apart = self._tagging.strategy == "within_run" and observation.starts_another_run
        if observation.previous_candidate is None or is_kept_apart:
            return []
        tokens, idle_seconds = observation.previous_candidate
        read_its_history = (call.cache_read or 0) > observation.instruction_tokens
        if read_its_history and not self._behaviour.takes_markers:
            # Such an entry has no set life, and the read shows that it was still there.
            idle_seconds = 0
        return [(tokens, idle_seconds)]
