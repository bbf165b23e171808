"""How often a key may call. Each web process counts for itself, so that a limit costs no query."""

import math
import threading
import time

from django.conf import settings

from holacache_client.rules.errors import FieldError
from tenants.errors import TooMany

# The limit is a number of requests in this time, and a key may make all of them in one burst.
_WINDOW_SECONDS = 60
# Allows for rounding in sums of floats, which could otherwise refuse the last request of a burst.
_TOLERANCE_SECONDS = 1e-6
# A choice: with more keys than this in memory, the idle ones are forgotten.
_MOST_KEYS = 10_000

_lock = threading.Lock()
# When each key will have its whole minute's allowance again.
_refilled_at: dict[object, float] = {}


def enforce_rate_limit(key_id: object) -> None:
    """Count one request against the key's allowance, or refuse it if that is used up."""
    now = time.monotonic()
    limit = settings.REQUESTS_PER_MINUTE
    seconds_per_request = _WINDOW_SECONDS / limit
    with _lock:
        refilled_at = max(_refilled_at.get(key_id, now), now) + seconds_per_request
        wait = refilled_at - now - _WINDOW_SECONDS
        if wait > _TOLERANCE_SECONDS:
            field_error = FieldError("Authorization", f"holds a key that is past {limit:,} requests a minute")
            raise TooMany(field_error, retry_after=math.ceil(wait))
        if len(_refilled_at) > _MOST_KEYS:
            _forget_idle_keys(now)
        _refilled_at[key_id] = refilled_at


def _forget_idle_keys(now: float) -> None:
    idle_key_ids = [key_id for key_id, refilled_at in _refilled_at.items() if refilled_at < now]
    for key_id in idle_key_ids:
        del _refilled_at[key_id]
