"""A workspace's recent calls, as the alert rules look at them."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from django.utils import timezone

from diagnostics.pricing.book import stored_prices
from diagnostics.reports.figures import Figures, Tally
from diagnostics.reports.summary import tallies_by_series
from diagnostics.storage.calls import END_OF_TIME, HOUR_MICROS, to_micros
from diagnostics.storage.models.events import Series
from diagnostics.storage.selection import Selection
from tenants.workspaces.models import Workspace

HOURS_IN_A_DAY = 24


class AgentSeat(NamedTuple):
    """A seat of an agent, on any model."""

    agent: str | None
    seat: str | None

    @property
    def labels(self) -> dict[str, str | None]:
        return {"agent": self.agent, "seat": self.seat}

    @property
    def name(self) -> str:
        return " · ".join(label for label in self if label) or "an unnamed agent"


class RecentActivity:
    """Periods are counted back from the start of the current hour, so that only rollups are read."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        # In hours since 1970.
        self.current_hour = to_micros(timezone.now()) // HOUR_MICROS
        self._series = {series.id: series for series in Series.objects.filter(workspace=workspace)}
        # Cached, because the rules ask about the same few periods for every seat.
        self.figures_by_seat = cache(self._figures_by_seat)

    def calls(self, hours_ago: int, until_hours_ago: int | None = None) -> Selection:
        """The calls of a period. With no end given, it includes the current hour."""
        start = (self.current_hour - hours_ago) * HOUR_MICROS
        end = END_OF_TIME
        if until_hours_ago is not None:
            end = (self.current_hour - until_hours_ago) * HOUR_MICROS
        return Selection([self.workspace], {}, start, end)

    def _figures_by_seat(self, hours_ago: int, until_hours_ago: int | None = None) -> dict[AgentSeat, Figures]:
        tallies_by_seat: dict[AgentSeat, list[Tally]] = defaultdict(list)
        for series_id, tally in tallies_by_series(self.calls(hours_ago, until_hours_ago)).items():
            if series := self._series.get(series_id):
                tallies_by_seat[AgentSeat(series.agent, series.seat)].append(tally)
        prices = stored_prices()
        by_seat = {seat: Figures(**Tally.of(tallies).figures(prices)) for seat, tallies in tallies_by_seat.items()}
        # Keep-alives alone do not show that a seat is in use.
        return {seat: figures for seat, figures in by_seat.items() if figures.calls or not figures.keep_alive.calls}
