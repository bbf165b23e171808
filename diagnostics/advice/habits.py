"""Counts of how a seat's calls behave, which explain its advice."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from math import ceil, gcd

from diagnostics.advice.items import Bar
from diagnostics.replay.behaviour import CacheBehaviour
from diagnostics.replay.observer import CacheObservation, instructions_in
from diagnostics.replay.prefixes import readable
from diagnostics.storage.calls import Call
from holacache_client.rules.durations import spell_duration
from holacache_client.rules.keep_alive import renewal_interval
from holacache_client.rules.segments import Segment
from holacache_client.rules.settings import LONGEST_KEEP_ALIVE_SECONDS

# Choices for the charts: a bar for pauses of up to a minute, and bars for the four segments that change most.
_SHORT_PAUSE_SECONDS = 60
_MOST_SEGMENT_BARS = 4
# A choice: a prompt is unstable from this many new versions, or this many further changes within sessions.
_FEWEST_CHANGES = 10


def _spell_pause(seconds: int) -> str:
    """As `spell_duration`, but a lifetime with renewals often ends on half a minute."""
    if seconds > 60 and seconds % 60 == 30:
        return f"{seconds / 60}m"
    return spell_duration(seconds)


class Habits:
    """A seat's pauses, the changes to its prompt, and its missed chances to cache."""

    def __init__(self, behaviour: CacheBehaviour, seat_ttls: Iterable[int]) -> None:
        """`seat_ttls` are those that the seat is set to or wrote at. The catalog may not list them."""
        self._behaviour = behaviour
        ttls = {*seat_ttls, behaviour.default_ttl, *behaviour.ttls}
        # Every bar ends at a TTL or at a lifetime with renewals, and so on a multiple of this many seconds.
        self._pause_step = gcd(_SHORT_PAUSE_SECONDS, *ttls, *map(renewal_interval, ttls))
        # No setting bridges a pause of this length, so all longer ones are counted with it.
        self._unbridgeable_pause = max(ttls) + LONGEST_KEEP_ALIVE_SECONDS + 1
        # By the pause in those steps, rounded up.
        self._calls_by_pause: Counter[int] = Counter()
        # Calls that start a session, and calls that continue one.
        self._first_calls = 0
        self._follow_up_calls = 0
        # Whether the prefix changed from one session to the next.
        self._changes_between_sessions = False
        # Calls whose prefix had changed. Where no hash names the segment, the reason stands for it.
        self.changes_by_reason: Counter[str] = Counter()
        self._changes_by_segment: Counter[str] = Counter()
        # By reason: the versions that those calls had, the sessions that changed, and their changes after the first.
        self._versions: dict[str, set[object]] = defaultdict(set)
        self._changed_sessions: dict[str, set[str]] = defaultdict(set)
        self._further_changes: Counter[str] = Counter()
        # Calls that read nothing, although another session had cached the start of their prompt.
        self.calls_that_could_share = 0
        # Uncached calls whose prefix is below the model's minimum, and the sum of those prefixes.
        self.short_calls = 0
        self.short_prefix_tokens = 0

    def note(self, call: Call, observation: CacheObservation) -> None:
        if observation.pause is None:
            self._first_calls += 1
            self._changes_between_sessions |= observation.changed is not None
        else:
            self._follow_up_calls += 1
            pause = min(observation.pause, self._unbridgeable_pause)
            self._calls_by_pause[ceil(pause / self._pause_step)] += 1

        if observation.changed:
            self.changes_by_reason[observation.changed] += 1
            self._changes_by_segment[observation.changed_segment or observation.changed] += 1
            if not self.keeps_changing(observation.changed):
                self._note_change(call, observation.changed, observation.segments)

        missed_instructions = observation.instruction_tokens and not call.cache_read
        shared = observation.shared_candidates
        if missed_instructions and shared and readable(shared, observation.lifetime):
            self.calls_that_could_share += 1

        if not observation.was_cached and observation.prefix_tokens < self._behaviour.min_prefix_tokens:
            self.short_calls += 1
            self.short_prefix_tokens += observation.prefix_tokens

    def _note_change(self, call: Call, reason: str, segments: list[Segment]) -> None:
        instructions = instructions_in(segments)
        # With no hash, each change counts as a new version.
        self._versions[reason].add(instructions[-1].hash if instructions else call.seq)
        if call.session in self._changed_sessions[reason]:
            self._further_changes[reason] += 1
        elif call.session:
            self._changed_sessions[reason].add(call.session)

    def keeps_changing(self, reason: str) -> bool:
        """False for a few stable variants, and for one edit, however many running sessions it met."""
        return max(len(self._versions[reason]), self._further_changes[reason]) >= _FEWEST_CHANGES

    @property
    def compared_calls(self) -> int:
        """How many calls the changes are counted among."""
        if self._changes_between_sessions:
            return self._first_calls + self._follow_up_calls
        return self._follow_up_calls

    @property
    def compared_calls_in_words(self) -> str:
        noun = "calls" if self._changes_between_sessions else "follow-up calls"
        return f"{self.compared_calls:,} {noun}"

    def pauses_between(self, shorter: int, longer: int) -> int:
        """How many calls came after a pause of more than `shorter` seconds, and at most `longer`."""
        return sum(bar.value for bar in self.pause_bars(shorter, longer) if bar.is_the_cause)

    def pauses_in_words(self, shorter: int, longer: int) -> str:
        """Such as "20 of 120 calls came after a pause of 5m to 1h"."""
        all_calls = self._first_calls + self._follow_up_calls
        return (
            f"{self.pauses_between(shorter, longer):,} of {all_calls:,} calls"
            f" came after a pause of {_spell_pause(shorter)} to {_spell_pause(longer)}"
        )

    def pause_bars(self, shorter: int, longer: int) -> list[Bar]:
        """The histogram of pauses. The bars from `shorter` to `longer` seconds are marked as the cause."""
        limits = {_SHORT_PAUSE_SECONDS, *self._behaviour.ttls, self._behaviour.default_ttl, shorter, longer} - {0}
        bars = []
        counted = 0
        for limit in sorted(limits):
            calls = sum(calls for steps, calls in self._calls_by_pause.items() if steps * self._pause_step <= limit)
            bars.append(Bar(f"Up to {_spell_pause(limit)}", calls - counted, is_the_cause=shorter < limit <= longer))
            counted = calls
        other_calls = self._first_calls + self._follow_up_calls - counted
        bars.append(Bar("Longer, or a first call", other_calls, is_the_cause=False))
        return bars

    def segment_bars(self, cause_prefixes: tuple[str, ...]) -> list[Bar]:
        """Calls by the segment that changed first. Names with these prefixes are marked as the cause."""
        bars = []
        for name, calls in self._changes_by_segment.most_common(_MOST_SEGMENT_BARS):
            bars.append(Bar(name, calls, is_the_cause=name.startswith(cause_prefixes)))
        unchanged_calls = self.compared_calls - self._changes_by_segment.total()
        bars.append(Bar("No change seen", unchanged_calls, is_the_cause=False))
        return bars
