"""The prefixes that are held in memory, the sessions that hold each, and when each is due."""

from dataclasses import dataclass, field

from holacache_client.calls.renewable import CachedCall
from holacache_client.moments import Moment
from holacache_client.renewals.channel import Channel
from holacache_client.rules.events import Event
from holacache_client.rules.keep_alive import renewal_interval

# An estimate of what is kept for each session beside its prefix: the event, the headers and the names.
_BYTES_PER_HOLD = 4000
# Choices, as shares of the time that an entry has left when it is due. A renewal is not sent in the last part of it,
# since it might arrive too late. One that is due at the very end of the horizon goes a little early.
_TOO_LATE_SHARE = 0.1
_EARLY_SHARE = 0.2


@dataclass(eq=False)
class Hold:
    """One session's claim to have the prefix of its last call renewed."""

    call: CachedCall
    channel: Channel
    horizon: int
    # Both are None until the call has ended well.
    event: Event | None = None
    prefix: "HeldPrefix | None" = None

    def is_within_horizon(self, now: Moment) -> bool:
        return now.seconds_since(self.call.started) <= self.horizon


@dataclass(eq=False)
class HeldPrefix:
    key: bytes
    # The renewal's request, as JSON.
    body: bytes = field(repr=False)
    ttl: int
    # When the latest real call on it began, and the latest use of either kind.
    called: Moment
    used: Moment
    renewals_since_call: int = 0
    is_being_renewed: bool = False
    # In the order in which their calls began.
    holds: list[Hold] = field(default_factory=list)

    def is_due(self, now: Moment) -> bool:
        """Renewals are counted from the real call, so that small delays do not add up."""
        due = (self.renewals_since_call + 1) * renewal_interval(self.ttl)
        latest = self.holds[-1]
        horizon_ends = latest.horizon - self.called.seconds_since(latest.call.started)
        if due <= horizon_ends:
            due_early = horizon_ends - self._margin * _EARLY_SHARE
            return now.seconds_since(self.called) >= min(due, due_early)
        return False

    def has_expired(self, now: Moment) -> bool:
        return now.seconds_since(self.used) >= self.ttl - self._margin * _TOO_LATE_SHARE

    @property
    def _margin(self) -> int:
        return self.ttl - renewal_interval(self.ttl)


class HeldPrefixes:
    """Not safe for threads: the keeper holds a lock around it."""

    def __init__(self, limit_bytes: float) -> None:
        self._limit = limit_bytes
        self.size = 0
        # The prefix whose last real call ended longest ago comes first.
        self._prefixes: dict[bytes, HeldPrefix] = {}
        # By session, and then by seat. It includes the calls that are under way.
        self._holds: dict[str, dict[str, Hold]] = {}

    def all(self) -> list[HeldPrefix]:
        return list(self._prefixes.values())

    def holds_of(self, session: str) -> dict[str, Hold]:
        return dict(self._holds.get(session, {}))

    def is_current(self, hold: Hold) -> bool:
        return self._holds.get(hold.call.session, {}).get(hold.call.chain) is hold

    def expect(self, hold: Hold) -> None:
        """Note a call that has begun, so that whatever stops its session's renewals stops this one's too."""
        self.release_seat(hold.call.session, hold.call.chain)
        self._holds.setdefault(hold.call.session, {})[hold.call.chain] = hold

    def keep(self, hold: Hold, key: bytes, body: bytes) -> bool:
        """Hold the prefix of a call that has ended well. False if this or another had to go, for lack of room."""
        if len(body) + _BYTES_PER_HOLD > self._limit:
            self.release(hold)
            return False
        started = hold.call.started
        prefix = self._prefixes.pop(key, None)
        if prefix is None:
            prefix = HeldPrefix(key, body, hold.call.shortest_ttl, called=started, used=started)
            self.size += len(body)
        elif started >= prefix.called:
            prefix.called = started
            prefix.used = max(prefix.used, started)
            prefix.renewals_since_call = 0
        self._prefixes[key] = prefix
        hold.prefix = prefix
        place = len(prefix.holds)
        while place and prefix.holds[place - 1].call.started > started:
            place -= 1
        prefix.holds.insert(place, hold)
        self.size += _BYTES_PER_HOLD

        had_room = self.size <= self._limit
        while self.size > self._limit:
            self.release(next(iter(self._prefixes.values())).holds[0])
        return had_room

    def release_seat(self, session: str, chain: str) -> None:
        if hold := self._holds.get(session, {}).get(chain):
            self.release(hold)

    def release(self, hold: Hold) -> None:
        """A prefix is forgotten with its last hold."""
        if not self.is_current(hold):
            return
        seats = self._holds[hold.call.session]
        del seats[hold.call.chain]
        if not seats:
            del self._holds[hold.call.session]
        prefix, hold.prefix = hold.prefix, None
        if prefix is None:
            return
        prefix.holds.remove(hold)
        self.size -= _BYTES_PER_HOLD
        if not prefix.holds:
            del self._prefixes[prefix.key]
            self.size -= len(prefix.body)

    def drop(self, prefix: HeldPrefix) -> None:
        for hold in list(prefix.holds):
            self.release(hold)
