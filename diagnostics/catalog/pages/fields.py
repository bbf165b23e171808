"""Reads the lists and durations that people type into the catalog's forms."""

import re

from holacache_client.rules.durations import parse_duration
from holacache_client.rules.errors import FieldError


def seconds_in(field: str, text: str) -> int:
    """The seconds of a duration such as 5m. `field` is the one that an error names."""
    seconds = parse_duration(text)
    if seconds is None:
        raise FieldError(field, "takes durations such as 5m, 1h or 300")
    return seconds


def items_in(text: str) -> list[str]:
    """The items of a list that has commas, semicolons or line breaks between them."""
    return [word.strip() for word in re.split(r"[,;\n]", text) if word.strip()]
