"""Durations as providers and people write them: 300, "300s", "5m", "1 h"."""

import re

# The TTLs that providers offer, in seconds.
FIVE_MINUTES = 300
HALF_HOUR = 1800
HOUR = 3600
TWELVE_HOURS = 43200

_SECONDS = {"": 1, "s": 1, "m": 60, "h": HOUR}
_DURATION = re.compile(r"(?P<number>[1-9][0-9]{0,5}) *(?P<unit>[smh]?)")


def parse_duration(value: object) -> int | None:
    """The duration in seconds, or None if the value is not a duration."""
    parts = _DURATION.fullmatch(str(value).strip().lower())
    if parts is None:
        return None
    return int(parts["number"]) * _SECONDS[parts["unit"]]


def spell_duration(seconds: int) -> str:
    """The duration in the largest unit that gives a whole number."""
    for unit in ("h", "m"):
        if seconds % _SECONDS[unit] == 0:
            return f"{seconds // _SECONDS[unit]}{unit}"
    return f"{seconds}s"
