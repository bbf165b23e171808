"""Remembers the texts that this process has marked, and finds them in a request.

Marking takes a lock. Searching takes none, and reads only in steps that Python makes atomic.
"""

import os
import threading
import weakref
from collections import OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from holacache_client.sensitive.fingerprints import (
    ANCHOR_BYTES,
    Fingerprint,
    is_distinctive,
    short_strings_in,
    spellings_of,
)

# A choice: it bounds the memory. Texts that the program still holds are remembered beyond it.
MOST_REMEMBERED = 20_000
# Looking for this many texts one by one takes about as long as looking up every position of the request once.
_MOST_SEARCHED_ONE_BY_ONE = 32
# A choice: the pieces of a few hundred long conversations.
_MOST_PIECES = 50_000
# Each new text can retire this many old ones, so the memory shrinks again after the program lets go of many.
_RETIRED_AT_ONCE = 2


# Where in a request a piece is. `setup` is the tools and the parameters.
Place = Literal["setup", "instructions", "turn"]


@dataclass(eq=False)
class _MarkedText:
    # Its place in the order of marking, from 1.
    number: int
    key: int
    fingerprints: list[Fingerprint]
    # The hashes of the spellings that are too short to be distinctive.
    short_hashes: list[int]
    # Whether it was marked as something that is said, and not as part of a tool or a setting.
    is_speech: bool
    is_restricted: bool
    # The first copy that the program still holds, and the latest.
    holders: list[weakref.ref[str]] = field(default_factory=list)

    def is_held(self) -> bool:
        return any(holder() is not None for holder in self.holders)

    def may_only_quote(self, data: bytes) -> bool:
        """Whether tools or instructions that were being sent before this text was marked may keep their cache.

        A user's question may stand word for word in the agent's handbook. That does not make the handbook untrusted,
        and treating it so would let any user end caching for all. Confidential text has no such exception.
        """
        lengths = [fingerprint.length for fingerprint in self.fingerprints]
        is_a_small_part = bool(lengths) and min(lengths) < len(data) / 2
        return is_a_small_part and not self.is_restricted


