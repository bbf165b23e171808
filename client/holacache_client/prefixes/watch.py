"""Warns, on the agent's own machine, of a prefix that keeps changing. It keeps only hashes, and only in memory."""

import threading
import time
from array import array
from collections import OrderedDict

from holacache_client.notices import Notices
from holacache_client.planning.planner import SentPrefix
from holacache_client.prefixes.trails import VERSIONS_ACROSS_SESSIONS, VERSIONS_IN_A_SESSION, Call, Change, Trail
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.events import InvalidationReason
from holacache_client.rules.reasons import LOSSES

# Choices that bound the memory. A hash takes 8 bytes.
_MOST_TRAILS = 2000
_MOST_HASHES = 500_000
_MOST_SEATS_WARNED = 100
_KEY_ORDER_FIX = "Build the tools, and the properties, defaults and examples of their schemas, in a fixed order."


class PrefixWatch:
    def __init__(self, notices: Notices) -> None:
        self._notices = notices
        self._told: dict[str | None, set[InvalidationReason]] = {}
        self.reset()

    def reset(self) -> None:
        """A child process does this, since another thread may have held the lock at the fork."""
        self._lock = threading.Lock()
        # The least recently used is the first.
        self._trails: OrderedDict[int, Trail] = OrderedDict()
        self._hash_count = 0

    def see(self, target: PolicyTarget, session: str | None, prefix: SentPrefix, hashes: list[bytes]) -> bool:
        """Note a call. True if it sends the same tools as the last call that it shares them with, in another order."""
        # A call never waits for another, and what keeps changing will show in the next one too.
        if not hashes or not self._lock.acquire(blocking=False):
            return False
        try:
            call = Call(prefix, array("q", map(hash, hashes)), time.monotonic(), self._told.get(target.seat, ()))
            if session is not None:
                self._follow(hash((target, "session", session)), target.seat, call, is_session=True)
            if prefix.shared_key is None:
                return False
            return self._follow(hash((target, prefix.shared_key)), target.seat, call, is_session=False).was_reordered
        finally:
            self._lock.release()

    def _follow(self, key: int, seat: str | None, call: Call, is_session: bool) -> Trail:
        trail = self._trails.pop(key, None)
        if trail is None:
            trail = Trail(VERSIONS_IN_A_SESSION if is_session else VERSIONS_ACROSS_SESSIONS)
        self._hash_count -= trail.hash_count()
        changes = [trail.follow_key_order(call), trail.follow_tools_and_instructions(call)]
        if is_session:
            changes.append(trail.follow_history(call))
        self._keep(key, trail)
        for change in filter(None, changes):
            self._warn(seat, change, is_session)
        return trail

    def _keep(self, key: int, trail: Trail) -> None:
        self._trails[key] = trail
        self._hash_count += trail.hash_count()
        while len(self._trails) > _MOST_TRAILS or self._hash_count > _MOST_HASHES:
            _, oldest = self._trails.popitem(last=False)
            self._hash_count -= oldest.hash_count()

    def _warn(self, seat: str | None, change: Change, is_session: bool) -> None:
        if seat not in self._told and len(self._told) >= _MOST_SEATS_WARNED:
            return
        self._told.setdefault(seat, set()).add(change.reason)
        what, fix = change.place, LOSSES[change.reason].fix
        if change.is_key_order:
            what, fix = f"the order within {change.place}", _KEY_ORDER_FIX
        among = "within a session" if is_session else "among calls that could share it"
        whose = f" of the seat {seat!r}" if seat else ""
        message = f"the prefix{whose} keeps changing {among} ({change.reason}), at {what}. Fix: {fix}"
        self._notices.once(f"changing {change.reason} of {seat}", message)
