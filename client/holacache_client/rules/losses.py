"""What a call lost of the tokens that its session had cached, and why. `client/cases/losses.json` has the cases.

Only hits and misses of one agent, seat and session are compared. Calls with no session are never compared, because
they may belong to different conversations.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from holacache_client.rules.capabilities import Capabilities, Capability
from holacache_client.rules.events import InvalidationReason
from holacache_client.rules.segments import Segment, first_changed_segment

# For a model that is not in the catalog. It is OpenAI's minimum, and that of most Claude models.
_USUAL_MIN_PREFIX = 1024

_REASON_BY_SEGMENT_KIND: dict[str, InvalidationReason] = {"tools": "tools", "system": "instructions", "turn": "history"}

# Of several causes, the first is blamed. A new model brings other settings, and a new TTL may need another consent.
_BLAME_ORDER: tuple[InvalidationReason, ...] = (
    "schema",
    "workspace",
    "model",
    "ttl",
    "authorization",
    "profile",
    "policy",
    "tools",
    "instructions",
    "history",
    "parameters",
    "expired",
)


class CalledModel(NamedTuple):
    """The model of a call, and what the catalog knows of it."""

    provider: str
    # The id as the call gave it.
    name: str
    # The same for all of the model's names, such as its dated ids.
    identity: str
    capability: Capability | None

    @classmethod
    def of(cls, catalog: Capabilities, provider: str, name: str) -> "CalledModel":
        return cls(provider, name, catalog.identity(provider, name), catalog.find(provider, name))


class SessionCall(Struct, gc=False):
    """What the comparison needs to know of a hit or a miss."""

    # Seconds since 1970.
    time: float
    model: CalledModel
    cache_read: int | None
    cache_write: int | None
    total_input: int
    # From `entry_ttl`.
    entry_ttl: int | None
    reuse_key: str | None
    # A function, because the server decodes segments only for the few calls that lost tokens.
    segments: Callable[[], Sequence[Segment]]
    # The event's fields of these names. A call has them if its counts are sums over several iterations.
    first_read_tokens: int | None = None
    held_tokens: int | None = None


class Loss(NamedTuple):
    tokens: int
    reason: InvalidationReason


def find_loss(
    previous: SessionCall, call: SessionCall, sender_causes: Collection[InvalidationReason] = ()
) -> Loss | None:
    """None if the call read all that the previous one left in the cache.

    `sender_causes` are changes that no event shows, such as a new profile. Only the client knows of those.
    """
    tokens = lost_tokens(previous, call)
    if tokens <= 0:
        return None
    causes = {*sender_causes, *_visible_causes(previous, call)}
    if causes:
        return Loss(tokens, min(causes, key=_BLAME_ORDER.index))
    if call.model.name != previous.model.name and call.reuse_key != previous.reuse_key:
        # It is the same model to the provider, but the id as given is part of the reuse key, and so of the tag.
        return Loss(tokens, "model")
    return Loss(tokens, "unexplained")


def entry_ttl(
    model: CalledModel,
    cache_write: int | None,
    writes: Mapping[int, int],
    asked_ttl: int | None,
    previous_ttl: int | None,
) -> int | None:
    """How long the session's cache entry lives after this call. `writes` are the written tokens by TTL."""
    only_read = not cache_write and not _hides_writes(model, cache_write)
    if only_read and previous_ttl:
        # A read renews the entry, at the TTL that it was written with.
        return previous_ttl
    # Of several TTLs, the shortest is the first to lose tokens.
    if stated_ttl := min(writes, default=asked_ttl):
        return stated_ttl
    if model.capability is None:
        return None
    return model.capability.default_ttl_seconds


def held_tokens(call: SessionCall) -> int:
    """How many tokens the provider holds after the call."""
    if call.held_tokens is not None:
        return call.held_tokens
    if _hides_writes(call.model, call.cache_write):
        return call.total_input
    return (call.cache_read or 0) + (call.cache_write or 0)


def reason_for_segment(segment_id: str) -> InvalidationReason:
    """The invalidation reason for a prompt that changed at this segment."""
    return _REASON_BY_SEGMENT_KIND[segment_id.partition(".")[0]]


def lost_tokens(previous: SessionCall, call: SessionCall) -> int:
    """Zero or less if nothing was lost. It needs neither call's segments nor its reuse key."""
    read = call.first_read_tokens
    if read is None:
        read = call.cache_read or 0
    shortfall = held_tokens(previous) - read
    if shortfall <= 0 or not _hides_writes(previous.model, previous.cache_write):
        return shortfall
    # Such a provider caches in blocks, so the end of a prompt may never have been stored.
    capability = previous.model.capability
    smallest_loss = capability.min_prefix_tokens if capability else _USUAL_MIN_PREFIX
    if shortfall < smallest_loss:
        return 0
    return shortfall


def _hides_writes(model: CalledModel, cache_write: int | None) -> bool:
    """Whether the provider cached the whole input although it reported no write."""
    capability = model.capability
    if cache_write:
        return False
    if capability is None:
        return cache_write is None
    if capability.caching == "explicit" or not capability.can_cache:
        # It caches only up to a marker, so nothing but its own counts says how much that was.
        return False
    if capability.paid_write:
        # It counts what it charges for, so a zero is true. A gateway or a log may have left the count out.
        return cache_write is None
    return True


def _visible_causes(previous: SessionCall, call: SessionCall) -> list[InvalidationReason]:
    """The causes that two events show by themselves."""
    causes: list[InvalidationReason] = []
    if (call.model.provider, call.model.identity) != (previous.model.provider, previous.model.identity):
        causes.append("model")
    if changed_segment := first_changed_segment(previous.segments(), call.segments()):
        causes.append(reason_for_segment(changed_segment))
    if previous.entry_ttl and call.time - previous.time > previous.entry_ttl:
        causes.append("expired")
    return causes
