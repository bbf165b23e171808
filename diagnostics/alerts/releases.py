"""The release in which a seat's caching went wrong, if it went wrong with one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from diagnostics.alerts.activity import HOURS_IN_A_DAY, AgentSeat, RecentActivity
from diagnostics.pricing.book import StoredPrice, stored_prices
from diagnostics.reports.figures import Figures, Tally
from diagnostics.reports.tallies import tallies_of
from diagnostics.storage.models.labels import Label
from diagnostics.storage.models.rollups import HOUR
from diagnostics.storage.series import OVERFLOW

# Choices, which docs/alerts.md states: how far back to look, and how many calls show how a release began or ended.
_HOURS_SEARCHED = 8 * HOURS_IN_A_DAY
_CALLS_JUDGED = 20
# A choice: a release with fewer calls shows nothing, since its first calls find the cache cold anyway.
_FEWEST_CALLS = 10


class _Release:
    """A seat's calls in one release, or in none."""

    def __init__(self, label_id: int, hours: dict[int, Tally], prices: Mapping[int, StoredPrice]) -> None:
        self.label_id = label_id
        self.first_hour = min(hours)
        self.last_hour = max(hours)
        self._prices = prices
        in_order = [hours[hour] for hour in sorted(hours)]
        self.calls = self._figures(in_order).calls
        self.beginning = self._first_calls(in_order)
        self.end = self._first_calls(reversed(in_order))

    def _first_calls(self, hours: Iterable[Tally]) -> Figures:
        """Of as many whole hours as it takes to judge."""
        taken = []
        for hour in hours:
            taken.append(hour)
            if self._figures(taken).calls >= _CALLS_JUDGED:
                break
        return self._figures(taken)

    def _figures(self, hours: list[Tally]) -> Figures:
        return Figures(**Tally.of(hours).figures(self._prices))


def release_to_blame(activity: RecentActivity, seat: AgentSeat, is_bad: Callable[[Figures], bool]) -> str | None:
    """The release that was bad from its first calls, as were all after it, while the one before it ended well."""
    releases = _releases_of(activity, seat)
    # Of two that first appear in one hour, the one that stops first is the older, or else the one that did well.
    releases.sort(key=lambda release: (release.first_hour, release.last_hour, is_bad(release.end)))
    # The newest counts with any number of calls, since an alert may fire on its first few.
    releases = [release for release in releases if release.calls >= _FEWEST_CALLS or release is releases[-1]]
    for earlier, release in reversed(list(pairwise(releases))):
        if not (is_bad(release.beginning) and is_bad(release.end)):
            return None
        if not is_bad(earlier.end):
            named = Label.objects.filter(workspace=activity.workspace, id=release.label_id).exclude(name=OVERFLOW)
            return named.values_list("name", flat=True).first()
    return None


def _releases_of(activity: RecentActivity, seat: AgentSeat) -> list[_Release]:
    labels: dict[str, Any] = seat.labels
    selection = replace(activity.calls(_HOURS_SEARCHED), labels=labels)
    hours_by_release: dict[int, dict[int, Tally]] = defaultdict(dict)
    for cell, tally in tallies_of(selection, ["release"], HOUR).items():
        if not tally.is_empty():
            hours_by_release[cell.release][cell.time] = tally
    prices = stored_prices()
    releases = [_Release(label_id, hours, prices) for label_id, hours in hours_by_release.items()]
    return [release for release in releases if release.calls]