class MarkedTexts:
    def __init__(self) -> None:
        self.forget_all()

    def forget_all(self) -> None:
        self.renew_lock()
        # How many texts have been marked so far.
        self._count = 0
        # The least recently used first.
        self._by_key: OrderedDict[int, _MarkedText] = OrderedDict()
        self._latest: deque[_MarkedText] = deque(maxlen=_MOST_SEARCHED_ONE_BY_ONE)
        self._by_anchor: dict[int, set[_MarkedText]] = {}
        self._by_short_hash: dict[int, set[_MarkedText]] = {}
        # By a piece's hash: how many texts had been marked when it was last found to hold none of them.
        self._clean_up_to: dict[tuple[int, Place], int] = {}
        # By the hash of a piece that is no turn: how many texts had been marked when it was first sent.
        self._first_sent_at: dict[int, int] = {}

    def renew_lock(self) -> None:
        """In a child process too, where the thread that held the lock no longer exists."""
        self._lock = threading.RLock()

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def remember(self, text: str, is_speech: bool, is_restricted: bool) -> None:
        """`text` must take a weak reference, as a subclass of `str` does."""
        # Punctuation alone would match the JSON around it.
        if not any(character.isalnum() for character in text):
            return
        key = hash((text, is_speech, is_restricted))
        with self._lock:
            marked = self._by_key.get(key) or self._add(key, text, is_speech, is_restricted)
            self._by_key.move_to_end(key)
            still_held = [holder for holder in marked.holders if holder() is not None]
            marked.holders = [*still_held[:1], weakref.ref(text)]
            self._retire_oldest()

    def occur_in(self, data: bytes, place: Place) -> bool:
        """Whether the canonical JSON of a piece holds a marked text."""
        count = self._count
        first_sent_at = count
        if place != "turn":
            first_sent_at = self._note_sent(data, count)
        piece = (hash(data), place)
        clean_up_to = self._clean_up_to.get(piece, 0)
        if clean_up_to == count:
            return False
        for marked in self._found_in(data, place, clean_up_to):
            if marked.number <= first_sent_at or not marked.may_only_quote(data):
                self._keep_longer(marked)
                return True
        if len(self._clean_up_to) >= _MOST_PIECES:
            self._clean_up_to = {}
        self._clean_up_to[piece] = count
        return False

    def _note_sent(self, data: bytes, count: int) -> int:
        if len(self._first_sent_at) >= _MOST_PIECES:
            self._first_sent_at = {}
        return self._first_sent_at.setdefault(hash(data), count)

    def _found_in(self, data: bytes, place: Place, clean_up_to: int) -> Iterator[_MarkedText]:
        latest = list(self._latest)
        if latest[0].number <= clean_up_to + 1:
            candidates = [marked for marked in latest if marked.number > clean_up_to]
            may_be_short = any(marked.short_hashes for marked in candidates)
        else:
            candidates = self._with_an_anchor_in(data)
            may_be_short = bool(self._by_short_hash)
        for marked in candidates:
            for fingerprint in marked.fingerprints:
                if fingerprint.occurs_in(data):
                    yield marked
        if may_be_short:
            yield from self._short_ones_in(data, place)

    def _with_an_anchor_in(self, data: bytes) -> list[_MarkedText]:
        """It reads the data as machine words, once at each offset, which keeps the loop out of Python."""
        candidates: set[_MarkedText] = set()
        for offset in range(min(ANCHOR_BYTES, len(data))):
            end = len(data) - (len(data) - offset) % ANCHOR_BYTES
            words = memoryview(data)[offset:end].cast("Q")
            for anchor in self._by_anchor.keys() & words:
                candidates.update(self._by_anchor.get(anchor, ()))
        return list(candidates)

    def _short_ones_in(self, data: bytes, place: Place) -> Iterator[_MarkedText]:
        for string in short_strings_in(data):
            for marked in list(self._by_short_hash.get(hash(string), ())):
                # A user's "yes" says nothing of a tool that has "yes" among its choices.
                if not (place == "setup" and marked.is_speech):
                    yield marked

    def _keep_longer(self, marked: _MarkedText) -> None:
        """A text that requests still hold is the last to be forgotten."""
        with self._lock:
            if marked.key in self._by_key:
                self._by_key.move_to_end(marked.key)

    def _add(self, key: int, text: str, is_speech: bool, is_restricted: bool) -> _MarkedText:
        marked = _MarkedText(self._count + 1, key, [], [], is_speech, is_restricted)
        for spelling in spellings_of(text):
            if is_distinctive(spelling):
                marked.fingerprints.append(Fingerprint.of(spelling))
            else:
                marked.short_hashes.append(hash(spelling))
        for index, entry in self._index_entries(marked):
            index.setdefault(entry, set()).add(marked)
        self._latest.append(marked)
        # After the indexes, so that no search takes a piece for clean of a text that it could not yet find.
        self._count += 1
        self._by_key[key] = marked
        return marked

    def _retire_oldest(self) -> None:
        for _ in range(_RETIRED_AT_ONCE):
            if len(self._by_key) <= MOST_REMEMBERED:
                return
            oldest = next(iter(self._by_key.values()))
            if oldest.is_held():
                self._by_key.move_to_end(oldest.key)
                continue
            del self._by_key[oldest.key]
            for index, entry in self._index_entries(oldest):
                index[entry].discard(oldest)
                if not index[entry]:
                    del index[entry]

    def _index_entries(self, marked: _MarkedText) -> list[tuple[dict[int, set[_MarkedText]], int]]:
        anchors = {fingerprint.anchor for fingerprint in marked.fingerprints}
        entries = [(self._by_anchor, anchor) for anchor in anchors]
        return entries + [(self._by_short_hash, short_hash) for short_hash in marked.short_hashes]


MARKED_TEXTS = MarkedTexts()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=MARKED_TEXTS.renew_lock)
