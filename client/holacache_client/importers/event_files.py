"""Our own events, as JSON Lines, a JSON array or a table."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from holacache_client.importers.event_columns import Columns, names_fields
from holacache_client.importers.json_lines import JsonLines
from holacache_client.importers.sources import Format, Parsed, Problem, Remark, Report, Source
from holacache_client.rules.errors import FieldError

_TABLES = (".csv", ".tsv")
_SEPARATORS = ",;\t|"
# A choice: the header is looked for among this many lines, below any titles.
_LINES_BEFORE_HEADER = 50
# An array, the body of `POST /events`, or an object that is spread over several lines.
_DOCUMENT_START = re.compile(r'\s*(\[|\{\s*"events"\s*:|\{[ \t]*[\r\n])')
_SAMPLED_BYTES = 256
_NOT_UTF8 = Problem('not UTF-8; save the file as "CSV UTF-8"', ends_file=True)


class EventFiles(Format):
    suffixes = (".jsonl", ".ndjson", ".json", *_TABLES)

    def open(self, path: Path) -> Source:
        if path.suffix.lower() in _TABLES:
            return _Table(path)
        if path.is_file() and _is_one_document(path):
            return _Document(path)
        return JsonLines(path, _ObjectReader().read_object)


def _is_one_document(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_SAMPLED_BYTES).decode("utf-8-sig", "replace")
    return bool(_DOCUMENT_START.match(start))


class _ObjectReader:
    """Takes the keys of a JSON object for columns, since pandas saves a table that way."""

    def __init__(self) -> None:
        self._columns_for = lru_cache(Columns)
        self._left_out: set[str] = set()

    def read_object(self, entry: dict[str, Any]) -> Iterator[Parsed]:
        try:
            columns = self._columns_for(tuple(entry))
            yield from _remarks(name for name in columns.left_out if name not in self._left_out)
            self._left_out.update(columns.left_out)
            yield Report(columns.fields_in(entry.values()))
        except FieldError as field_error:
            yield Problem(f"{field_error.field} {field_error.detail}")
        except RecursionError:
            yield Problem("nested too deeply")


class _Document:
    """A JSON file that holds a list of events. It is read whole each time."""

    unit = "item"
    offset = 0

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self, is_growing: bool) -> Iterator[tuple[int, Parsed]]:
        try:
            items = json.loads(self._path.read_bytes())
        except json.JSONDecodeError as error:
            raise OSError(0, f"it is not JSON from line {error.lineno} on") from None
        except (ValueError, RecursionError):
            raise OSError(0, "it is not JSON in UTF-8") from None
        if isinstance(items, dict):
            items = items.get("events", items)
        if not isinstance(items, list):
            items = [items]
        reader = _ObjectReader()
        for number, item in enumerate(items, start=1):
            if not isinstance(item, dict):
                yield number, Problem("not an event")
                continue
            for parsed in reader.read_object(item):
                yield number, parsed


class _Table:
    """A CSV or TSV file with a header that names the fields. It is read whole each time."""

    unit = "line"
    offset = 0

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self, is_growing: bool) -> Iterator[tuple[int, Parsed]]:
        content = self._path.read_bytes()
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            yield content.count(b"\n", 0, error.start) + 1, _NOT_UTF8
            return
        if is_growing:
            end_of_whole_lines = text.rfind("\n") + 1
            text = text[:end_of_whole_lines]
        lines = io.StringIO(text, newline="").readlines()
        if header := _find_header(lines):
            yield from _parsed_rows(lines, *header)
        elif text.strip():
            yield 1, Problem("no row names the fields, such as id, time, provider and model", ends_file=True)


def _find_header(lines: list[str]) -> tuple[int, str] | None:
    """How many lines are above the header, and the separator that it uses."""
    for index, line in enumerate(lines[:_LINES_BEFORE_HEADER]):
        separator = max(_SEPARATORS, key=line.count)
        if names_fields(cell.strip().strip('"') for cell in line.split(separator)):
            return index, separator
    return None


def _parsed_rows(lines: list[str], lines_above: int, separator: str) -> Iterator[tuple[int, Parsed]]:
    reader = csv.reader(lines[lines_above:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for parsed in _rows_under_header(_filled_rows(reader), separator):
            yield lines_above + reader.line_num, parsed
    except csv.Error as error:
        yield lines_above + reader.line_num, Problem(f"not CSV ({error}), so the rest was not read", ends_file=True)


def _rows_under_header(rows: Iterator[list[str]], separator: str) -> Iterator[Parsed]:
    headings = next(rows)
    try:
        columns = Columns(headings)
    except FieldError as field_error:
        yield Problem(f"the column {field_error.field} {field_error.detail}", ends_file=True)
        return
    yield from _remarks(columns.left_out)
    for cells in rows:
        # Files that were joined repeat their header.
        if cells == headings:
            continue
        try:
            yield Report(columns.fields_in(cells, separator))
        except FieldError as field_error:
            yield Problem(f"{field_error.field} {field_error.detail}")


def _filled_rows(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """The rows that are not blank, with each cell trimmed."""
    for row in rows:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield cells


def _remarks(left_out: Iterable[str]) -> list[Remark]:
    return [Remark(f"the column {name} is no field of an event, and was left out") for name in left_out]
