"""How long to pause between requests to the server."""

import random

# A choice: the doubling stops here, however long an outage lasts.
_MOST_DOUBLINGS = 10
# A choice: jitter takes up to a quarter off a pause, so that clients that started together drift apart.
_LEAST_JITTER_FACTOR = 0.75


def doubled(seconds: float, times: int) -> float:
    factor: int = 2 ** min(times, _MOST_DOUBLINGS)
    return seconds * factor


def backoff_seconds(failures: int) -> float:
    """One second after the first failure, and twice as long after each further one in a row."""
    return doubled(1, failures - 1)


def with_jitter(seconds: float) -> float:
    """A pause that is a little shorter, and never longer."""
    return seconds * random.uniform(_LEAST_JITTER_FACTOR, 1)
