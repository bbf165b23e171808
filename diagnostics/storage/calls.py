"""A stored event, and its translation to and from the `Event` that was sent."""

import hashlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import astuple

from diagnostics.storage.models.events import NEW
from holacache_client.rules.dimensions import Dimensions
from holacache_client.rules.events import Event, Outcome
from holacache_client.rules.merging import Merged
from holacache_client.rules.segments import Segment
from holacache_client.rules.usage import Usage
from holacache_client.rules.writes import writes_by_ttl

SECOND = 1_000_000
# A whole number of weeks, past any event and within a 64-bit integer.
END_OF_TIME = 7 * 86400 * 10**12
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NO_USAGE = Usage()
_encode = msgspec.json.Encoder().encode
_decode_split = msgspec.json.Decoder(dict[int, int | None]).decode
_decode_segments = msgspec.json.Decoder(list[Segment]).decode


def to_micros(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _EPOCH + micros * _MICROSECOND


class Call(msgspec.Struct, gc=False):
    """One row of the event table."""

    workspace_id: int
    seq: int
    time: int
    # When it arrived, in seconds since 1970.
    received: int
    series_id: int
    call_id: str
    provider_request_id: str | None
    run: str | None
    session: str | None
    # A hash of agent, seat and session. Only hits and misses have one, since only they are each other's neighbours.
    chain: int | None
    outcome: Outcome
    source: Any
    service_tier: str | None
    requested: bool | None
    ttl_seconds: int | None
    prefix_tokens: int | None
    latency_ms: int | None
    policy_revision: int | None
    bypass_reason: Any
    stated_reason: Any
    principal: str | None
    reuse_key: str | None
    segments: str | None
    uncached: int | None
    cache_read: int | None
    cache_write: int | None
    output: int | None
    write_split: str | None
    # `Merged.borrowed`, as JSON.
    borrowed: str | None
    todo: int | None
    # The job's findings.
    price_id: int | None = None
    tier: int | None = None
    reason: Any = None
    lost: int | None = None
    last_write_ttl: int | None = None
    verdict: int | None = None
    retention: int | None = None

    @property
    def total_input(self) -> int:
        return (self.uncached or 0) + (self.cache_read or 0) + (self.cache_write or 0)

    @property
    def reports_input(self) -> bool:
        return not (self.uncached is self.cache_read is self.cache_write is None)

    def split(self) -> dict[int, int | None] | None:
        return _decode_split(self.write_split) if self.write_split else None

    def writes(self) -> dict[int, int]:
        return _writes(self.cache_write, self.write_split, self.ttl_seconds)

    def segment_list(self) -> list[Segment]:
        return _decode_segments(self.segments) if self.segments else []

    def as_sent(self, dimensions: Dimensions) -> Merged:
        usage = Usage(self.uncached, self.cache_read, self.cache_write, self.output, self.split())
        labels: dict[str, Any] = dimensions.by_name
        event = Event(
            **labels,
            **{name: getattr(self, name) for name in _STORED_AS_SENT},
            id=self.call_id,
            time=from_micros(self.time),
            status=self.outcome if self.outcome == "failed" or self.outcome == "cancelled" else "ok",
            invalidation_reason=self.stated_reason,
            segments=self.segment_list() or None,
            usage=None if usage == _NO_USAGE else usage,
        )
        return Merged(event, msgspec.json.decode(self.borrowed or "{}"))


COLUMNS = Call.__struct_fields__
FINDINGS = COLUMNS[COLUMNS.index("todo") + 1 :]
_STORED_AS_SENT = [name for name in COLUMNS if name in Event.__struct_fields__ and name not in ("time", "segments")]


# The job asks four times for each call of a batch.
@lru_cache(maxsize=4096)
def _writes(written: int | None, split: str | None, ttl_seconds: int | None) -> dict[int, int]:
    return writes_by_ttl(written, _decode_split(split) if split else None, ttl_seconds)


@lru_cache(maxsize=4096)
def _chain_of(agent: str | None, seat: str | None, session: str) -> int:
    name = f"{agent or ''} {seat or ''} {session}".encode()
    return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest(), signed=True)


def _as_json(values: Iterable[object]) -> list[str | None]:
    return [_encode(value).decode() if value else None for value in values]


def new_columns(events: list[Event], borrowed: Iterable[dict[str, str] | None]) -> dict[str, Sequence[Any]]:
    """What is stored of new events, by column. Transposing whole structs is quicker than building rows."""
    sent = dict(zip(Event.__struct_fields__, zip(*map(astuple, events), strict=True), strict=True))
    counts = zip(*[astuple(usage or _NO_USAGE) for usage in sent["usage"]], strict=True)
    usage = dict(zip(Usage.__struct_fields__, counts, strict=True))
    outcomes = [event.outcome for event in events]
    return {
        **{name: sent[name] for name in _STORED_AS_SENT},
        "time": [(time - _EPOCH) // _MICROSECOND for time in sent["time"]],
        "call_id": sent["id"],
        "chain": [
            _chain_of(agent, seat, session) if session and outcome in ("hit", "miss") else None
            for agent, seat, session, outcome in zip(
                sent["agent"], sent["seat"], sent["session"], outcomes, strict=True
            )
        ],
        "outcome": outcomes,
        "stated_reason": sent["invalidation_reason"],
        "segments": _as_json(sent["segments"]),
        "write_split": _as_json(usage.pop("cache_write_by_ttl")),
        **usage,
        "borrowed": _as_json(borrowed),
        "todo": [NEW] * len(events),
    }
