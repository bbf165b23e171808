"""The days that the autopilot chooses by, and the later ones that it checks on."""

from datetime import timedelta
from typing import NamedTuple

from django.utils import timezone

from diagnostics.storage.calls import to_micros


class Split(NamedTuple):
    """`choosing_days` end where `held_out_days` begin, and those end now."""

    choosing_days: int
    held_out_days: int


# Choices. The first is short, to follow a change soon, and still has every weekday. The second is for a seat that has
# too few calls for the first.
SPLITS = (Split(choosing_days=7, held_out_days=3), Split(choosing_days=23, held_out_days=7))


def days_ago(days: int) -> int:
    """In microseconds, as a `Selection` takes it."""
    return to_micros(timezone.now() - timedelta(days=days))
