"""When each prefix was last used. A use renews a cache entry, so that alone says whether a TTL would have kept it."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

# A prefix that an earlier call used: its tokens, and the seconds for which it has been idle since.
# It is a plain tuple for speed, because a replay makes several for each call.
Candidate = tuple[int, float]

# A choice, to bound the memory of a replay.
_MOST_ENTRIES = 100_000


class RecentEntries:
    """A mapping that forgets a key between one and two horizons after it was last set, or sooner if it fills up.

    It holds two generations, and drops the older one whole. To set a key, call `advance` and write to `young`.
    """

    def __init__(self, horizon: float) -> None:
        self._horizon = horizon
        self._next_generation_at = float("-inf")
        self.young: dict[Hashable, Any] = {}
        self._old: dict[Hashable, Any] = {}

    def advance(self, time: float) -> None:
        """Start a new generation, if one is due."""
        if time > self._next_generation_at or len(self.young) > _MOST_ENTRIES:
            self._old = self.young
            self.young = {}
            self._next_generation_at = time + self._horizon

    def get(self, key: Hashable) -> Any:
        found = self.young.get(key)
        if found is None:
            return self._old.get(key)
        return found


class Prefixes(RecentEntries):
    """The time at which each prefix was last used, by its hash. Only calls in one scope see each other's prefixes."""

    def find(self, scope: Hashable, boundaries: Iterable[tuple[Hashable, int]], time: float) -> Iterator[Candidate]:
        """The prefixes of a prompt that earlier calls used, the longest first.

        `boundaries` has the hash and the tokens of each prefix, the longest first. A shorter prefix is given only if
        it was used later than every longer one, since otherwise no TTL would make it the best choice.
        """
        latest_use = float("-inf")
        for prefix_hash, tokens in boundaries:
            used_at = self.get((scope, prefix_hash))
            if used_at is not None and used_at > latest_use:
                latest_use = used_at
                yield tokens, time - used_at

    def use(self, scope: Hashable, hashes: Iterable[Hashable], time: float) -> None:
        """Record a use of these prefixes. A TTL counts from the start of the request, so `time` is that start."""
        self.advance(time)
        young = self.young
        for prefix_hash in hashes:
            young[scope, prefix_hash] = time


def readable(candidates: Iterable[Candidate], lifetime: float) -> int:
    """The tokens of the longest candidate that has been idle for no longer than this. The longest comes first."""
    for tokens, idle_seconds in candidates:
        if idle_seconds <= lifetime:
            return tokens
    return 0
