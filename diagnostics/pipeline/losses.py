"""Whether a call lost tokens that its session had cached, and why."""

from typing import NamedTuple

from diagnostics.storage.calls import SECOND, Call, Labels
from holacache.catalog.prices import Price
from holacache_client.rules.capabilities import Capabilities, Capability
from holacache_client.rules.events import InvalidationReason, Segment, segment_position

_USUAL_MIN_PREFIX = 1024
_REASON_BY_SEGMENT: dict[str, InvalidationReason] = {"tools": "tools", "system": "instructions", "turn": "history"}


class Model(NamedTuple):
    provider: str
    canonical: str
    capability: Capability | None

    @classmethod
    def of(cls, labels: Labels, catalog: Capabilities) -> "Model":
        row = catalog.find(labels.provider, labels.model)
        return cls(labels.provider, row.model if row else labels.model, row if row and row.can_cache else None)

    def hides_writes(self, call: Call) -> bool:
        if self.capability is None:
            return call.cache_write is None
        return not call.cache_write and self.capability.caching != "explicit" and not self.capability.paid_write


def lost_tokens(previous: Call, previous_model: Model, call: Call) -> int:
    read = call.cache_read or 0
    if not previous_model.hides_writes(previous):
        return max((previous.cache_read or 0) + (previous.cache_write or 0) - read, 0)
    shortfall = previous.total_input - read
    minimum = previous_model.capability.min_prefix_tokens if previous_model.capability else _USUAL_MIN_PREFIX
    return shortfall if shortfall >= minimum else 0


def reason_for_loss(previous: Call, previous_model: Model, call: Call, model: Model) -> InvalidationReason:
    if (model.provider, model.canonical) != (previous_model.provider, previous_model.canonical):
        return "model"
    if changed := _first_changed(previous.segment_list(), call.segment_list()):
        return reason_for_change(changed)
    if previous.last_write_ttl and call.time - previous.time > previous.last_write_ttl * SECOND:
        return "expired"
    return "unexplained"


def reason_for_change(segment_id: str) -> InvalidationReason:
    return _REASON_BY_SEGMENT[segment_id.partition(".")[0]]


def last_write_ttl(previous: Call | None, call: Call, model: Model, price: Price | None) -> int | None:
    """The TTL of the session's last write as of this call. Of several TTLs, the shortest is the first to lose."""
    if previous is not None and not call.cache_write and not model.hides_writes(call):
        return previous.last_write_ttl
    stated = min(call.writes(), default=call.ttl_seconds)
    usual = model.capability.default_ttl_seconds if model.capability else None
    return stated or usual or (min(price.per_million.cache_write, default=None) if price else None)


def _first_changed(before: list[Segment], after: list[Segment]) -> str | None:
    old, new = ({segment.id: segment.hash.lower() for segment in segments} for segments in (before, after))
    # Hashes are chained, so tools or instructions that came or went show only in the next segment that both have.
    came_or_went = None
    for segment_id in sorted(old.keys() | new.keys(), key=lambda name: segment_position(name) or ()):
        if segment_id not in old or segment_id not in new:
            came_or_went = came_or_went or segment_id
        elif old[segment_id] != new[segment_id]:
            return came_or_went or segment_id
        else:
            came_or_went = None
    return None
