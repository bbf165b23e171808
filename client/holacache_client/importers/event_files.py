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

from holacache_client.importers.imported_calls import Entry, Source
from holacache_client.importers.json_lines import JsonLines
from holacache_client.rules.errors import FieldError, unknown_field
from holacache_client.rules.events import SentEvent
from holacache_client.rules.usage import Usage

_TABLES = (".csv", ".tsv")
SUFFIXES = (".jsonl", ".ndjson", *_TABLES)
_NUMBERS = ("ttl_seconds", "prefix_tokens", "latency_ms", "policy_revision")
_HOLD_JSON = ("usage", "segments", "usage.cache_write_by_ttl")
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# 9.000 is nine thousand to some, and nine to others. With two marks, or a comma between cells, it is plain.
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,. '\u00a0\u202f])[0-9]{3}(\1[0-9]{3})*")


def open_file(path: Path) -> Source:
    return _Table(path) if path.suffix.lower() in _TABLES else JsonLines(path, dict)


class _Table:
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self, is_growing: bool) -> Iterator[Entry]:
        content = self._path.read_bytes()
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            yield content.count(b"\n", 0, error.start) + 1, 'not UTF-8; save the file as "CSV UTF-8"'
            return
        # Excel reads, and some tools write, a first line that names the separator.
        text = re.sub(r"\Asep=.", "", text[: text.rfind("\n") + 1] if is_growing else text)
        heading = next(iter(text.lstrip().splitlines()), "")
        separator = max(",;\t|", key=heading.count)
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
        filled = (cells for row in rows if any(cells := [cell.strip() for cell in row]))
        try:
            columns = _columns(next(filled, []))
            for cells in filled:
                try:
                    yield rows.line_num, _fields(columns, cells, separator)
                except FieldError as field_error:
                    yield rows.line_num, f"{field_error.field} {field_error.detail}"
        except FieldError as field_error:
            yield rows.line_num, f"the column {field_error.field} {field_error.detail}"
        except csv.Error as error:
            yield rows.line_num, f"not CSV ({error}), so the rest was not read"


def _columns(headings: list[str]) -> list[str]:
    columns = []
    for heading in headings:
        # The provider's own names keep their case.
        first, dot, rest = re.sub(r"[ -]+", "_", heading).partition(".")
        name = first.lower() + dot + (rest.lower() if rest.isupper() or rest.istitle() else rest)
        name = f"usage.{name}" if first.lower() in Usage.__struct_fields__ else name
        if name and name not in SentEvent.__struct_fields__ and not name.startswith("usage."):
            raise FieldError(
                unknown_field("", name).field, "is no field of an event; the first row must name the fields"
            )
        if name and name in columns:
            raise FieldError(name.partition(".")[0], "is given twice")
        columns.append(name)
    return columns


def _fields(columns: list[str], cells: list[str], separator: str) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for column, cell in zip_longest(columns, cells):
        if not cell:
            continue
        if not column:
            raise FieldError("a cell", "is in a column with no name")
        *parents, name = column.split(".")
        holder = fields
        for parent in parents:
            if not isinstance(holder := holder.setdefault(parent, {}), dict):
                break
        if not isinstance(holder, dict) or name in holder:
            raise FieldError("usage", "is given both whole and in parts")
        holder[name] = _value(column, cell, separator)
    return fields


def _value(column: str, cell: str, separator: str) -> Any:
    field = column.partition(".")[0]
    if column in _HOLD_JSON:
        try:
            return json.loads(cell)
        except (ValueError, RecursionError):
            raise FieldError(field, "must hold JSON") from None
    if column == "time":
        # As BigQuery and PostgreSQL write their offsets.
        return re.sub(r"(?<=:[0-9]{2})(\.[0-9]+)?([+-][0-9]{2})$", r"\1\2:00", re.sub(" ?UTC$", "Z", cell))
    if column == "requested":
        return _FLAGS.get(cell.lower(), cell)
    if field != "usage" and field not in _NUMBERS:
        return cell
    if grouped := _GROUPED.fullmatch(cell):
        if not grouped[2] and (grouped[1] == "." or (grouped[1] == "," and separator != ",")):
            raise FieldError(field, "has a mark that may be for thousands or for decimals; write digits alone")
        cell = cell.replace(grouped[1], "")
    if whole := re.fullmatch(r"([0-9]{1,20})([.,]0+)?", cell):
        return int(whole[1])
    if re.fullmatch(r"[0-9](\.[0-9]{1,20})?[eE]\+?0?[0-9]", cell) and (number := Decimal(cell)) % 1 == 0:
        return int(number)
    return float(cell.replace(",", ".")) if re.fullmatch(r"[0-9]{1,20}[.,][0-9]+", cell) else cell
