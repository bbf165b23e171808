"""The short form of an event's segments: what differs from those of an earlier event, its *base*.

In a conversation, a call repeats the leading segments of the call before, drops the oldest turns and adds a few.
"""

from functools import lru_cache
from itertools import accumulate
from operator import sub

import msgspec

from holacache_client.rules.segments import Segment

# Choices: a fleet has few patterns of markers, and conversations of a few thousand turns.
_CACHED_MARKS = 1024
_CACHED_IDS = 8192


class Prompt(msgspec.Struct, array_like=True, gc=False):
    """All that the short form holds of an event. Its segments are kept by column, which is quicker to compare."""

    ids: list[str]
    hashes: list[str]
    tokens: list[int | None]
    marks: tuple[bool | None, ...]
    # The reuse key and the principal.
    keys: tuple[str | None, str | None]

    @classmethod
    def of(cls, segments: list[Segment], reuse_key: str | None, principal: str | None) -> "Prompt":
        return cls(
            [segment.id for segment in segments],
            [segment.hash for segment in segments],
            [segment.tokens for segment in segments],
            tuple([segment.marked for segment in segments]),
            (reuse_key, principal),
        )

    def segments(self) -> list[Segment]:
        return list(map(Segment, self.ids, self.hashes, self.tokens, self.marks))


NO_BASE = Prompt([], [], [], (), (None, None))
_UNKNOWN_TOKENS = -1


class _Delta(msgspec.Struct, array_like=True, gc=False):
    """Stored events have this form, so it must not change."""

    # The base's first `leading` segments come first, then `repeated` of its others from `repeated_from` on.
    leading: int
    repeated_from: int
    repeated: int
    # The new segments follow. A number is the difference from the one before it, which takes fewer bytes.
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
    leading, repeated_from, repeated = _overlap(prompt, base)
    first_new = leading + repeated
    new_hashes = prompt.hashes[first_new:]
    # They must have one length, of whole bytes.
    if len(set(map(len, new_hashes))) > 1 or (new_hashes and len(new_hashes[0]) % 2):
        return None
    try:
        hashes = _as_bytes("".join(new_hashes))
        id_codes = list(map(_code_of, prompt.ids[first_new:]))
        keys = None
        if prompt.keys != base.keys:
            reuse_key, principal = (_as_bytes(key) if key else None for key in prompt.keys)
            keys = (reuse_key, principal)
    except ValueError:
        return None
    tokens = [_UNKNOWN_TOKENS if count is None else count for count in prompt.tokens[first_new:]]
    marked, unknown_marks = _bits_of(prompt.marks)
    delta = _Delta(
        leading, repeated_from, repeated, _steps(id_codes), hashes, _steps(tokens), marked, unknown_marks, keys
    )
    return _encode(delta)


def unpack(packed: bytes, base: Prompt) -> Prompt:
    delta = _decode(packed)
    leading = slice(delta.leading)
    repeated = slice(delta.repeated_from, delta.repeated_from + delta.repeated)
    ids = [*base.ids[leading], *base.ids[repeated], *map(_id_of, accumulate(delta.id_steps))]
    hashes = base.hashes[leading] + base.hashes[repeated]
    if delta.hashes:
        hash_bytes = len(delta.hashes) // len(delta.id_steps)
        hashes += delta.hashes.hex(" ", hash_bytes).split()
    tokens = base.tokens[leading] + base.tokens[repeated]
    tokens += [None if count == _UNKNOWN_TOKENS else count for count in accumulate(delta.token_steps)]
    keys = base.keys
    if delta.keys is not None:
        reuse_key, principal = (key.hex() if key else None for key in delta.keys)
        keys = (reuse_key, principal)
    return Prompt(ids, hashes, tokens, _marks_of(delta.marked, delta.unknown_marks, len(ids)), keys)


def _overlap(new: Prompt, old: Prompt) -> tuple[int, int, int]:
    """The first three fields of `_Delta`."""
    leading = 0
    for new_hash, old_hash in zip(new.hashes, old.hashes, strict=False):
        if new_hash != old_hash:
            break
        leading += 1
    leading = _matching(new, 0, old, 0, at_most=leading)
    try:
        repeated_from = old.hashes.index(new.hashes[leading])
    except (IndexError, ValueError):
        return leading, 0, 0
    room = min(len(old.ids) - repeated_from, len(new.ids) - leading)
    return leading, repeated_from, _matching(new, leading, old, repeated_from, at_most=room)


def _matching(new: Prompt, new_start: int, old: Prompt, old_start: int, at_most: int) -> int:
    """How many segments are the same from these places on. Mostly all are, and the first try shows it."""
    for count in range(at_most, 0, -1):
        in_new = slice(new_start, new_start + count)
        in_old = slice(old_start, old_start + count)
        has_same_hashes = new.hashes[in_new] == old.hashes[in_old]
        if has_same_hashes and new.tokens[in_new] == old.tokens[in_old] and new.ids[in_new] == old.ids[in_old]:
            return count
    return 0


def _as_bytes(digits: str) -> bytes:
    content = bytes.fromhex(digits)
    if content.hex() != digits:
        raise ValueError("The digits have capitals.")
    return content


def _steps(numbers: list[int]) -> list[int]:
    return list(map(sub, numbers, [0, *numbers]))


@lru_cache(maxsize=_CACHED_IDS)
def _code_of(segment_id: str) -> int:
    """Turns count up from 0. The others count down from -1: the tools, the instructions, then each of their blocks."""
    kind, _, number = segment_id.partition(".")
    if kind == "turn":
        code = int(number)
    elif kind == "tools":
        code = -1
    elif not number:
        code = -2
    else:
        code = -3 - int(number)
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
