"""What counts as a prefix that keeps changing, among calls that could read each other's cache entries."""

from array import array
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from holacache_client.planning.planner import SentPrefix
from holacache_client.prefixes.outlines import Outline, outline_of, place_of_change
from holacache_client.prefixes.values import first_unequal
from holacache_client.rules.events import InvalidationReason
from holacache_client.rules.losses import reason_for_segment

# Choices, which docs/prefix-changes.md states. Each is the count that brings a warning.
VERSIONS_IN_A_SESSION = 5
VERSIONS_ACROSS_SESSIONS = 8
_HISTORY_EDITS_IN_A_ROW = 4
_REORDERINGS = 2
# A choice: changes that lie further apart than this are edits, such as a new date, and cost little.
_RECENT_SECONDS = 3600
_MOST_VERSIONS_KEPT = 32


class Call(NamedTuple):
    prefix: SentPrefix
    # A chained hash for each piece of the stable prefix.
    hashes: "array[int]"
    time: float
    # The seat has had its warning for these, so no more lines are hashed for them.
    told: Collection[InvalidationReason]

    def reason_at(self, piece: int) -> InvalidationReason:
        return reason_for_segment(self.prefix.prompt.segment_id(piece))

    def outline(self, piece: int) -> Outline | None:
        if self.reason_at(piece) in self.told:
            return None
        return outline_of(self.prefix, piece)


class Change(NamedTuple):
    reason: InvalidationReason
    place: str
    is_key_order: bool = False


@dataclass(slots=True)
class _Version:
    """One form of the tools and instructions."""

    hashes: "array[int]"
    last_seen: float
    outline: Outline | None = None
    # A version that returns after another one is a stable variant. A clock's never does.
    has_returned: bool = False


class Trail:
    """The hashes of a session's recent calls, or of those of all the sessions that share instructions."""

    def __init__(self, version_limit: int) -> None:
        self._version_limit = version_limit
        # The latest is the last.
        self._versions: list[_Version] = []
        self._last_hashes = array("q")
        self._history_edits = 0
        self._history_outline: Outline | None = None
        # The last call's tools: their hash with sorted keys, and their hash as they were sent.
        self._tools: tuple[int, bytes] | None = None
        self._reorderings = 0
        self._tools_outline: Outline | None = None
        # Whether the last call had the tools of the one before, in another order.
        self.was_reordered = False

    def hash_count(self) -> int:
        outlines = [self._history_outline, self._tools_outline, *(version.outline for version in self._versions)]
        in_outlines = sum(len(outline.hashes) for outline in outlines if outline)
        return in_outlines + len(self._last_hashes) + sum(len(version.hashes) for version in self._versions)

    def follow_key_order(self, call: Call) -> Change | None:
        """Nobody means two orders of the same keys as variants, so a return to an earlier one counts too."""
        previous = self._tools
        self._tools = (call.hashes[0], call.prefix.tools_hash)
        self.was_reordered = previous is not None and previous[0] == call.hashes[0] and previous != self._tools
        if not self.was_reordered:
            return None
        self._reorderings += 1
        earlier, self._tools_outline = self._tools_outline, call.outline(0)
        if self._reorderings < _REORDERINGS or not (earlier and self._tools_outline):
            return None
        return Change("tools", place_of_change(call.prefix, self._tools_outline, [earlier]), is_key_order=True)

    def follow_tools_and_instructions(self, call: Call) -> Change | None:
        hashes = call.hashes[: call.prefix.prompt.first_turn]
        versions = [version for version in self._versions if call.time - version.last_seen < _RECENT_SECONDS]
        others = [version for version in versions if version.hashes != hashes][1 - _MOST_VERSIONS_KEPT :]
        known = next((version for version in versions if version.hashes == hashes), None)
        version = known or _Version(hashes, call.time)
        version.last_seen = call.time
        self._versions = [*others, version]
        if known and known is not versions[-1]:
            known.has_returned = True
        if known or not others:
            return None
        piece = max(first_unequal(other.hashes, hashes) for other in others)
        # Where blocks were only removed, the last one that is left stands for them.
        version.outline = call.outline(min(piece, len(hashes) - 1))
        if version.outline is None or sum(not each.has_returned for each in self._versions) < self._version_limit:
            return None
        return _change(call, version.outline, [other.outline for other in others])

    def follow_history(self, call: Call) -> Change | None:
        previous, self._last_hashes = self._last_hashes, call.hashes
        piece = None
        if call.hashes[: len(previous)] != previous:
            piece = first_unequal(previous, call.hashes)
        if piece is None or not call.prefix.prompt.first_turn <= piece < len(call.hashes):
            self._history_edits = 0
            self._history_outline = None
            return None
        self._history_edits += 1
        earlier, self._history_outline = self._history_outline, call.outline(piece)
        if self._history_outline is None or self._history_edits < _HISTORY_EDITS_IN_A_ROW:
            return None
        return _change(call, self._history_outline, [earlier])


def _change(call: Call, outline: Outline, earlier: list[Outline | None]) -> Change:
    place = place_of_change(call.prefix, outline, [other for other in earlier if other])
    return Change(call.reason_at(outline.piece), place)
