"""What passes between a call's plan and the keeper of keep-alives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from holacache_client.moments import Moment
from holacache_client.planning.dialects import Api
from holacache_client.planning.keys import Scope
from holacache_client.planning.prompt import Position
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.decision import Decision
from holacache_client.rules.events import Event


class CachedCall(NamedTuple):
    """What it takes to renew a call's entry, apart from the prompt."""

    api: Api
    model: str
    scope: Scope
    session: str
    # Names the session and the seat in the call log.
    chain: str
    started: Moment
    reuse_key: str
    shortest_ttl: int
    longest_ttl: int
    sensitive_from: Position | None
    # Gives the policy as it stands later.
    decide: Callable[[], tuple[Decision, Bundle | None]]


@dataclass
class KeepAliveState:
    """A plan has one only in an agent that has opted in."""

    session: str | None
    chain: str
    # What the call was planned under.
    decision: Decision | None
    bundle: Bundle | None
    # None for a bypass, and for a call with no session.
    call: CachedCall | None
    # The keeper sets these.
    can_keep_alive: bool = False
    after_finish: Callable[[Event], None] | None = None
