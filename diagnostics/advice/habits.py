"""Counts of how a seat's calls behave, which explain its advice."""

from bisect import bisect_left
from collections import Counter

from diagnostics.advice.items import Bar
from diagnostics.replay.observer import CacheBehaviour, CacheObservation
from diagnostics.replay.prefixes import readable
from diagnostics.storage.calls import Call
from holacache_client.rules.durations import spell_duration


class Habits:
    def __init__(self, rules: CacheBehaviour) -> None:
        self._rules = rules
        self._edges = sorted({60, *rules.ttls, rules.default_ttl})
        self._pauses: Counter[int | None] = Counter()
        self.changes: Counter[str] = Counter()
        self.segments: Counter[str] = Counter()
        self.compared = self.could_share = self.short_calls = self.short_tokens = 0

    def note(self, call: Call, observation: CacheObservation) -> None:
        self._pauses[None if observation.pause is None else bisect_left(self._edges, observation.pause)] += 1
        self.compared += observation.pause is not None
        if observation.changed:
            self.changes[observation.changed] += 1
            self.segments[observation.changed_segment or observation.changed] += 1
        if (
            observation.others
            and observation.leading
            and not call.cache_read
            and readable(observation.others, observation.ttl)
        ):
            self.could_share += 1
        if not observation.was_cached and observation.prefix < self._rules.minimum:
            self.short_calls, self.short_tokens = self.short_calls + 1, self.short_tokens + observation.prefix

    def pauses_between(self, shorter: int, longer: int) -> int:
        return sum(self._pauses[index] for index, edge in enumerate(self._edges) if shorter < edge <= longer)

    def pause_bars(self, shorter: int, longer: int) -> list[Bar]:
        """Those from `shorter` to `longer` are the cause."""
        bars = [
            Bar(f"Up to {spell_duration(edge)}", self._pauses[index], shorter < edge <= longer)
            for index, edge in enumerate(self._edges)
        ]
        return [*bars, Bar("Longer, or a first call", self._pauses[len(self._edges)] + self._pauses[None], False)]

    def segment_bars(self, causes: tuple[str, ...]) -> list[Bar]:
        bars = [Bar(name, calls, name.startswith(causes)) for name, calls in self.segments.most_common(4)]
        return [*bars, Bar("Nothing", self.compared - self.segments.total(), False)]
