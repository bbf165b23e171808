"""Feeds a workspace's calls to the observer and the simulator, a page at a time."""

from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import NamedTuple

from django.utils import timezone

from diagnostics.database import in_index_order
from diagnostics.pipeline.lines import has_a_cost
from diagnostics.replay.behaviour import CacheBehaviour
from diagnostics.replay.bills import Bill
from diagnostics.replay.observer import CacheHistory, CacheObservation, Observer
from diagnostics.replay.simulator import Scenario, Verdict, simulate
from diagnostics.storage.calls import SECOND, Call
from diagnostics.storage.models.events import NEW, Series
from diagnostics.storage.selection import Selection
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.decision import Decision, consents_for, resolve
from holacache_client.rules.dimensions import PolicyTarget
from tenants.bundle.services import build_bundle
from tenants.workspaces.models import Workspace


class Trial(NamedTuple):
    """A scenario, and the bill that a seat's calls run up under it."""

    scenario: Scenario
    bill: Bill


class SeatReplay:
    """The replay of one agent's seat on one model, under any of that model's names."""

    def __init__(self, bundle: Bundle, latest_series: Series) -> None:
        self.bundle = bundle
        # The series of the seat's latest call. It gives the seat its labels.
        self.latest_series = latest_series
        self.series_ids: list[int] = []
        self.target = PolicyTarget(latest_series.agent, latest_series.seat, latest_series.provider, latest_series.model)
        self.capability = bundle.catalog.find(self.target.provider, self.target.model)
        # None for a model that is unknown or cannot cache.
        self.behaviour: CacheBehaviour | None = None
        if self.capability and self.capability.can_cache:
            self.behaviour = CacheBehaviour(self.capability)

        self.trials: dict[str, Trial] = {}
        # Calls that were made under an earlier revision of the policy do not count.
        self.from_revision: int | None = None
        # Called for each observed call, before the trials bill it.
        self.watch: Callable[[Call, CacheObservation], None] | None = None

        # What really happened.
        self.actual = Bill()
        self.calls = 0
        self.output_tokens = 0
        # The observed calls, by their kind of evidence.
        self.evidence: Counter[str | None] = Counter()

    @property
    def follows_policy(self) -> bool:
        """Whether the seat's latest call was made under a policy, unlike an imported one."""
        return self.latest_series.last_policy_revision is not None

    def add_trial(self, name: str, scenario: Scenario) -> None:
        self.trials[name] = Trial(scenario, Bill())

    def decision(self, bundle: Bundle | None = None) -> Decision:
        """What the policy decides for this seat now, or what another bundle would."""
        return resolve(bundle or self.bundle, now=timezone.now(), **self.target._asdict())

    def consent_limits(self) -> tuple[int | None, ...]:
        """The retention limit of each consent that is live now."""
        consents = consents_for(self.bundle, self.target.provider, self.target.model, timezone.now())
        return tuple(consent.max_retention_seconds for consent in consents)

    def consented_ttls(self) -> frozenset[int]:
        """The model's TTLs that a live consent covers."""
        behaviour = self.behaviour
        if behaviour is None:
            return frozenset()
        limits = self.consent_limits()
        ttls = [*behaviour.ttls, behaviour.default_ttl]
        return frozenset(ttl for ttl in ttls if "retention" not in behaviour.closed_gates("automatic", ttl, limits))

    def add_call(self, call: Call, observation: CacheObservation | None) -> None:
        """Bill the call as it really was, and under each trial's scenario."""
        self.calls += 1
        self.output_tokens += call.output or 0
        self.actual.add(call, "unchanged")
        if observation is None or self.behaviour is None:
            verdict: Verdict = "unjudged"
            if call.outcome in ("failed", "cancelled"):
                # No setting changes a call that failed.
                verdict = "unchanged"
            for trial in self.trials.values():
                trial.bill.add(call, verdict)
            return
        self.evidence[observation.evidence] += 1
        if self.watch:
            self.watch(call, observation)
        for trial in self.trials.values():
            trial.bill.add(call, simulate(call, observation, trial.scenario, self.behaviour))


def seats_in(workspace: Workspace, labels: dict[str, str]) -> list[SeatReplay]:
    """A replay, with no trials yet, for each seat and model that has calls with these labels."""
    bundle = build_bundle(workspace.id).bundle
    matching = Series.objects.filter(workspace=workspace, **labels)
    latest_first = sorted(matching, key=lambda series: series.last_time or 0, reverse=True)
    seats: dict[tuple[str | None, ...], SeatReplay] = {}
    for series in latest_first:
        model = bundle.catalog.identity(series.provider, series.model)
        key = (series.agent, series.seat, series.provider, model)
        if key not in seats:
            seats[key] = SeatReplay(bundle, series)
        seats[key].series_ids.append(series.id)
    return list(seats.values())


def run(selection: Selection, seats: list[SeatReplay]) -> Generator[None, None, None]:
    """Replay one workspace's calls for these seats. It yields after each page, and holds no transaction open."""
    if not seats:
        return
    histories: dict[int, CacheHistory] = {}
    by_series: dict[int, tuple[SeatReplay, Observer | None]] = {}
    for seat in seats:
        observer = _observer_for(seat, histories)
        for series_id in seat.series_ids:
            by_series[series_id] = (seat, observer)

    # What was cached just before the range was there for its first calls. So earlier calls are observed, not billed.
    longest_ttl = max(histories, default=0)
    warm_up_start = max(selection.start - longest_ttl * SECOND, 0)
    for page in replace(selection, start=warm_up_start, column_filters={}).pages():
        for call in page:
            if call.todo == NEW or call.series_id not in by_series:
                continue
            seat, observer = by_series[call.series_id]
            observation = None
            if observer and has_a_cost(call):
                observation = observer.observe(call)
            if call.time >= selection.start and (call.policy_revision or 0) >= (seat.from_revision or 0):
                seat.add_call(call, observation)
        yield


def _observer_for(seat: SeatReplay, histories: dict[int, CacheHistory]) -> Observer | None:
    """An observer of the seat, if its model can cache. `histories` is by longest TTL, and gains any that it lacks."""
    behaviour = seat.behaviour
    if behaviour is None:
        return None
    provider = seat.target.provider
    model = seat.bundle.catalog.identity(provider, seat.target.model)
    history = histories.setdefault(behaviour.longest_ttl, CacheHistory(behaviour.longest_ttl))
    by_principal = any(trial.scenario.sharing == "principal" for trial in seat.trials.values())
    return Observer(behaviour, f"{provider} {model}", history, by_principal)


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
