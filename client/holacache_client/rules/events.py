"""The event: a closed record of one model call, with no free text."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from operator import attrgetter
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import astuple

from holacache_client.rules.dimensions import DIMENSIONS_BY_NAME, REPORT_ONLY_NAMES, TARGET_DIMENSIONS, PolicyTarget
from holacache_client.rules.errors import FieldError, field_error_from
from holacache_client.rules.labels import ID_LENGTH, check_label
from holacache_client.rules.segments import MAX_SEGMENTS, Hash, Segment, segment_position
from holacache_client.rules.usage import (
    COUNT_LIMIT,
    AnthropicUsage,
    Count,
    Usage,
    UsageFormat,
    counts_of,
    decode_reported,
)

# The limits of one `POST /events`. They keep its transaction short, and the server's memory flat.
MAX_BATCH_EVENTS = 1000
MAX_BATCH_BYTES = 8 * 1024 * 1024

Status = Literal["ok", "failed", "cancelled"]
Source = Literal["client", "import", "otlp"]
# A call with no purpose is one that the agent made.
Purpose = Literal["keep_alive"]
Outcome = Literal["hit", "miss", "unknown", "bypassed", "failed", "cancelled"]
BypassReason = Literal[
    "policy_unavailable",
    "off",
    "disabled",
    "capability",
    "retention",
    "ttl",
    "ambient",
    "reuse",
    "partition",
    "sensitivity",
    "breakpoints",
    "size",
]
InvalidationReason = Literal[
    "instructions",
    "tools",
    "profile",
    "policy",
    "model",
    "workspace",
    "authorization",
    "schema",
    "ttl",
    "history",
    "parameters",
    "expired",
    "unexplained",
]

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
PURPOSES: tuple[Purpose, ...] = get_args(Purpose)
# The calls that the rates are shares of, and the only ones that save money.
RATED_OUTCOMES = frozenset({"hit", "miss", "bypassed"})


class _EventFields(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    id: str
    time: Annotated[datetime, Meta(tz=True)]
    provider: str
    model: str
    agent: str | None = None
    seat: str | None = None
    run: str | None = None
    session: str | None = None
    status: Status | None = None
    source: Source | None = None
    provider_request_id: str | None = None
    service_tier: str | None = None
    requested: bool | None = None
    ttl_seconds: Count | None = None
    prefix_tokens: Count | None = None
    latency_ms: Count | Annotated[float, Meta(ge=0, le=COUNT_LIMIT - 1)] | None = None
    policy_revision: Count | None = None
    bypass_reason: BypassReason | None = None
    invalidation_reason: InvalidationReason | None = None
    principal: Hash | None = None
    reuse_key: Hash | None = None
    segments: Annotated[list[Segment], Meta(max_length=MAX_SEGMENTS)] | None = None
    # `event_versions.py` says from which version on a server takes each of the rest.
    inference_geo: str | None = None
    billed: bool | None = None
    first_read_tokens: Count | None = None
    held_tokens: Count | None = None
    reported_cost_micros: Count | None = None
    original: bool | None = None
    former_id: str | None = None
    team: str | None = None
    user: str | None = None
    release: str | None = None
    purpose: Purpose | None = None
    can_keep_alive: bool | None = None


class SentEvent(_EventFields, gc=False):
    """One model call. `usage` is the provider's own object, in the format that `usage_format` names."""

    usage_format: UsageFormat | None = None
    usage: msgspec.Raw = msgspec.field(default_factory=lambda: msgspec.Raw(b"null"))


class Event(_EventFields, gc=False):
    """One model call, checked, with its usage in holacache's own format."""

    usage: Usage | None = None

    @property
    def outcome(self) -> Outcome:
        if self.status == "failed" or self.status == "cancelled":
            return self.status
        usage = self.usage
        if usage is not None:
            if usage.cache_read:
                return "hit"
            if usage.cache_write:
                return "miss"
        if self.bypass_reason:
            return "bypassed"
        if usage is not None and usage.cache_read == 0:
            return "miss"
        return "unknown"


def as_latency_ms(seconds: float) -> int:
    """A call's duration, within the range that an event can hold."""
    milliseconds = round(seconds * 1000)
    return min(max(milliseconds, 0), COUNT_LIMIT - 1)


def _one_of(choices: object) -> str:
    return f"one of {', '.join(get_args(choices))}"


# What an error says that each field must be.
_EXPECTATIONS = {
    "time": "an RFC 3339 time with its offset, such as 2026-12-25T10:00:00Z",
    "segments": f"a list of at most {MAX_SEGMENTS} segments",
    "hash": "16 to 64 hex digits",
    "principal": "16 to 64 hex digits",
    "reuse_key": "16 to 64 hex digits",
    "status": _one_of(Status),
    "source": _one_of(Source),
    "purpose": _one_of(Purpose),
    "usage_format": _one_of(UsageFormat),
    "bypass_reason": _one_of(BypassReason),
    "invalidation_reason": _one_of(InvalidationReason),
}
_EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
# For a sender whose clock is wrong, or set to the wrong time zone.
_MOST_AHEAD = timedelta(days=1)
_HEX_DIGITS = b"0123456789abcdefABCDEF"
_target_values = attrgetter(*PolicyTarget._fields)
_report_only_values = attrgetter(*REPORT_ONLY_NAMES)
_decode = msgspec.json.Decoder(SentEvent).decode


