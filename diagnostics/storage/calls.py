"""A stored event, and its translation to and from the `Event` that was sent."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import compress
from typing import Any, Literal

import msgspec
from msgspec.structs import astuple

from diagnostics.storage.models.events import NEW
from diagnostics.storage.models.rollups import DAY, HOUR, WEEK
from holacache_client.rules.dimensions import REPORT_ONLY_NAMES, PolicyTarget
from holacache_client.rules.events import Event, Outcome
from holacache_client.rules.merging import Merged
from holacache_client.rules.segments import Segment
from holacache_client.rules.usage import Usage
from holacache_client.rules.writes import writes_by_ttl

# Stored times are microseconds since 1970.
SECOND = 1_000_000
HOUR_MICROS = HOUR * SECOND
DAY_MICROS = DAY * SECOND
WEEK_MICROS = WEEK * SECOND
# A whole number of weeks, past any event and within a 64-bit integer.
END_OF_TIME = 1_000_000 * WEEK_MICROS
# A choice: about two batches' worth of calls.
_CACHE_SIZE = 4096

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
    """One row of the event table. The fields are its columns, and most are the `Event`'s fields of the same name."""

    workspace_id: int
    # Numbers the workspace's calls in their order of arrival.
    seq: int
    # Microseconds since 1970.
    time: int
    # When it arrived, in seconds since 1970.
    received: int
    series_id: int
    # The event's `id`.
    call_id: str
    provider_request_id: str | None
    run: str | None
    session: str | None
    # A hash of agent, seat and session, which links a call to the ones before and after it.
    # Only hits and misses have one, since only they are compared with each other.
    chain: int | None
    # A renewal has that hash here instead, whatever its outcome.
    renewed_chain: int | None
    outcome: Outcome
    source: Any
    service_tier: str | None
    requested: bool | None
    ttl_seconds: int | None
    prefix_tokens: int | None
    latency_ms: int | None
    policy_revision: int | None
    bypass_reason: Any
    # The `invalidation_reason` that the sender gave.
    stated_reason: Any
    principal: str | None
    reuse_key: str | None
    # As JSON, unless they are packed.
    segments: str | None
    # The last three fields in their short form, and how many `seq` back the event is that it builds on.
    # `Unpacker` fills those fields in again.
    packed: bytes | None
    base_distance: int | None
    inference_geo: str | None
    billed: bool | None
    first_read_tokens: int | None
    held_tokens: int | None
    reported_cost_micros: int | None
    original: bool | None
    purpose: str | None
    can_keep_alive: bool | None
    # The ids of its `Label`s.
    team_id: int | None
    user_id: int | None
    release_id: int | None
    uncached: int | None
    cache_read: int | None
    cache_write: int | None
    output: int | None
    # `Usage.cache_write_by_ttl`, as JSON.
    write_split: str | None
    # `Merged.borrowed`, as JSON.
    borrowed: str | None
    # `NEW` or `STALE` while the call waits for the job.
    todo: int | None

    # The remaining fields are the job's results.
    price_id: int | None = None
    # Which of the price's tiers applies.
    tier: int | None = None
    # The invalidation reason: the stated one, or else the one that the job found.
    reason: Any = None
    # Tokens that had been cached for it, and that this call did not read.
    lost: int | None = None
    # The TTL of the session's cache entry after this call.
    last_write_ttl: int | None = None
    # For a renewal, the time of its session's last hit or miss, if that is known. It outlives that call's event.
    renewed_time: int | None = None
    # A `Verdict`, and the seconds for which the provider may keep the prefix.
    verdict: int | None = None
    retention: int | None = None
    # How much `reported_cost_micros` exceeds our own figure by, if the two differ.
    cost_gap_micros: int | None = None
    # The `LongRun` in whose sums it is, or `SHORT_RUN`.
    long_run_id: int | None = None
    # True if its session has a great many calls at one instant. See `Sessions`.
    is_crowded: bool | None = None
    # True if the call before it has been deleted, so that its loss cannot be worked out again.
    is_loss_final: bool | None = None
    # Set if it is a `ColdStart`, to what later calls are compared with. See `storage/cold_starts.py`.
    cold_start: str | None = None

    # This is no column.
    unpacked_segments: list[Segment] | None = None

    @property
    def total_input(self) -> int:
        return (self.uncached or 0) + (self.cache_read or 0) + (self.cache_write or 0)

    @property
    def reports_input(self) -> bool:
        return self.uncached is not None or self.cache_read is not None or self.cache_write is not None

    @property
    def is_renewal(self) -> bool:
        return self.purpose == "keep_alive"

    @property
    def label_ids(self) -> tuple[int | None, ...]:
        """In the order of `REPORT_ONLY_NAMES`."""
        return self.team_id, self.user_id, self.release_id

    def split(self) -> dict[int, int | None] | None:
        """The written tokens by TTL, as the provider reported them."""
        if not self.write_split:
            return None
        return _decode_split(self.write_split)

    def writes(self) -> dict[int, int]:
        """All of the written tokens by TTL. The result is shared between calls, so do not change it."""
        return _writes(self.cache_write, self.write_split, self.ttl_seconds)

    def segment_list(self) -> list[Segment]:
        if self.packed:
            assert self.unpacked_segments is not None, "The call has not been unpacked."
            return self.unpacked_segments
        if not self.segments:
            return []
        return _decode_segments(self.segments)

    def whole_row(self) -> dict[str, Any]:
        """Its columns by name, in a form that builds on no other event."""
        row = {name: getattr(self, name) for name in COLUMNS}
        (segments,) = _as_json([self.segment_list()])
        return row | {"segments": segments, "packed": None, "base_distance": None}

    def as_sent(self, target: PolicyTarget, label_names: Mapping[int | None, str | None]) -> Merged:
        """The event that this row was made from. `target` is that of its series."""
        usage: Usage | None = Usage(self.uncached, self.cache_read, self.cache_write, self.output, self.split())
        if usage == _NO_USAGE:
            usage = None
        status: Literal["ok", "failed", "cancelled"] = "ok"
        if self.outcome == "failed" or self.outcome == "cancelled":
            status = self.outcome
        dimension_fields: dict[str, Any] = target._asdict()
        dimension_fields.update(zip(REPORT_ONLY_NAMES, map(label_names.get, self.label_ids), strict=True))
        unchanged_fields = {name: getattr(self, name) for name in _STORED_AS_SENT}
        event = Event(
            **dimension_fields,
            **unchanged_fields,
            id=self.call_id,
            time=from_micros(self.time),
            status=status,
            invalidation_reason=self.stated_reason,
            segments=self.segment_list() or None,
            usage=usage,
        )
        return Merged(event, msgspec.json.decode(self.borrowed or "{}"))


