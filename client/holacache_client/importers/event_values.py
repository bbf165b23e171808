"""Turns a value as a spreadsheet or pandas saved it into the type that its field takes."""

import json
import math
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from holacache_client.rules.errors import FieldError

_NUMBER_FIELDS = (
    "usage",
    "ttl_seconds",
    "prefix_tokens",
    "latency_ms",
    "policy_revision",
    "first_read_tokens",
    "held_tokens",
    "reported_cost_micros",
)
_FLAG_FIELDS = ("requested", "billed", "original", "can_keep_alive")
_CHOICE_FIELDS = ("status", "source", "usage_format", "bypass_reason", "invalidation_reason", "service_tier")
_JSON_COLUMNS = ("usage", "segments", "usage.cache_write_by_ttl")
_FLAGS = {"true": True, "yes": True, "1": True, "1.0": True, "false": False, "no": False, "0": False, "0.0": False}
# How exports write a number or a flag that is missing.
_MISSING = ("", "nan", "null", "none", "n/a", "na", "<na>", "#n/a")
# pandas writes a time in JSON as milliseconds since 1970. Only those from 2001 to 2286 have 13 digits.
_MILLISECONDS = range(10**12, 10**13)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# The ways in which spreadsheets write a number: 1,234,567 and 12.0 and 1.2E+03 and 12,5.
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?P<mark>[,. '\u00a0\u202f])[0-9]{3}(?P<more_groups>(?P=mark)[0-9]{3})*")
_WHOLE = re.compile(r"(?P<digits>[0-9]{1,20})([.,]0+)?")
_SCIENTIFIC = re.compile(r"[0-9](\.[0-9]{1,20})?[eE]\+?0?[0-9]")
_FRACTIONAL = re.compile(r"[0-9]{1,20}[.,][0-9]+")
# The end of a time whose offset has no minutes, as in 12:00:00.5+02.
_OFFSET_IN_HOURS = re.compile(r"(?<=:[0-9]{2})(\.[0-9]+)?([+-][0-9]{2})$")


def typed(column: str, value: Any, separator: str | None) -> Any:
    """None if it is missing. A value that does not fit is left as it is, for the event's checks to refuse.

    `separator` is that of the table that the value is a cell of, if it is one.
    """
    field, _, _ = column.partition(".")
    if isinstance(value, float):
        if math.isnan(value):
            return None
        if value.is_integer():
            value = int(value)
    if isinstance(value, str):
        return _from_text(column, value.strip(), separator)
    if field == "usage" and isinstance(value, dict):
        return {name: typed(f"{column}.{name}", inner, separator) for name, inner in value.items()}
    if type(value) is not int or field in _NUMBER_FIELDS:
        return value
    if field == "time" and value in _MILLISECONDS:
        return (_EPOCH + timedelta(milliseconds=value)).isoformat()
    # Such as an id that is all digits, or a flag of 0 or 1.
    return _from_text(column, str(value), separator)


def _from_text(column: str, text: str, separator: str | None) -> Any:
    field, _, _ = column.partition(".")
    if not text or (field in _NUMBER_FIELDS + _FLAG_FIELDS and text.lower() in _MISSING):
        return None
    if column in _JSON_COLUMNS:
        return _from_json(column, text)
    if field == "time":
        return _with_standard_offset(text)
    if field in _FLAG_FIELDS:
        return _FLAGS.get(text.lower(), text)
    if field == "purpose":
        return _purpose(text)
    if field in _CHOICE_FIELDS:
        return text.lower()
    if field in _NUMBER_FIELDS:
        return _number(_without_thousands_marks(field, text, separator))
    return text


def _purpose(text: str) -> str | None:
    """A table may use this heading for purposes of its own, and those rows are ordinary calls."""
    letters = re.sub("[ _-]", "", text.lower())
    if letters == "keepalive":
        return "keep_alive"
    is_near_miss = "keep" in letters and "live" in letters
    return text if is_near_miss else None


def _from_json(column: str, text: str) -> Any:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        raise FieldError(column.partition(".")[0], "must hold JSON") from None
    if isinstance(value, dict):
        return typed(column, value, separator=None)
    return value


def _with_standard_offset(time: str) -> str:
    """BigQuery ends a time with "UTC", and PostgreSQL with an offset such as +02."""
    time = re.sub(" ?UTC$", "Z", time)
    return _OFFSET_IN_HOURS.sub(r"\1\2:00", time)


def _without_thousands_marks(field: str, cell: str, separator: str | None) -> str:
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
