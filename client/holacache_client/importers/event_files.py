"""Our own events, as JSON Lines or as a table."""

import csv
import io
import json
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path
from typing import Any

from holacache_client.importers.imported_calls import ParsedLine, Source
from holacache_client.importers.json_lines import JsonLines
from holacache_client.rules.errors import FieldError, unknown_field
from holacache_client.rules.events import SentEvent
from holacache_client.rules.usage import Usage

_TABLES = (".csv", ".tsv")
SUFFIXES = (".jsonl", ".ndjson", *_TABLES)
_SEPARATORS = ",;\t|"
_NUMBER_FIELDS = ("ttl_seconds", "prefix_tokens", "latency_ms", "policy_revision")
_JSON_COLUMNS = ("usage", "segments", "usage.cache_write_by_ttl")
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

# The ways in which spreadsheets write a number: 1,234,567 and 12.0 and 1.2E+03 and 12,5.
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?P<mark>[,. '\u00a0\u202f])[0-9]{3}(?P<more_groups>(?P=mark)[0-9]{3})*")
_WHOLE = re.compile(r"(?P<digits>[0-9]{1,20})([.,]0+)?")
_SCIENTIFIC = re.compile(r"[0-9](\.[0-9]{1,20})?[eE]\+?0?[0-9]")
_FRACTIONAL = re.compile(r"[0-9]{1,20}[.,][0-9]+")
# The end of a time whose offset has no minutes, as in 12:00:00.5+02.
_OFFSET_IN_HOURS = re.compile(r"(?<=:[0-9]{2})(\.[0-9]+)?([+-][0-9]{2})$")


def open_file(path: Path) -> Source:
    if path.suffix.lower() in _TABLES:
        return _Table(path)
    # Each line is already an event's fields.
    return JsonLines(path, dict)


class _Table:
    """A CSV or TSV file whose first row names the fields. It is read whole each time."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self, is_growing: bool) -> Iterator[ParsedLine]:
        content = self._path.read_bytes()
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line_number = content.count(b"\n", 0, error.start) + 1
            yield line_number, 'not UTF-8; save the file as "CSV UTF-8"'
            return
        if is_growing:
            end_of_whole_lines = text.rfind("\n") + 1
            text = text[:end_of_whole_lines]
        # Excel reads, and some tools write, a first line that names the separator.
        text = re.sub(r"\Asep=.", "", text)
        yield from _parsed_rows(text)


def _parsed_rows(text: str) -> Iterator[ParsedLine]:
    separator = _separator_of(text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    rows = _filled_rows(reader)
    try:
        columns = _columns(next(rows, []))
        for cells in rows:
            try:
                yield reader.line_num, _fields(columns, cells, separator)
            except FieldError as field_error:
                yield reader.line_num, f"{field_error.field} {field_error.detail}"
    except FieldError as field_error:
        yield reader.line_num, f"the column {field_error.field} {field_error.detail}"
    except csv.Error as error:
        yield reader.line_num, f"not CSV ({error}), so the rest was not read"


def _separator_of(text: str) -> str:
    """The separator that is commonest in the first row."""
    lines = text.lstrip().splitlines() or [""]
    return max(_SEPARATORS, key=lines[0].count)


def _filled_rows(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """The rows that are not blank, with each cell trimmed."""
    for row in rows:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield cells


def _columns(headings: list[str]) -> list[str]:
    """The field that each heading names, or "" for an empty heading."""
    columns = []
    for heading in headings:
        column = _column_name(heading)
        field, _, _ = column.partition(".")
        is_known = column in SentEvent.__struct_fields__ or column.startswith("usage.")
        if column and not is_known:
            shown = unknown_field("", column).field
            raise FieldError(shown, "is no field of an event; the first row must name the fields")
        if column and column in columns:
            raise FieldError(field, "is given twice")
        columns.append(column)
    return columns


def _column_name(heading: str) -> str:
    """The heading as a field's path: "Cache Read" becomes usage.cache_read."""
    field, dot, inner = re.sub(r"[ -]+", "_", heading).partition(".")
    field = field.lower()
    # A provider's own names, such as inputTokens, keep their case.
    if inner.isupper() or inner.istitle():
        inner = inner.lower()
    name = field + dot + inner
    if field in Usage.__struct_fields__:
        return f"usage.{name}"
    return name


def _fields(columns: list[str], cells: list[str], separator: str) -> dict[str, Any]:
    """One row as an event's fields. A column with dots in its name fills a nested object."""
    fields: dict[str, Any] = {}
    for column, cell in zip_longest(columns, cells):
        if not cell:
            continue
        if not column:
            raise FieldError("a cell", "is in a column with no name")
        *parents, name = column.split(".")
        holder = _nested_object(fields, parents)
        if holder is None or name in holder:
            raise FieldError("usage", "is given both whole and in parts")
        holder[name] = _value(column, cell, separator)
    return fields


def _nested_object(fields: dict[str, Any], path: list[str]) -> dict[str, Any] | None:
    """The object at this path, made if it is missing. None if another kind of value is in the way."""
    holder = fields
    for name in path:
        inner = holder.setdefault(name, {})
        if not isinstance(inner, dict):
            return None
        holder = inner
    return holder


def _value(column: str, cell: str, separator: str) -> Any:
    """The cell in the type that its field takes. One that does not fit stays text, for the event's checks to refuse."""
    field, _, _ = column.partition(".")
    if column in _JSON_COLUMNS:
        try:
            return json.loads(cell)
        except (ValueError, RecursionError):
            raise FieldError(field, "must hold JSON") from None
    if column == "time":
        return _with_standard_offset(cell)
    if column == "requested":
        return _FLAGS.get(cell.lower(), cell)
    if field == "usage" or field in _NUMBER_FIELDS:
        return _number(_without_thousands_marks(field, cell, separator))
    return cell


def _with_standard_offset(time: str) -> str:
    """BigQuery ends a time with "UTC", and PostgreSQL with an offset such as +02."""
    time = re.sub(" ?UTC$", "Z", time)
    return _OFFSET_IN_HOURS.sub(r"\1\2:00", time)


def _without_thousands_marks(field: str, cell: str, separator: str) -> str:
    grouped = _GROUPED.fullmatch(cell)
    if grouped is None:
        return cell
    mark = grouped["mark"]
    # 9.000 is nine thousand to some, and nine to others. A mark that comes twice is not a decimal mark, and nor is a
    # comma in a file that has commas between its cells.
    may_be_decimal_mark = mark == "." or (mark == "," and separator != ",")
    if may_be_decimal_mark and not grouped["more_groups"]:
        raise FieldError(field, "has a mark that may be for thousands or for decimals; write digits alone")
    return cell.replace(mark, "")


def _number(cell: str) -> int | float | str:
    """The number in the cell, or else its text."""
    if whole := _WHOLE.fullmatch(cell):
        return int(whole["digits"])
    if _SCIENTIFIC.fullmatch(cell):
        number = Decimal(cell)
        if number % 1 == 0:
            return int(number)
    if _FRACTIONAL.fullmatch(cell):
        return float(cell.replace(",", "."))
    return cell
