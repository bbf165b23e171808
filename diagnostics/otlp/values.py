"""Turns the values of attributes, which may be of any type, into an event's labels and counts.

The caches are for values that many records share. Their sizes are a choice.
"""

from functools import lru_cache
from typing import Any

from diagnostics.otlp.conventions import NO_PROVIDERS
from diagnostics.otlp.records import NANOSECONDS_PER_MILLISECOND, Attributes
from holacache_client.rules.errors import FieldError
from holacache_client.rules.labels import ID_LENGTH, MODEL_LENGTH, NAME_LENGTH, as_label, name_as_label
from holacache_client.rules.providers import provider_id, provider_of_model
from holacache_client.rules.usage import COUNT_LIMIT

# Out of range for every count and duration.
_NOT_A_NUMBER = -1.0
_MICROS_PER_DOLLAR = 1_000_000

_as_label_uncached = as_label.__wrapped__


@lru_cache(maxsize=256)
def as_provider(host: Any, vendor: Any, model: str) -> str:
    """The provider's id. `host` names who served the call, and `vendor` is OpenInference's `llm.system`."""
    provider = provider_id(str(host or vendor or ""))
    if provider in NO_PROVIDERS:
        return provider_of_model(model) or "unknown"
    vendor_id = provider_id(str(vendor or ""))
    if provider == "google" and vendor_id in ("vertex", "anthropic"):
        # OpenInference calls both of Google's APIs google.
        return "vertex"
    return as_label(provider) or "unknown"


def as_model(value: Any) -> str:
    if value is None:
        raise FieldError("model", "is missing")
    return as_label(str(value), MODEL_LENGTH) or ""


def as_id(value: Any) -> str | None:
    if not value:
        return None
    # Nearly every id is new, so the cache would only slow this down.
    return _as_label_uncached(str(value), ID_LENGTH)


# Unlike other ids, a session's comes again and again.
as_session_id = lru_cache(maxsize=4096)(as_id)


@lru_cache(maxsize=1024)
def as_name(value: Any, limit: int = NAME_LENGTH) -> str | None:
    """A label such as an agent's. A name that is no valid label is made into one."""
    if not value:
        return None
    text = str(value).strip()
    is_valid_label = as_label(text, limit) == text
    if is_valid_label:
        return text
    return name_as_label(text)


def token_count(attributes: Attributes, name: str) -> int | None:
    """None if the attribute is absent."""
    value = attributes.get(name)
    if value is None:
        return None
    # `isinstance` would take a bool for a count.
    if type(value) is int and 0 <= value < COUNT_LIMIT:
        return value
    number = _as_number(value)
    if 0 <= number < COUNT_LIMIT and number.is_integer():
        return int(number)
    raise FieldError("usage", "has a count that is not a whole number from 0 to 2^31")


def as_nanoseconds(milliseconds: Any) -> int:
    """A duration. It is 0 if the value is absent or makes no sense."""
    number = _as_number(milliseconds)
    if 0 <= number < COUNT_LIMIT:
        return int(number * NANOSECONDS_PER_MILLISECOND)
    return 0


def as_micros(dollars: Any) -> int | None:
    """An amount in millionths of a dollar. None if the value is absent or makes no sense."""
    micros = _as_number(dollars) * _MICROS_PER_DOLLAR
    if 0 <= micros < COUNT_LIMIT - 1:
        return round(micros)
    return None


def as_revision(value: Any) -> int | None:
    """None if the value is absent or makes no sense."""
    number = _as_number(value)
    if 0 <= number < COUNT_LIMIT and number.is_integer():
        return int(number)
    return None


def _as_number(value: Any) -> float:
    # JSON has 64-bit numbers as text, and so do some of Claude Code's attributes.
    try:
        return float(str(value))
    except ValueError:
        return _NOT_A_NUMBER
