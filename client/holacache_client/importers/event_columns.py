"""Which field of an event each column of a table, or each key of a JSON object, fills."""

import difflib
import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

from holacache_client.importers.event_values import typed
from holacache_client.rules.errors import FieldError, unknown_field
from holacache_client.rules.events import SentEvent
from holacache_client.rules.usage import Usage

_FIELDS = (*SentEvent.__struct_fields__, *Usage.__struct_fields__)
# A choice: a word of four reaches it with one letter missing, and `stage` is not taken for `usage`.
_LIKENESS_OF_A_MISSPELLING = 0.85
# As in `session_id` and `output_tokens`.
_NEEDLESS_ENDING = re.compile(r"_(id|name|tokens)$")


class Columns:
    """Raises a `FieldError` for headings that would lose data if they were taken as they stand."""

    def __init__(self, headings: Sequence[str]) -> None:
        names = [_column_name(heading) for heading in headings]
        self._fields = [name for name in names if _is_field(name)]
        for name in self._fields:
            if self._fields.count(name) > 1:
                raise FieldError(name.partition(".")[0], "is given twice")
        others = [name for name in names if name and not _is_field(name)]
        for name in others:
            self._refuse_if_meant_for_a_field(name)
        # By names that are safe to print.
        self.left_out = [unknown_field("", name).field for name in others]
        if names and not names[0]:
            # pandas writes its row numbers there.
            names[0] = "index"
            self.left_out.insert(0, "with no name")
        self._names = names

    def fields_in(self, values: Iterable[Any], separator: str | None = None) -> dict[str, Any]:
        """One row as an event's fields. A column with dots in its name fills a nested object."""
        fields: dict[str, Any] = {}
        for column, given in zip_longest(self._names, values):
            if given and not column:
                raise FieldError("a cell", "is in a column with no name")
            if column not in self._fields:
                continue
            value = typed(column, given, separator)
            if value is None:
                continue
            *parents, name = column.split(".")
            holder = _nested_object(fields, parents)
            if holder is None or name in holder:
                raise FieldError("usage", "is given both whole and in parts")
            holder[name] = value
        return fields

    def _refuse_if_meant_for_a_field(self, name: str) -> None:
        given = {field.removeprefix("usage.") for field in self._fields}
        absent = [field for field in _FIELDS if field not in given]
        shown = unknown_field("", name).field
        for field in absent:
            if _NEEDLESS_ENDING.sub("", name) == field or _is_misspelling(name, field):
                raise FieldError(shown, f"looks like the field {field}; rename it to that, or remove it")
        has_usage = any(field.partition(".")[0] == "usage" for field in self._fields)
        if "token" in name and not has_usage:
            raise FieldError(shown, "is no field; the counts are uncached, cache_read, cache_write and output")


def _is_misspelling(name: str, field: str) -> bool:
    has_swapped_letters = sorted(name) == sorted(field)
    is_close = difflib.SequenceMatcher(a=name, b=field).ratio() >= _LIKENESS_OF_A_MISSPELLING
    # `resource` is a word of its own, and not a slip for `source`.
    return has_swapped_letters or (is_close and not name.endswith(field))


def names_fields(cells: Iterable[str]) -> bool:
    """Whether a row is the table's header. A title above it, such as "Model, Sonnet", may name one field by chance."""
    return sum(_is_field(_column_name(cell)) for cell in cells) > 2


def _is_field(name: str) -> bool:
    return name in SentEvent.__struct_fields__ or name.startswith("usage.")


def _column_name(heading: str) -> str:
    """The heading as a field's path: "Cache Read" becomes usage.cache_read."""
    field, dot, inner = re.sub(r"[ -]+", "_", heading.strip()).partition(".")
    field = field.lower()
    # A provider's own names, such as inputTokens, keep their case.
    if inner.isupper() or inner.istitle():
        inner = inner.lower()
    name = field + dot + inner
    if field in Usage.__struct_fields__:
        return f"usage.{name}"
    return name


def _nested_object(fields: dict[str, Any], path: list[str]) -> dict[str, Any] | None:
    """The object at this path, made if it is missing. None if another kind of value is in the way."""
    holder = fields
    for name in path:
        inner = holder.setdefault(name, {})
        if not isinstance(inner, dict):
            return None
        holder = inner
    return holder
