"""The days that the autopilot chooses by, and the later ones that it checks on."""

from collections import defaultdict
from datetime import timedelta
from typing import Any, NamedTuple

from django.db.models import Count, QuerySet
from django.utils import timezone

from diagnostics.advice.review import FEWEST_CALLS
from diagnostics.replay.comparison import Steps
from diagnostics.replay.prediction import LOOK_BACK
from diagnostics.replay.seats import SeatReplay
from diagnostics.storage.calls import END_OF_TIME, to_micros
from diagnostics.storage.selection import Selection
from holacache_client.rules.events import RATED_OUTCOMES
from tenants.workspaces.models import Workspace

# A choice: fewer held-out calls confirm nothing.
FEWEST_HELD_OUT_CALLS = 30
# Choices. The periods are short where they can be, to follow a change soon. A week still has every weekday.
_HELD_OUT_DAYS = (3, 5, 7, 14)
_USUAL_CHOOSING_DAYS = 7


class Split(NamedTuple):
    """`choosing_days` end where `held_out_days` begin, and those end now."""

    choosing_days: int
    held_out_days: int

    @property
    def days(self) -> int:
        return self.choosing_days + self.held_out_days


# The preferred one is first. They are few, because each that a workspace uses takes a replay.
_SPLITS = [
    Split(choosing_days, held_out_days)
    for held_out_days in _HELD_OUT_DAYS
    for choosing_days in (_USUAL_CHOOSING_DAYS, LOOK_BACK.days - held_out_days)
]


def days_ago(days: int) -> int:
    """In microseconds, as a `Selection` takes it."""
    return to_micros(timezone.now() - timedelta(days=days))


def seats_by_split(workspace: Workspace, seats: list[SeatReplay]) -> Steps[dict[Split, list[SeatReplay]]]:
    """Each seat gets the first split that has enough of its calls in both parts. One with too few is left out."""
    if not seats:
        return {}
    days = yield from _calls_of_each_day(workspace)
    by_split = defaultdict(list)
    for seat in seats:
        calls = [sum(day.get(series.id, 0) for series in seat.series) for day in days]
        for split in _SPLITS:
            held_out = sum(calls[: split.held_out_days])
            to_choose_by = sum(calls[split.held_out_days : split.days])
            if held_out >= FEWEST_HELD_OUT_CALLS and to_choose_by >= FEWEST_CALLS:
                by_split[split].append(seat)
                break
    return by_split


def _calls_of_each_day(workspace: Workspace) -> Steps[list[dict[int, int]]]:
    """By series. The last 24 hours come first."""
    days = []
    end = END_OF_TIME
    for age in range(1, LOOK_BACK.days + 1):
        start = days_ago(age)
        events: QuerySet[Any] = Selection([workspace], start=start, end=end).events()
        calls = events.filter(purpose=None, outcome__in=RATED_OUTCOMES)
        days.append(dict(calls.values_list("series").annotate(Count("seq"))))
        end = start
        yield
    return days
