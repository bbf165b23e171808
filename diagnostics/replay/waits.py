"""What becomes of an entry between one real call and the next, which is when keep-alives renew it.

As with the observer, none of this depends on a setting.
"""

from collections.abc import Callable, Hashable
from math import ceil

from msgspec import Struct

from diagnostics.replay.behaviour import CacheBehaviour
from diagnostics.replay.callers import Caller
from diagnostics.replay.observer import CacheObservation
from diagnostics.replay.prefixes import RecentEntries
from diagnostics.replay.tags import TaggedPrefix, Tagging
from diagnostics.storage.calls import SECOND, Call
from holacache_client.rules.keep_alive import MARGIN_SECONDS, most_renewals, renewal_interval
from holacache_client.rules.settings import LONGEST_KEEP_ALIVE_SECONDS


class Wait(Struct, gc=False):
    """The time from a real call until the next one that uses its entry or takes its place. Times are in seconds."""

    call: Call
    observation: CacheObservation
    tagged: dict[Tagging, TaggedPrefix]
    start: float
    # The real TTL of the call's entry.
    ttl: int
    # 0 if the entry cannot be renewed. It is cut short where the client is seen to have stopped before its horizon.
    possible_horizon: int
    # How many sessions are waiting on this prefix. The client renews it once for all of them.
    sessions: int = 1
    # How long after the call its entry was really last renewed.
    renewed_seconds: float = 0
    # These are set when it ends: the horizon that its agent had, and the part of the wait that is in a replay's range.
    own_horizon: int = 0
    counts_from: float = 0
    counts_until: float = 0

    def renewals(self, ttl: int, horizon: int) -> range:
        """Which renewals would have been sent within the range. The first after the call is 1."""
        interval = renewal_interval(ttl)
        first = max(ceil(self.counts_from / interval), 1)
        last_in_time = ceil(self.counts_until / interval) - 1
        last_allowed = most_renewals(ttl, min(horizon, self.possible_horizon))
        return range(first, min(last_in_time, last_allowed) + 1)


