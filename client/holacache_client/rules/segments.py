"""Segments: the hashed boundaries of a prompt, their order, and where two prompts first differ."""

import re
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from holacache_client.rules.usage import COUNT_LIMIT, Count

# Enough for the tools, several blocks of instructions and the latest turns, while an event stays small.
MAX_SEGMENTS = 32
SEGMENT_ID = re.compile(r"(tools)|(system)(?:\.([0-9]{1,6}))?|(turn)\.([0-9]{1,6})")

# The event reader checks the digits, several hashes at a time: a pattern for each was a third of an event's decoding.
Hash = Annotated[str, Meta(min_length=16, max_length=64, extra_json_schema={"pattern": "^[0-9a-fA-F]+$"})]


class Segment(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A boundary in the prompt. `hash` and `tokens` cover the whole prefix up to it."""

    id: str
    hash: Hash
    tokens: Count | None = None
    marked: bool | None = None


def segment_position(segment_id: str) -> tuple[int, int] | None:
    """A key that sorts segment ids in prefix order, or None for what is no segment id."""
    parts = SEGMENT_ID.fullmatch(segment_id)
    if parts is None:
        return None
    tools, system, block, _, turn = parts.groups()
    if tools:
        return (0, 0)
    if not system:
        return (2, int(turn))
    if block is None:
        # A bare `system` is the whole of the instructions, so it ends after every `system.N`.
        return (1, COUNT_LIMIT)
    return (1, int(block))


def first_changed_segment(before: Sequence[Segment], after: Sequence[Segment]) -> str | None:
    """The id of the segment at which a prompt stops matching the one before. A history that only grew is no change."""
    old_hashes = {segment.id: segment.hash for segment in before}
    for segment in after:
        old_hash = old_hashes.get(segment.id, segment.hash)
        if old_hash != segment.hash and old_hash.lower() != segment.hash.lower():
            return _cause_of_change(before, after, segment.id)
    if _history_was_cut(before, after):
        return before[-1].id
    return None


def _cause_of_change(before: Sequence[Segment], after: Sequence[Segment], changed_id: str) -> str:
    """Hashes are chained, so a segment that was added or removed shows only in the next one that both prompts have."""
    old_ids = {segment.id for segment in before}
    new_ids = {segment.id for segment in after}
    unmatched = [
        *_unmatched_just_before(changed_id, before, new_ids),
        *_unmatched_just_before(changed_id, after, old_ids),
    ]
    return min(unmatched, key=_order, default=changed_id)


def _unmatched_just_before(changed_id: str, segments: Sequence[Segment], other_ids: set[str]) -> list[str]:
    """The ids that only this prompt has, between the last segment that matched and the changed one."""
    unmatched: list[str] = []
    for segment in segments:
        if segment.id == changed_id:
            break
        if segment.id in other_ids:
            unmatched.clear()
        else:
            unmatched.append(segment.id)
    return unmatched


def _history_was_cut(before: Sequence[Segment], after: Sequence[Segment]) -> bool:
    if not (before and after):
        return False
    old_kind, _, old_number = before[-1].id.partition(".")
    new_kind, _, new_number = after[-1].id.partition(".")
    return old_kind == new_kind == "turn" and int(new_number) < int(old_number)


def _order(segment_id: str) -> tuple[int, ...]:
    return segment_position(segment_id) or ()
