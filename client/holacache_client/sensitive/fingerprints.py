"""What is kept of a marked text: enough to find it inside a request's JSON, and too little to read it."""

import json
import re
import sys
from typing import NamedTuple

import msgspec

# A machine word, so that a request can be read as an array of possible anchors.
ANCHOR_BYTES = 8
# A choice: a shorter text, such as "thank you", occurs inside other texts by chance. It counts only as a whole string.
_DISTINCTIVE_BYTES = 16
# From `ANCHOR_BYTES` on, these make a short text distinctive too: an account number, say, or an email address.
_has_distinctive_character = re.compile(rb"[0-9@\\]").search
# A choice: it bounds the time that a very repetitive text can take. Past it, the text counts as found.
_MOST_NEAR_MISSES = 64

# The values of these fields are the APIs' own words, which recur in blocks that were never marked.
STRUCTURAL_FIELDS = frozenset({"type", "role", "format", "status", "media_type", "mime_type", "mimeType"})
_NOT_STRUCTURAL = "".join(f'(?<!"{field}":")' for field in sorted(STRUCTURAL_FIELDS))
# The text of each short JSON string that is no key, also in JSON that is itself inside a string.
_plain_strings_in = re.compile(
    rf'''"{_NOT_STRUCTURAL}((?:[^"\\]|\\[^"\\]){{1,{_DISTINCTIVE_BYTES}}})(?=\\*"(?!:))'''.encode()
).findall
# The same for one that holds a quote or a backslash. With `ANCHOR_BYTES` or more, such a string is distinctive.
_escaped_strings_in = re.compile(rb""""(?<!\\")((?:[^"\\]|\\.){1,%d})(?="(?!:))""" % ANCHOR_BYTES).findall


class Fingerprint(NamedTuple):
    """One spelling of a distinctive text."""

    # The bytes in its middle, as a number. Starts and ends are often boilerplate that many texts share.
    anchor: int
    length: int
    hash_of_ends: int
    hash_of_whole: int

    @classmethod
    def of(cls, spelling: bytes) -> "Fingerprint":
        offset = _anchor_offset(len(spelling))
        anchor = int.from_bytes(spelling[offset : offset + ANCHOR_BYTES], sys.byteorder)
        return cls(anchor, len(spelling), _hash_of_ends(spelling, 0, len(spelling)), hash(spelling))

    def occurs_in(self, data: bytes) -> bool:
        anchor = self.anchor.to_bytes(ANCHOR_BYTES, sys.byteorder)
        offset = _anchor_offset(self.length)
        # Only where the whole text would fit.
        search_end = max(len(data) - self.length + offset + ANCHOR_BYTES, 0)
        near_misses = 0
        found = data.find(anchor, offset, search_end)
        while found >= 0:
            start = found - offset
            end = start + self.length
            if _hash_of_ends(data, start, end) == self.hash_of_ends:
                near_misses += 1
                if near_misses > _MOST_NEAR_MISSES or hash(data[start:end]) == self.hash_of_whole:
                    return True
            found = data.find(anchor, found + 1, search_end)
        return False


def spellings_of(text: str) -> set[bytes]:
    """How the text may read in a request's JSON: as it is, and after a framework has put it in JSON or printed it."""
    # A lone surrogate cannot be encoded. The planner escapes it in the same way.
    text = text.encode(errors="backslashreplace").decode()
    trimmed = text.strip()
    in_json = json.dumps(trimmed)[1:-1]
    in_unicode_json = json.dumps(trimmed, ensure_ascii=False)[1:-1]
    forms = {trimmed, in_json, in_unicode_json, json.dumps(in_json)[1:-1], repr(trimmed)[1:-1]}
    # JSON that was then printed. Its own double quotes make Python use single ones.
    forms |= {repr(f'"{form}')[2:-1] for form in (in_json, in_unicode_json)}
    if len(trimmed) < _DISTINCTIVE_BYTES:
        # It is compared with whole strings, so its white space matters.
        forms.add(text)
    return {msgspec.json.encode(form)[1:-1] for form in forms}


def short_strings_in(data: bytes) -> list[bytes]:
    """Those of the JSON's strings that may be too short to be distinctive."""
    escaped = [string for string in _escaped_strings_in(data) if b"\\" in string]
    return _plain_strings_in(data) + escaped


def is_distinctive(spelling: bytes) -> bool:
    """Whether the text is unlikely to occur inside another by chance."""
    if len(spelling) >= _DISTINCTIVE_BYTES:
        return True
    return len(spelling) >= ANCHOR_BYTES and _has_distinctive_character(spelling) is not None


def _anchor_offset(length: int) -> int:
    return (length - ANCHOR_BYTES) // 2


def _hash_of_ends(data: bytes, start: int, end: int) -> int:
    return hash(data[start : start + ANCHOR_BYTES] + data[end - ANCHOR_BYTES : end])
