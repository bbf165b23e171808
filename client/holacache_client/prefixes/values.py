"""Where two JSON values first differ, and how to show that."""

import json
import unicodedata
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec

from holacache_client.planning.layout import json_as_given
from holacache_client.planning.prompt import USER_DATA_FIELDS

# Stands for a field or an item that one side lacks.
ABSENT: Any = object()
# A choice: the characters to show on each side of a change, so that a line fits in a terminal.
_CONTEXT = 45


class Mismatch(NamedTuple):
    path: tuple[str | int, ...]
    before: Any
    after: Any
    # If so, `before` and `after` are the keys of an object that is otherwise the same.
    is_key_order: bool = False

    def offset(self) -> int | None:
        """The index of the first character that differs, if both sides are strings."""
        if not (isinstance(self.before, str) and isinstance(self.after, str)):
            return None
        return first_unequal(self.before, self.after)

    def line_and_column(self) -> tuple[int, int] | None:
        offset = self.offset()
        if offset is None:
            return None
        same = self.after[:offset]
        return same.count("\n") + 1, offset - same.rfind("\n")

    def excerpt(self, side: Any) -> str:
        """`before` or `after` around the change, on one line. It is JSON, so that white space shows."""
        if side is ABSENT:
            return "(nothing)"
        if not isinstance(side, str):
            return _shortened(json.dumps(side, ensure_ascii=False), 0, 2 * _CONTEXT)
        offset = self.offset() or 0
        start = max(side.rfind("\n", 0, offset) + 1, offset - _CONTEXT)
        line_end = side.find("\n", offset) + 1 or len(side)
        return json.dumps(_shortened(side[:line_end], start, offset + _CONTEXT), ensure_ascii=self._looks_the_same())

    def _looks_the_same(self) -> bool:
        """As a letter and its accent do, in one character or in two. Only escapes show such a change."""
        return _as_it_looks(str(self.before)) == _as_it_looks(str(self.after))


def first_mismatch(before: Any, after: Any, *, all_keys_ordered: bool = False) -> Mismatch | None:
    """The order of keys counts within the user's own data, which the provider passes on to the model as it came."""
    return _mismatch(_as_json(before), _as_json(after), (), all_keys_ordered)


def first_unequal(before: Any, after: Any) -> int:
    """The first index at which two sequences differ. It is the shorter one's length if that starts the other."""
    for index, (old, new) in enumerate(zip(before, after, strict=False)):
        if old != new:
            return index
    return min(len(before), len(after))


def _as_json(value: Any) -> Any:
    if value is ABSENT:
        return value
    return msgspec.json.decode(json_as_given(value))


def _mismatch(before: Any, after: Any, path: tuple[str | int, ...], is_ordered: bool) -> Mismatch | None:
    # By type too, since True equals 1.
    if type(before) is not type(after):
        return Mismatch(path, before, after)
    if isinstance(before, dict):
        return _mismatch_of_objects(before, after, path, is_ordered)
    if isinstance(before, list):
        for index, (old, new) in enumerate(zip_longest(before, after, fillvalue=ABSENT)):
            if found := _mismatch(old, new, (*path, index), is_ordered):
                return found
    elif before != after:
        return Mismatch(path, before, after)
    return None


def _mismatch_of_objects(
    before: dict[str, Any], after: dict[str, Any], path: tuple[str | int, ...], is_ordered: bool
) -> Mismatch | None:
    for name in before | after:
        old, new = before.get(name, ABSENT), after.get(name, ABSENT)
        if found := _mismatch(old, new, (*path, name), is_ordered or name in USER_DATA_FIELDS):
            return found
    if is_ordered and list(before) != list(after):
        return Mismatch(path, list(before), list(after), is_key_order=True)
    return None


def _as_it_looks(text: str) -> str:
    """Without format characters, such as a byte order mark or a zero-width space."""
    composed = unicodedata.normalize("NFKC", text)
    return "".join(character for character in composed if unicodedata.category(character) != "Cf")


def _shortened(text: str, start: int, stop: int) -> str:
    shown = text[start:stop]
    if start and text[start - 1] != "\n":
        shown = f"…{shown}"
    if stop < len(text):
        shown = f"{shown}…"
    return shown
