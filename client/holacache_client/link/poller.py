"""Keeps the bundle fresh, and knows whether its lease still holds."""

import math
import time
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple

from holacache_client.link.backoff import backoff_seconds, with_jitter
from holacache_client.link.server import Server, Unreachable
from holacache_client.moments import Moment
from holacache_client.notices import Notices
from holacache_client.rules.bundle import Bundle, parse_bundle
from holacache_client.state.database import Unavailable
from holacache_client.state.leases import Lease, Leases

# The interval until a bundle has named one.
_USUAL_POLL_SECONDS = 30
# A clock that was set back by more than this could lengthen a lease.
_CLOCK_SLACK_SECONDS = 2


class _HeldLease(NamedTuple):
    lease: Lease
    # When the lease ends, by the monotonic clock.
    end: float


class Poller:
    def __init__(self, server: Server, leases: Leases, notices: Notices) -> None:
        self._server = server
        self._leases = leases
        self._notices = notices
        self._failures = 0
        self._polled = Moment.now()
        # One attribute, so that a reader on another thread never sees half a change.
        self._held: _HeldLease | None = None
        with suppress(Unavailable):
            if stored := leases.load():
                self._hold(stored)

    def current(self) -> tuple[Bundle | None, bool]:
        """The bundle, and whether its lease holds. Both clocks count: one can be set, and the other stops in sleep."""
        if self._held is None:
            return None, False
        lease, end = self._held
        age = time.time() - lease.confirmed
        holds_by_wall_clock = -_CLOCK_SLACK_SECONDS < age < lease.bundle.lease_seconds
        holds_by_monotonic_clock = time.monotonic() < end
        return lease.bundle, holds_by_wall_clock and holds_by_monotonic_clock

    def is_overdue(self) -> bool:
        """Whether a poll has been missed, as when the clock has jumped or the machine has slept."""
        return Moment.now().seconds_since(self._polled) > self._interval()

    def poll(self, deadline: float = math.inf) -> float:
        """Ask the server for the bundle. Returns the pause until the next poll."""
        self._polled = Moment.now()
        try:
            problem = self._fetch(deadline)
        except Unreachable as error:
            problem = f"the server cannot be reached ({error})"
        pause = self._interval()
        if problem:
            self._notices.once(problem, f"no policy was fetched: {problem}.")
            self._failures += 1
            pause = min(pause, backoff_seconds(self._failures))
        else:
            self._failures = 0
        # Jitter only shortens the pause, so a revocation is never later than one interval.
        return with_jitter(pause)

    def _interval(self) -> float:
        if self._held is None:
            return _USUAL_POLL_SECONDS
        return max(self._held.lease.bundle.poll_seconds, 1)

    def _fetch(self, deadline: float) -> str | None:
        """Renew or replace the lease. Returns what went wrong, if anything did."""
        lease = None
        if self._held:
            lease = self._held.lease
        headers = {}
        if lease and lease.etag:
            headers["If-None-Match"] = lease.etag
        # The lease runs from the request, because a revocation may have followed the response at once.
        asked_at = time.time()
        response = self._server.ask("GET", "policy", deadline, headers=headers)
        status = response.status_code

        if status == HTTPStatus.OK:
            try:
                bundle = parse_bundle(response.content)
            except ValueError:
                return "the answer is no bundle that this version reads. Check HOLACACHE_URL, or upgrade the client"
            if lease and bundle.epoch == lease.bundle.epoch and bundle.revision < lease.bundle.revision:
                return "the server sent an older revision than the one in hand"
            self._hold_and_save(Lease(bundle, response.content, response.headers.get("ETag", ""), asked_at))
            return None
        if status == HTTPStatus.NOT_MODIFIED and lease:
            self._hold_and_save(lease._replace(confirmed=asked_at))
            return None
        if status == HTTPStatus.UNAUTHORIZED:
            self._end(lease)
            return "the server refused the key. Check HOLACACHE_KEY"
        if status == HTTPStatus.FORBIDDEN:
            return f"the server answered {status}. It needs a key of the role agent"
        return f"the server answered {status}"

    def _end(self, lease: Lease | None) -> None:
        if lease:
            self._hold(lease._replace(confirmed=0))
        with suppress(Unavailable):
            self._leases.end()

    def _hold_and_save(self, lease: Lease) -> None:
        self._hold(lease)
        with suppress(Unavailable):
            self._leases.save(lease, self._server.fingerprint(lease.bundle.workspace.id))

    def _hold(self, lease: Lease) -> None:
        # The catalog is built on first use. Build it now, so that no model call has to.
        _ = lease.bundle.catalog
        monotonic_now = time.monotonic()
        seconds_left = lease.confirmed + lease.bundle.lease_seconds - time.time()
        self._held = _HeldLease(lease, monotonic_now + seconds_left)
