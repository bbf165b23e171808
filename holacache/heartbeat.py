"""A worker and the schedule have no port, so their health check looks at the age of a file."""

from contextlib import suppress
from pathlib import Path

from django.conf import settings


def beat(**unused: object) -> None:
    """Touch the heartbeat file, if one is set. Celery's signals call this."""
    if settings.HEARTBEAT_FILE:
        with suppress(OSError):
            Path(settings.HEARTBEAT_FILE).touch()