class EventReader:
    """Checks one batch of events. It remembers the ids that passed, since a batch repeats most of them."""

    def __init__(self, now: datetime) -> None:
        self._latest = now + _MOST_AHEAD
        self._good_ids: set[str | None] = {None}

    def read_with_usage(self, text: bytes | msgspec.Raw) -> tuple[Event, AnthropicUsage | None]:
        """Turn one event's JSON into an `Event`, or raise a `FieldError`.

        Also returns the usage as it was sent, if it is Anthropic's, for `calls_of_reply`.
        """
        try:
            sent = _decode(text)
            reported = decode_reported(sent.usage_format or "holacache", sent.usage)
            usage = counts_of(reported)
        except msgspec.ValidationError as error:
            raise field_error_from(error, _EXPECTATIONS) from None
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise FieldError("", "is not valid JSON in UTF-8") from None
        self.check_time_and_labels(sent)
        # All of the event's hashes are checked in one go, which is much quicker than one by one.
        hashes = f"{sent.principal or ''}{sent.reuse_key or ''}"
        if sent.segments:
            _check_segment_order(tuple([segment.id for segment in sent.segments]))
            hashes += "".join([segment.hash for segment in sent.segments])
        if hashes and not _is_hex(hashes):
            raise _bad_hash(sent)
        # By position, for speed. The last two fields are `usage_format` and the raw `usage`.
        event = Event(*astuple(sent)[:-2], usage)  # type: ignore[call-arg]
        event.status = event.status or "ok"
        event.source = event.source or "client"
        event.segments = event.segments or None
        if event.latency_ms is not None:
            event.latency_ms = round(event.latency_ms)
        if sent.usage_format == "anthropic":
            return event, reported
        return event, None

    def check_time_and_labels(self, sent: _EventFields) -> None:
        """Raise a `FieldError` for a bad one. Also puts the provider in lower case."""
        if sent.time < _EARLIEST:
            raise FieldError("time", "is before 1970")
        if sent.time > self._latest:
            raise FieldError("time", "is more than a day ahead")
        check_label("id", sent.id, ID_LENGTH)
        if sent.provider_request_id is not None:
            check_label("provider_request_id", sent.provider_request_id, ID_LENGTH)
        if sent.former_id is not None:
            check_label("former_id", sent.former_id, ID_LENGTH)
        _check_names(_target_values(sent), sent.service_tier, sent.inference_geo)
        _check_report_only(_report_only_values(sent))
        # After the check, which knows credentials by their case.
        sent.provider = sent.provider.lower()
        if sent.run not in self._good_ids:
            check_label("run", sent.run or "", ID_LENGTH)
            self._good_ids.add(sent.run)
        if sent.session not in self._good_ids:
            check_label("session", sent.session or "", ID_LENGTH)
            self._good_ids.add(sent.session)


# Only ids that pass are remembered. Conversations of one length have the same.
@lru_cache(maxsize=1024)
def _check_segment_order(ids: tuple[str, ...]) -> None:
    previous = (-1, -1)
    for index, segment_id in enumerate(ids):
        position = segment_position(segment_id)
        if position is None:
            raise FieldError(f"segments[{index}].id", "must be tools, system, system.N or turn.N")
        if position <= previous:
            raise FieldError(f"segments[{index}].id", "is out of prefix order: tools, system, then turns, each once")
        previous = position


# Only names that pass are remembered, and a fleet repeats them from batch to batch.
@lru_cache(maxsize=8192)
def _check_names(dimension_values: tuple[str | None, ...], service_tier: str | None, inference_geo: str | None) -> None:
    for dimension, value in zip(TARGET_DIMENSIONS, dimension_values, strict=True):
        if value is not None:
            dimension.check(dimension.name, value)
    if service_tier is not None:
        check_label("service_tier", service_tier)
    if inference_geo is not None:
        check_label("inference_geo", inference_geo)


# Apart from the other names, with which these would make too many combinations to remember.
@lru_cache(maxsize=16384)
def _check_report_only(values: tuple[str | None, ...]) -> None:
    for name, value in zip(REPORT_ONLY_NAMES, values, strict=True):
        if value is not None:
            _check_value(name, value)


# Each release makes every user's combination new.
@lru_cache(maxsize=16384)
def _check_value(dimension: str, value: str) -> None:
    DIMENSIONS_BY_NAME[dimension].check(dimension, value)


def _is_hex(text: str) -> bool:
    return not text.encode().translate(None, _HEX_DIGITS)


def _bad_hash(sent: SentEvent) -> FieldError:
    hashes = {f"segments[{index}].hash": segment.hash for index, segment in enumerate(sent.segments or ())}
    hashes |= {"principal": sent.principal or "", "reuse_key": sent.reuse_key or ""}
    bad_fields = [field for field, text in hashes.items() if not _is_hex(text)]
    return FieldError(bad_fields[0], f"must be {_EXPECTATIONS['hash']}")
