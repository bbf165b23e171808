"""How often a key may call. Each web process counts for itself, so that a limit costs no query."""

import math
import threading
import time

from django.conf import settings

from holacache_client.rules.errors import FieldError
from tenants.errors import TooMany

_MOST_KEYS = 10_000
_lock = threading.Lock()
# When each key will have its whole minute's allowance again.
_refilled_at: dict[object, float] = {}


def spend(key_id: object) -> None:
    now, limit = time.monotonic(), settings.REQUESTS_PER_MINUTE
    with _lock:
        refilled_at = max(_refilled_at.get(key_id, now), now) + 60 / limit
        if (wait := refilled_at - now - 60) > 1e-6:
            raise TooMany(
                FieldError("Authorization", f"holds a key that is past {limit:,} requests a minute"), math.ceil(wait)
            )
        if len(_refilled_at) > _MOST_KEYS:
            for idle in [key for key, refilled in _refilled_at.items() if refilled < now]:
                del _refilled_at[idle]
        _refilled_at[key_id] = refilled_at
