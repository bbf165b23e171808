"""Feeds a workspace's calls to the observer and the simulator, a page at a time."""

from collections.abc import Generator
from dataclasses import replace
from functools import partial

from django.utils import timezone

from diagnostics.database import WorkspaceSql, in_index_order
from diagnostics.pipeline.lines import has_a_cost
from diagnostics.replay.behaviour import CacheBehaviour
from diagnostics.replay.callers import Caller
from diagnostics.replay.observer import CacheHistory, CacheObservation, Observer
from diagnostics.replay.seats import SeatReplay
from diagnostics.replay.tags import TaggedCache, TaggedPrefix, Tagging
from diagnostics.replay.waits import Wait, Waits
from diagnostics.storage.calls import SECOND, Call, to_micros
from diagnostics.storage.models.events import NEW
from diagnostics.storage.packing import Unpacker
from diagnostics.storage.selection import Selection


class _Caches:
    """What the provider holds for some seats, which may read each other's entries."""

    def __init__(self) -> None:
        # By the models' longest lifetime.
        self.histories: dict[int, CacheHistory] = {}
        # By model.
        self.tagged: dict[tuple[str, Tagging], TaggedCache] = {}


# The start and the end, in seconds since 1970.
_Period = tuple[float, float]
_NO_PREFIXES: dict[Tagging, TaggedPrefix] = {}


class _SeatFeed:
    """Takes a seat's calls to one model through the steps of a replay. The model can cache."""

    def __init__(
        self, seat: SeatReplay, model: str, behaviour: CacheBehaviour, caller: Caller, caches: _Caches, period: _Period
    ) -> None:
        self.behaviour = behaviour
        history = caches.histories.setdefault(behaviour.longest_lifetime, CacheHistory(behaviour.longest_lifetime))
        self._observer = Observer(behaviour, model, history)
        self._caller = caller
        self.waits: Waits | None = None
        if behaviour.can_renew and not seat.is_claude_code:
            on_end = partial(seat.add_wait, behaviour, caller)
            self.waits = Waits(behaviour, caller, seat.policy_horizon, period, on_end)
        # What was cached just before the range was there for its first calls, so this many seconds of earlier calls
        # are observed, and not billed.
        self.warm_up_seconds = behaviour.longest_lifetime
        self._changes_tags = any(trial.scenario.changes_tags for trial in seat.trials.values())
        self._tagged_caches: dict[Tagging, TaggedCache] = {}
        for scenario, _ in seat.trials.values():
            new_cache = TaggedCache(scenario.tagging, behaviour)
            self._tagged_caches[scenario.tagging] = caches.tagged.setdefault((model, scenario.tagging), new_cache)

    def observe(self, call: Call) -> tuple[CacheObservation, dict[Tagging, TaggedPrefix]]:
        before = self.waits.before(call) if self.waits else None
        observation = self._observer.observe(call, before.renewed_seconds if before else 0)
        self._caller.note(call)
        tagged = _NO_PREFIXES
        if observation.segments and (call.bypass_reason or self._changes_tags):
            tagged = self._tagged_prefixes(call, observation)
        if self.waits:
            self.waits.note_call(call, observation, tagged, before)
        return observation, tagged

    def observe_renewal(self, renewal: Call) -> Wait | None:
        """The wait in which it was sent, if its call was seen."""
        if self.waits is None:
            return None
        wait = self.waits.of_session(renewal)
        if wait and (renewal.cache_read or renewal.cache_write):
            self.waits.note_renewal(renewal, wait)
        return wait

    def _tagged_prefixes(self, call: Call, observation: CacheObservation) -> dict[Tagging, TaggedPrefix]:
        """What the call would have found under each trial's tags."""
        prefixes = {}
        for tagging, tagged_cache in self._tagged_caches.items():
            if prefix := tagged_cache.observe(call, observation):
                prefixes[tagging] = prefix
        return prefixes


def _feeds_of(seat: SeatReplay, caches: _Caches, period: _Period) -> dict[int, _SeatFeed | None]:
    """By series id. The series of one model share a feed, and one whose model cannot cache has none."""
    catalog = seat.bundle.catalog
    by_model: dict[str, _SeatFeed | None] = {}
    feeds = {}
    for series in seat.series:
        model = f"{series.provider} {catalog.identity(series.provider, series.model)}"
        if model not in by_model:
            behaviour = seat.behaviours.of(series.provider, series.model)
            by_model[model] = None
            if seat.caller and behaviour:
                by_model[model] = _SeatFeed(seat, model, behaviour, seat.caller, caches, period)
        feeds[series.id] = by_model[model]
    return feeds


def run(selection: Selection, seats: list[SeatReplay], apart: bool = False) -> Generator[None, None, None]:
    """Replay one workspace's calls for these seats. It yields after each page, and holds no transaction open.

    With `apart`, each seat gets the result that a replay of it alone would give.
    """
    if not seats:
        return
    # No renewal has been sent yet for a time that is still to come.
    period = (selection.start / SECOND, min(selection.end, to_micros(timezone.now())) / SECOND)
    shared_caches = _Caches()
    by_series: dict[int, tuple[SeatReplay, _SeatFeed | None]] = {}
    warm_up_seconds = 0
    for seat in seats:
        for series_id, feed in _feeds_of(seat, _Caches() if apart else shared_caches, period).items():
            by_series[series_id] = (seat, feed)
            if feed:
                warm_up_seconds = max(warm_up_seconds, feed.warm_up_seconds)

    unpacker = Unpacker(WorkspaceSql(selection.workspaces[0]))
    warm_up_start = max(selection.start - warm_up_seconds * SECOND, 0)
    for page in replace(selection, start=warm_up_start, column_filters={}).pages():
        unpacker.unpack(page)
        for call in page:
            if call.todo == NEW or call.series_id not in by_series:
                continue
            seat, feed = by_series[call.series_id]
            behaviour = feed.behaviour if feed else None
            if feed and call.time < selection.start - feed.warm_up_seconds * SECOND:
                continue
            if call.is_renewal:
                wait = feed.observe_renewal(call) if feed else None
                if call.time >= selection.start and seat.counts(wait.call if wait else call):
                    seat.add_renewal(call, behaviour, wait)
                continue
            observation = None
            tagged = _NO_PREFIXES
            if feed and has_a_cost(call):
                observation, tagged = feed.observe(call)
            if call.time >= selection.start and seat.counts(call):
                seat.add_call(call, behaviour, observation, tagged)
        yield
    for _, feed in by_series.values():
        if feed and feed.waits:
            feed.waits.end_all()


def latest_calls(selection: Selection, calls: int) -> Selection:
    """Cut a selection down to at most about this many of its latest calls, for a page that cannot wait for a job."""
    per_workspace = calls // max(len(selection.workspaces), 1)
    start = selection.start
    for workspace in selection.workspaces:
        events = replace(selection, workspaces=[workspace]).events()
        latest_times = events.order_by("-time").values_list("time", flat=True)
        with in_index_order():
            cut_off = latest_times[per_workspace : per_workspace + 1].first()
        start = max(start, cut_off or 0)
    return replace(selection, start=start)