COLUMNS = Call.__struct_fields__[:-1]
# The columns that the job fills in.
RESULT_COLUMNS = COLUMNS[COLUMNS.index("todo") + 1 :]
# An `Event` has these too, but in another form.
_CONVERTED = ("time", "segments")
# These are null where `packed` is not.
PACKED_COLUMNS = ("segments", "reuse_key", "principal")
_STORED_AS_SENT = [name for name in COLUMNS if name in Event.__struct_fields__ and name not in _CONVERTED]


def new_columns(
    events: list[Event], borrowed: Iterable[dict[str, str] | None], packed: list[bytes | None]
) -> dict[str, Sequence[Any]]:
    """What is stored of new events, by column. The other arguments have each one's `Merged.borrowed` and `packed`."""
    sent = _by_field(Event, events)
    if any(packed):
        for name in PACKED_COLUMNS:
            sent[name] = [None if short else value for value, short in zip(sent[name], packed, strict=True)]
    usage = _by_field(Usage, [event_usage or _NO_USAGE for event_usage in sent["usage"]])
    write_splits = usage.pop("cache_write_by_ttl")
    outcomes = [event.outcome for event in events]
    return {
        **{name: sent[name] for name in _STORED_AS_SENT},
        # This is `to_micros`, written out to save a function call for each event.
        "time": [(time - _EPOCH) // _MICROSECOND for time in sent["time"]],
        "call_id": sent["id"],
        "chain": _chains(events, outcomes),
        "renewed_chain": _renewed_chains(events, sent["purpose"]),
        "outcome": outcomes,
        "stated_reason": sent["invalidation_reason"],
        "segments": _as_json(sent["segments"]),
        "packed": packed,
        "write_split": _as_json(write_splits),
        **usage,
        "borrowed": _as_json(borrowed),
        "todo": [NEW] * len(events),
    }


def _by_field(struct_type: type[msgspec.Struct], structs: Iterable[msgspec.Struct]) -> dict[str, Sequence[Any]]:
    """Turn structs into one column for each field. Transposing them whole is quicker than reading field by field."""
    rows = map(astuple, structs)
    columns = zip(*rows, strict=True)
    return dict(zip(struct_type.__struct_fields__, columns, strict=True))


def _chains(events: list[Event], outcomes: list[Outcome]) -> list[int | None]:
    chains: list[int | None] = []
    for event, outcome in zip(events, outcomes, strict=True):
        if event.session and outcome in ("hit", "miss") and not event.purpose:
            chains.append(chain_of(event.agent, event.seat, event.session))
        else:
            chains.append(None)
    return chains


def _renewed_chains(events: list[Event], purposes: Sequence[str | None]) -> list[int | None]:
    chains: list[int | None] = [None] * len(events)
    for index, event in compress(enumerate(events), purposes):
        if event.session:
            chains[index] = chain_of(event.agent, event.seat, event.session)
    return chains


@lru_cache(maxsize=_CACHE_SIZE)
def chain_of(agent: str | None, seat: str | None, session: str) -> int:
    """A hash that fits a signed 64-bit column."""
    name = f"{agent or ''} {seat or ''} {session}".encode()
    digest = hashlib.blake2b(name, digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _as_json(values: Iterable[object]) -> list[str | None]:
    """Each value as JSON text, or None for an empty one."""
    # One expression, to save a function call for each event.
    return [_encode(value).decode() if value else None for value in values]


# Cached because the job asks four times for each call of a batch.
@lru_cache(maxsize=_CACHE_SIZE)
def _writes(written: int | None, split_json: str | None, ttl_seconds: int | None) -> dict[int, int]:
    split = None
    if split_json:
        split = _decode_split(split_json)
    return writes_by_ttl(written, split, ttl_seconds)
