"""The short form of an event's segments: what differs from those of an earlier event, its *base*.

In a conversation, a call repeats the leading segments of the call before, drops the oldest turns and adds a few.
"""

from functools import lru_cache
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import NamedTuple

import msgspec

from holacache_client.rules.segments import Segment

# A segment's id, hash and tokens. Its marker moves from call to call, and is kept apart.
Boundary = tuple[str, str, int | None]

_boundary_of = attrgetter("id", "hash", "tokens")
_mark_of = attrgetter("marked")
# Choices: a fleet has few patterns of markers, and conversations of a few thousand turns.
_CACHED_MARKS = 1024
_CACHED_IDS = 8192


class Prompt(NamedTuple):
    """All that the short form holds of an event."""

    boundaries: list[Boundary]
    marks: tuple[bool | None, ...]
    # The reuse key and the principal.
    keys: tuple[str | None, str | None]

    @classmethod
    def of(cls, segments: list[Segment], reuse_key: str | None, principal: str | None) -> "Prompt":
        return cls(list(map(_boundary_of, segments)), tuple(map(_mark_of, segments)), (reuse_key, principal))

    def segments(self) -> list[Segment]:
        return [Segment(*boundary, mark) for boundary, mark in zip(self.boundaries, self.marks, strict=True)]


NO_BASE = Prompt([], (), (None, None))


class _Delta(msgspec.Struct, array_like=True, gc=False):
    """Stored events have this form, so it must not change."""

    # The base's first `leading` boundaries come first, then `repeated` of its others from `repeated_from` on.
    leading: int
    repeated_from: int
    repeated: int
    # The new boundaries follow. A number is the difference from the one before it, which takes fewer bytes.
    id_steps: list[int]
    hashes: bytes
    token_steps: list[int]
    # A bit for each segment.
    marked: int
    unknown_marks: int
    # None if they are the base's.
    keys: tuple[bytes | None, bytes | None] | None


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Delta).decode


def pack(prompt: Prompt, base: Prompt) -> bytes | None:
    """None for a prompt that would not come back exactly as it was sent, such as one with hashes in capitals."""
    leading, repeated_from, repeated = _overlap(prompt.boundaries, base.boundaries)
    new = prompt.boundaries[leading + repeated :]
    try:
        hashes = _as_bytes("".join([boundary[1] for boundary in new]))
        id_codes = [_code_of(boundary[0]) for boundary in new]
        keys = None
        if prompt.keys != base.keys:
            reuse_key, principal = (_as_bytes(key) if key else None for key in prompt.keys)
            keys = (reuse_key, principal)
    except ValueError:
        return None
    hash_lengths = {len(boundary[1]) for boundary in new}
    if len(hash_lengths) > 1 or any(length % 2 for length in hash_lengths):
        return None
    tokens = [-1 if boundary[2] is None else boundary[2] for boundary in new]
    marked, unknown_marks = _bits_of(prompt.marks)
    delta = _Delta(
        leading, repeated_from, repeated, _steps(id_codes), hashes, _steps(tokens), marked, unknown_marks, keys
    )
    return _encode(delta)


def unpack(packed: bytes, base: Prompt) -> Prompt:
    delta = _decode(packed)
    boundaries = base.boundaries[: delta.leading]
    boundaries += base.boundaries[delta.repeated_from : delta.repeated_from + delta.repeated]
    size = len(delta.hashes) // max(len(delta.id_steps), 1)
    start = 0
    for id_code, tokens in zip(accumulate(delta.id_steps), accumulate(delta.token_steps), strict=True):
        boundaries.append((_id_of(id_code), delta.hashes[start : start + size].hex(), None if tokens < 0 else tokens))
        start += size
    keys = base.keys
    if delta.keys is not None:
        reuse_key, principal = (key.hex() if key else None for key in delta.keys)
        keys = (reuse_key, principal)
    return Prompt(boundaries, _marks_of(delta.marked, delta.unknown_marks, len(boundaries)), keys)


def _overlap(new: list[Boundary], old: list[Boundary]) -> tuple[int, int, int]:
    """The first three fields of `_Delta`."""
    leading = 0
    for new_boundary, old_boundary in zip(new, old, strict=False):
        if new_boundary != old_boundary:
            break
        leading += 1
    if leading == len(new) or new[leading] not in old:
        return leading, 0, 0
    repeated_from = old.index(new[leading])
    repeated = min(len(old) - repeated_from, len(new) - leading)
    # Mostly all of the rest matches, and one comparison shows it.
    while new[leading : leading + repeated] != old[repeated_from : repeated_from + repeated]:
        repeated -= 1
    return leading, repeated_from, repeated


def _as_bytes(digits: str) -> bytes:
    content = bytes.fromhex(digits)
    if content.hex() != digits:
        raise ValueError("The digits have capitals.")
    return content


def _steps(numbers: list[int]) -> list[int]:
    return [number - previous for previous, number in pairwise([0, *numbers])]


@lru_cache(maxsize=_CACHED_IDS)
def _code_of(segment_id: str) -> int:
    """Turns count up from 0. The others count down from -1: the tools, the instructions, then each of their blocks."""
    kind, _, number = segment_id.partition(".")
    if kind == "turn":
        code = int(number)
    elif kind == "tools":
        code = -1
    else:
        code = -3 - int(number) if number else -2
    if _id_of(code) != segment_id:
        raise ValueError("The number has a leading zero.")
    return code


@lru_cache(maxsize=_CACHED_IDS)
def _id_of(code: int) -> str:
    if code >= 0:
        return f"turn.{code}"
    return {-1: "tools", -2: "system"}.get(code, f"system.{-3 - code}")


@lru_cache(maxsize=_CACHED_MARKS)
def _bits_of(marks: tuple[bool | None, ...]) -> tuple[int, int]:
    marked = sum(1 << index for index, mark in enumerate(marks) if mark)
    unknown = sum(1 << index for index, mark in enumerate(marks) if mark is None)
    return marked, unknown


@lru_cache(maxsize=_CACHED_MARKS)
def _marks_of(marked: int, unknown: int, count: int) -> tuple[bool | None, ...]:
    return tuple(None if unknown >> index & 1 else bool(marked >> index & 1) for index in range(count))
