"""What a call lost of the tokens that had been cached for it, and why. `client/cases/losses.json` has the cases.

`find_loss` compares a hit or a miss with the one before it in its session. A session's first call has none, and nor
has a call with no session. `find_shared_loss` compares the tools and instructions of those with their seat's.
A keep-alive is neither compared nor compared with: it only sets the `renewed_at` of the call before it.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from holacache_client.rules.capabilities import Capabilities, Capability
from holacache_client.rules.events import InvalidationReason
from holacache_client.rules.segments import Segment, first_changed_segment

# For a model that is not in the catalog. It is OpenAI's minimum, and that of most Claude models.
_USUAL_MIN_PREFIX = 1024

# Choices: how many of a seat's cold starts are looked back on, and how many prompts it may have and still be stable.
COLD_STARTS_COMPARED = 32
_MOST_STABLE_VARIANTS = 5
# A choice: the size of the instructions is an estimate, so a call that read this share of it has read them.
_READ_IN_FULL = 0.98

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
    # The time of the last keep-alive since this call that read or wrote its entry, and so restarted the TTL.
    renewed_at: float | None = None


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


class ColdStart(Struct, gc=False):
    """A call that follows none in its session, and that had to cache its tools and instructions itself."""

    # Seconds since 1970.
    time: float
    # Equal for calls whose tags let them read each other's tools and instructions.
    audience: str
    # The hash of the tools, and that of the tools and instructions together.
    tools: str
    prefix: str
    # The tokens of both, and how many of those it read.
    tokens: int
    read: int


def has_cached_more(call: SessionCall) -> bool:
    """Whether the provider holds more than the call read. If not, it is no cold start. This needs no segments."""
    return held_tokens(call) > _first_read(call)


def cold_start_of(call: SessionCall, shares_instructions: bool) -> ColdStart | None:
    """For a call that follows none in its session. None if it read its tools and instructions, or shows none."""
    cached = _cached_segments(call)
    leading = [segment for segment in cached if not segment.id.startswith("turn")]
    if not leading:
        return None
    tokens = _real_tokens(call, leading[-1], cached[-1])
    read = _first_read(call)
    if read >= tokens * _READ_IN_FULL:
        return None
    if _hides_writes(call.model, call.cache_write) and tokens - read < _smallest_loss(call.model):
        return None
    audience = call.reuse_key or ""
    if shares_instructions:
        audience = ""
    tools = leading[0].hash if leading[0].id == "tools" else ""
    return ColdStart(call.time, audience.lower(), tools.lower(), leading[-1].hash.lower(), tokens, read)


def find_shared_loss(earlier: Sequence[ColdStart], start: ColdStart, ttl: int | None) -> Loss | None:
    """What a call would have read from other sessions, but for a prompt that keeps changing.

    `earlier` are the cold starts of its agent, seat and model, the oldest first. `ttl` is from `entry_ttl`.
    """
    recent = earlier[-COLD_STARTS_COMPARED:]
    variants = {other.prefix for other in recent}
    if start.prefix in variants or len(variants) < _MOST_STABLE_VARIANTS:
        return None
    previous = next((other for other in reversed(recent) if other.audience == start.audience), None)
    if previous is None or (ttl and start.time - previous.time > ttl):
        # It would have found nothing in the cache anyway.
        return None
    tokens = min(previous.tokens, start.tokens) - start.read
    if tokens <= 0:
        return None
    tool_lists = {other.tools for other in recent}
    # A few lists of tools that take turns are no cause, but many are, even if they sometimes come round again.
    has_unstable_tools = start.tools not in tool_lists or len(tool_lists) > _MOST_STABLE_VARIANTS
    if has_unstable_tools and start.tools != previous.tools:
        return Loss(tokens, "tools")
    return Loss(tokens, "instructions")


def _cached_segments(call: SessionCall) -> Sequence[Segment]:
    """Those up to the last marker. What follows it may change freely."""
    segments = call.segments()
    marked = [index for index, segment in enumerate(segments) if segment.marked]
    if not marked:
        return segments
    return segments[: marked[-1] + 1]


def _real_tokens(call: SessionCall, segment: Segment, last_cached: Segment) -> int:
    """The tokens up to a segment's end, or 0 if nothing shows them. The provider's count corrects the estimate."""
    held = held_tokens(call)
    if _hides_writes(call.model, call.cache_write):
        # It holds the whole input, which goes on past the last segment.
        return min(segment.tokens or 0, held)
    if segment is last_cached:
        return held
    if not (segment.tokens and last_cached.tokens):
        return 0
    return min(held * segment.tokens // last_cached.tokens, held)


def _first_read(call: SessionCall) -> int:
    if call.first_read_tokens is not None:
        return call.first_read_tokens
    return call.cache_read or 0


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
    shortfall = held_tokens(previous) - _first_read(call)
    if shortfall <= 0 or not _hides_writes(previous.model, previous.cache_write):
        return shortfall
    if shortfall < _smallest_loss(previous.model):
        return 0
    return shortfall


def _smallest_loss(model: CalledModel) -> int:
    """A provider that hides its writes caches in blocks, so the end of a prompt may never have been stored."""
    if model.capability is None:
        return _USUAL_MIN_PREFIX
    return model.capability.min_prefix_tokens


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
    last_use = max(previous.time, previous.renewed_at or 0)
    if previous.entry_ttl and call.time - last_use > previous.entry_ttl:
        causes.append("expired")
    return causes