class Waits:
    """Follows the waits of one seat's calls to one model, and hands on each that was long enough for a renewal."""

    def __init__(
        self,
        behaviour: CacheBehaviour,
        caller: Caller,
        policy_horizon: Callable[[int], int],
        period: tuple[float, float],
        on_end: Callable[[Wait], None],
    ) -> None:
        """`policy_horizon` gives what a revision of the policy asks for. Only renewals within `period` count."""
        self._behaviour = behaviour
        self._caller = caller
        self._policy_horizon = policy_horizon
        self._period_start, self._period_end = period
        self._on_end = on_end
        self._shortest_interval = renewal_interval(behaviour.shortest_ttl)
        self._by_prefix: dict[Hashable, Wait] = {}
        self._prefix_by_session = RecentEntries(behaviour.longest_lifetime)
        self._latest: Wait | None = None
        self._next_sweep = float("-inf")
        # By revision of the policy: the longest that an entry was really seen to be renewed for.
        self._longest_renewed: dict[int | None, float] = {}

    def of_session(self, call: Call) -> Wait | None:
        return self._by_prefix.get(self._prefix_by_session.get(call.session))

    def before(self, call: Call) -> Wait | None:
        """The wait that a real call ends. A session's first call can only read what the seat's latest left."""
        return self.of_session(call) or self._latest

    def note_renewal(self, renewal: Call, wait: Wait) -> None:
        wait.renewed_seconds = renewal.time / SECOND - wait.start
        revision = wait.call.policy_revision
        self._longest_renewed[revision] = max(self._longest_renewed.get(revision, 0), wait.renewed_seconds)

    def note_call(
        self, call: Call, observation: CacheObservation, tagged: dict[Tagging, TaggedPrefix], before: Wait | None
    ) -> None:
        """Tell the observation how its entry could have been kept alive, and start the call's own wait."""
        time = call.time / SECOND
        if before and observation.evidence:
            observation.possible_horizon = self._possible_horizon(before, time)
            observation.own_horizon = self._own_horizon(before.call)
        if time > self._next_sweep:
            self._end_lapsed(time)
        self._leave(call.session, time)

        has_no_marker = observation.was_cached and call.requested is False and not call.bypass_reason
        possible_horizon = 0
        if not has_no_marker and self._caller.could_renew(call):
            possible_horizon = LONGEST_KEEP_ALIVE_SECONDS
        ttl = min(call.writes()) if call.write_split else call.ttl_seconds
        wait = Wait(call, observation, tagged, time, ttl or observation.ttl, possible_horizon)

        prefix = _prefix_of(call, observation)
        if others := self._by_prefix.get(prefix):
            # The call renews the entry of these other sessions too.
            self._end(others, time)
            wait.sessions += others.sessions
        self._by_prefix[prefix] = self._latest = wait
        self._prefix_by_session.advance(time)
        self._prefix_by_session.young[call.session] = prefix

    def end_all(self) -> None:
        for wait in self._by_prefix.values():
            self._end(wait, self._period_end)
        self._by_prefix.clear()

    def _leave(self, session: str | None, time: float) -> None:
        prefix = self._prefix_by_session.get(session)
        wait = self._by_prefix.get(prefix)
        if wait is None:
            return
        wait.sessions -= 1
        if not wait.sessions:
            del self._by_prefix[prefix]
            self._end(wait, time)

    def _end_lapsed(self, time: float) -> None:
        """End the waits whose entries no setting could have kept, so that memory does not grow with the history."""
        lifetime = self._behaviour.longest_lifetime
        self._next_sweep = time + lifetime
        lapsed = [prefix for prefix, wait in self._by_prefix.items() if time - wait.start > lifetime]
        for prefix in lapsed:
            self._end(self._by_prefix.pop(prefix), time)

    def _end(self, wait: Wait, time: float) -> None:
        if time - wait.start <= self._shortest_interval or not wait.possible_horizon:
            return
        wait.possible_horizon = self._possible_horizon(wait, time)
        wait.own_horizon = self._own_horizon(wait.call)
        wait.counts_from = self._period_start - wait.start
        wait.counts_until = min(time, self._period_end) - wait.start
        self._on_end(wait)

    def _own_horizon(self, call: Call) -> int:
        """What the policy asked of an agent that had opted in, or else what its renewals show."""
        revision = call.policy_revision
        is_seen_to_renew = revision in self._longest_renewed
        if not (is_seen_to_renew or call.can_keep_alive):
            return 0
        if revision is not None and (horizon := self._policy_horizon(revision)):
            return horizon
        return ceil(self._longest_renewed.get(revision, 0))

    def _possible_horizon(self, wait: Wait, time: float) -> int:
        """A renewal that was due and never came shows that the session had been ended, or its process had gone."""
        if wait.call.policy_revision not in self._longest_renewed:
            return wait.possible_horizon
        interval = renewal_interval(wait.ttl)
        due = (round(wait.renewed_seconds / interval) + 1) * interval
        # The margin is for a client whose timer runs late.
        if due + MARGIN_SECONDS <= min(self._own_horizon(wait.call), time - wait.start):
            return min(wait.possible_horizon, due - 1)
        return wait.possible_horizon


def _prefix_of(call: Call, observation: CacheObservation) -> Hashable:
    """Equal for calls that leave the same entry. Without hashes, each session is taken to have its own."""
    if not observation.segments:
        return ("session", call.session)
    last = observation.segments[-1]
    if not last.marked:
        last = next((segment for segment in reversed(observation.segments) if segment.marked), last)
    # Hashes may stop short of what is cached, so they alone do not show that two conversations are the same.
    if observation.sessions_share and observation.instruction_tokens >= observation.prefix_tokens:
        return last.hash
    return (last.hash, call.reuse_key or call.session)
