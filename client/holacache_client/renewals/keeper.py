"""Decides which calls are kept alive, sends their renewals when they are due, and stops them."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import msgspec

from holacache_client.calls.renewable import CachedCall, KeepAliveState
from holacache_client.moments import Moment
from holacache_client.notices import Notices
from holacache_client.planning.layout import json_as_given
from holacache_client.planning.prompt import Json
from holacache_client.planning.renewal import NoSafeForm, renewal_of
from holacache_client.planning.safeguards import capability_of
from holacache_client.renewals.attempt import Attempt, left_an_entry, renewal_event
from holacache_client.renewals.channel import Channel
from holacache_client.renewals.loops import EventLoops
from holacache_client.renewals.permission import horizon_for
from holacache_client.renewals.prefixes import HeldPrefix, HeldPrefixes, Hold
from holacache_client.rules.events import Event
from holacache_client.rules.keep_alive import can_renew
from holacache_client.state.call_log import CallLog

DEFAULT_LIMIT_MB = 64
_BYTES_PER_MB = 1_000_000
# A choice. It looks at the clocks this often, and never sleeps until a renewal is due, because they can jump.
_TICK_SECONDS = 0.1
# A choice: few enough to leave nearly all of an SDK's connections to real calls.
_MOST_AT_ONCE = 16


class Keeper:
    """`tick` runs on a thread of its own. The lock is never held during a request, or a write to the state file."""

    def __init__(
        self, call_log: CallLog, notices: Notices, limit_mb: float, refresh_policy: Callable[[], None]
    ) -> None:
        self._call_log = call_log
        self._notices = notices
        self._limit_mb = limit_mb
        self._refresh_policy = refresh_policy
        self.is_running = False
        self._start_empty()

    def _start_empty(self) -> None:
        # Reentrant, because the garbage collector may end a dropped stream's call at any point.
        self._lock = threading.RLock()
        self._held = HeldPrefixes(self._limit_mb * _BYTES_PER_MB)
        self._loops = EventLoops()
        self._unreported: set[Attempt] = set()
        # An event loop keeps only weak references to its tasks.
        self._tasks: set[Any] = set()

    def note_call(self, state: KeepAliveState) -> None:
        """A real call begins, which ends the renewals of the one before it in its session and seat."""
        if state.session is not None:
            with self._lock:
                self._held.release_seat(state.session, state.chain)

    def offer(self, state: KeepAliveState, request: Json, channel: Channel) -> None:
        """Prepare the renewal of a call that is about to be sent. Later, the caller may have changed its lists."""
        call, decision, bundle = state.call, state.decision, state.bundle
        if not self.is_running or call is None:
            return
        if decision is None or not can_renew(capability_of(decision, bundle)):
            return
        horizon = horizon_for(call, decision, bundle)
        try:
            renewal = renewal_of(call.api, decision.provider, request, call.sensitive_from)
        except NoSafeForm as cause:
            if horizon:
                self._notices.once(f"keep alive {cause}", f"a call is not kept alive if {cause}.")
            return
        state.can_keep_alive = self._will_stay_open(call, channel)
        if horizon and not state.can_keep_alive:
            problem = "entries are not kept alive while the event loop is stopped between turns."
            self._notices.once("keep-alive loop", f"{problem} Fix: use one lasting loop, or a sync client.")
        if horizon:
            hold = Hold(call, channel, horizon)
            state.after_finish = partial(self._keep, hold, json_as_given(renewal))
            with self._lock:
                self._held.expect(hold)

    def _will_stay_open(self, call: CachedCall, channel: Channel) -> bool:
        if channel.loop is None:
            return True
        with self._lock:
            self._loops.note_call(call, channel.loop)
            return self._loops.will_last(call, channel.loop)

    def _keep(self, hold: Hold, body: bytes, event: Event) -> None:
        # After a fallback on the provider's side, the entry is another model's.
        if not left_an_entry(event.status, event.usage) or event.model != hold.call.model:
            self._release(hold)
            return
        hold.event = renewal_event(event)
        key = hold.channel.account + hashlib.sha256(body).digest()
        with self._lock:
            had_room = not self._held.is_current(hold) or self._held.keep(hold, key, body)
        if not had_room:
            problem = f"the prefixes to keep alive need over {self._limit_mb} MB, so some are left to expire."
            self._notices.once("keep-alive memory", f"{problem} Fix: raise keep_alive_limit_mb, or call end_session.")

    def end_session(self, session: str) -> None:
        with self._lock:
            for hold in self._held.holds_of(session).values():
                self._held.release(hold)

    def stop(self) -> None:
        """For good. It does not wait for a renewal that is under way, which is reported as cancelled."""
        with self._lock:
            self.is_running = False
            self._held = HeldPrefixes(0)
            unreported, self._unreported = self._unreported, set()
        for attempt in unreported:
            attempt.record()

    def disown(self) -> None:
        """In a forked child, whose SDK clients share their connections with the parent's."""
        self.is_running = False
        self._start_empty()

    def tick(self, deadline: float) -> float:
        """Start the renewals that are due. Returns the pause until the next tick."""
        # After a jump of the clock, the lease would seem to have lapsed until the next poll.
        self._refresh_policy()
        with self._lock:
            self._loops.forget_stopped()
            prefixes = self._held.all()
        now = Moment.now()
        due = [prefix for prefix in prefixes if self._is_due(prefix, now)]
        room = _MOST_AT_ONCE - sum(prefix.is_being_renewed for prefix in prefixes if prefix.holds)
        for prefix in due:
            if room > 0 and (hold := self._latest_allowed(prefix)) and not hold.channel.is_paused():
                self._dispatch(prefix, hold)
                room -= 1
        return _TICK_SECONDS

    def _is_due(self, prefix: HeldPrefix, now: Moment) -> bool:
        """It also lets go of what can no longer be renewed."""
        with self._lock:
            if prefix.has_expired(now):
                self._held.drop(prefix)
            while prefix.holds and not prefix.holds[0].is_within_horizon(now):
                self._held.release(prefix.holds[0])
            return bool(prefix.holds) and not prefix.is_being_renewed and prefix.is_due(now)

    def _latest_allowed(self, prefix: HeldPrefix) -> Hold | None:
        for hold in reversed(list(prefix.holds)):
            if self._is_allowed(hold):
                return hold
            self._release(hold)
        return None

    def _is_allowed(self, hold: Hold) -> bool:
        with self._notices.contained("check a renewal"):
            if hold.channel.is_closed():
                advice = "an entry is not kept alive once its SDK client or event loop has been closed."
                self._notices.once("keep-alive closed", advice)
                return False
            latest = self._call_log.previous(hold.call.chain)
            if latest and latest.time > hold.call.started.wall:
                # Another process has made the session's next call.
                return False
            hold.horizon = min(hold.horizon, horizon_for(hold.call, *hold.call.decide()))
            return hold.horizon > 0 and hold.is_within_horizon(Moment.now())
        return False

    def _release(self, hold: Hold) -> None:
        with self._lock:
            self._held.release(hold)

    def _dispatch(self, prefix: HeldPrefix, hold: Hold) -> None:
        prefix.is_being_renewed = True
        try:
            if hold.channel.loop:
                hold.channel.loop.call_soon_threadsafe(self._start_task, hold.channel.loop, prefix, hold)
            else:
                # Not a pool, whose threads the exit would wait for.
                threading.Thread(target=self._renew, args=(prefix, hold), name="holacache: renew", daemon=True).start()
        except RuntimeError:
            # The loop has just been closed, or no thread can be started.
            prefix.is_being_renewed = False
            self._release(hold)

    def _start_task(self, loop: Any, prefix: HeldPrefix, hold: Hold) -> None:
        task = loop.create_task(self._renew_async(prefix, hold))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _renew(self, prefix: HeldPrefix, hold: Hold) -> None:
        with self._notices.contained("renew an entry"), self._attempting(prefix, hold) as attempt:
            if attempt:
                attempt.take(hold.channel.send(msgspec.json.decode(prefix.body)))

    async def _renew_async(self, prefix: HeldPrefix, hold: Hold) -> None:
        with self._notices.contained("renew an entry"), self._attempting(prefix, hold) as attempt:
            if attempt:
                attempt.take(await hold.channel.send(msgspec.json.decode(prefix.body)))

    @contextmanager
    def _attempting(self, prefix: HeldPrefix, hold: Hold) -> Iterator[Attempt | None]:
        """Yield the attempt, or None if it must not be sent after all: a busy loop may get to it much later."""
        attempt = self._begin(prefix, hold)
        try:
            yield attempt
        except Exception as error:
            if attempt:
                attempt.status = "failed"
            cause = getattr(error, "status_code", None) or type(error).__name__
            self._notices.once(f"renewal {cause}", f"a renewal failed ({cause}), so its entry is left to expire.")
        finally:
            if attempt:
                self._end(prefix, attempt)
            prefix.is_being_renewed = False

    def _begin(self, prefix: HeldPrefix, hold: Hold) -> Attempt | None:
        is_allowed = self._is_allowed(hold)
        with self._lock:
            if not (is_allowed and hold.event and self._held.is_current(hold) and prefix.holds[-1] is hold):
                return None
            attempt = Attempt(hold.call.api, hold.event, self._call_log)
            # By the time that its event will have, which is what Compliance goes by.
            started = attempt.started
            if prefix.has_expired(started) or not prefix.is_due(started) or not hold.is_within_horizon(started):
                return None
            prefix.renewals_since_call += 1
            self._unreported.add(attempt)
            return attempt

    def _end(self, prefix: HeldPrefix, attempt: Attempt) -> None:
        with self._lock:
            if attempt not in self._unreported:
                return
            self._unreported.remove(attempt)
            renewed = [hold.call for hold in prefix.holds] if left_an_entry(attempt.status, attempt.usage) else []
            if attempt.only_read and not attempt.ignored_prewarm:
                prefix.used = max(prefix.used, attempt.started)
            else:
                self._held.drop(prefix)
        attempt.record()
        for call in renewed:
            self._call_log.note_renewal(call.chain, call.started.wall, attempt.started.wall)
        if attempt.status == "ok" and not attempt.only_read:
            self._notices.once("renewal missed", "a renewal did not read all of its entry, so no more follow it.")
        if attempt.ignored_prewarm:
            self._notices.once("renewal answered", "the provider ignored a renewal's prewarm, so no more follow it.")
