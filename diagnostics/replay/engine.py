"""Feeds a workspace's calls to the observer and the simulator, a page at a time."""

from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from django.utils import timezone

from diagnostics.database import WorkspaceSql, in_index_order
from diagnostics.pipeline.lines import has_a_cost
from diagnostics.replay.behaviour import CacheBehaviour
from diagnostics.replay.bills import Bill
from diagnostics.replay.callers import Caller
from diagnostics.replay.observer import CacheHistory, CacheObservation, Observer
from diagnostics.replay.policies import PolicyHistory
from diagnostics.replay.simulator import Scenario, Verdict, simulate
from diagnostics.replay.tags import TaggedCache, TaggedPrefix, Tagging
from diagnostics.storage.calls import SECOND, Call
from diagnostics.storage.models.events import NEW, Series
from diagnostics.storage.packing import Unpacker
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

    def __init__(self, policies: PolicyHistory, latest_series: Series) -> None:
        bundle = policies.bundle
        self.bundle = bundle
        self._policies = policies
        # The series of the seat's latest call. It gives the seat its labels.
        self.latest_series = latest_series
        self.series_ids: list[int] = []
        self.target = PolicyTarget(latest_series.agent, latest_series.seat, latest_series.provider, latest_series.model)
        self.capability = bundle.catalog.find(self.target.provider, self.target.model)
        # Both are None for a model that is unknown or cannot cache.
        self.behaviour: CacheBehaviour | None = None
        self.caller: Caller | None = None
        if self.capability and self.capability.can_cache:
            self.behaviour = CacheBehaviour(self.capability)
            self.caller = Caller(self.behaviour, cache(partial(policies.ttl_at, self.target)))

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

    def without_trials(self) -> "SeatReplay":
        """The same seat, for another replay."""
        seat = SeatReplay(self._policies, self.latest_series)
        seat.series_ids = self.series_ids
        return seat

    def add_trial(self, name: str, scenario: Scenario, decision: Decision | None = None) -> None:
        """A new tag follows the scenario's settings, and for the rest `decision` or else the present policy."""
        decision = decision or self.decision()
        share_instructions = scenario.share_instructions
        if share_instructions is None:
            share_instructions = decision.share_instructions
        tagging = Tagging(scenario.sharing or decision.sharing, share_instructions, decision.strategy)
        changes_tags = scenario.changes_tags or scenario.sharing is not None
        if self.behaviour and not self.behaviour.takes_markers and scenario.share_instructions is not None:
            # With no marker to show where the instructions end, only their tags tell what sharing them does.
            changes_tags = True
        self.trials[name] = Trial(scenario._replace(tagging=tagging, changes_tags=changes_tags), Bill())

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

    def add_call(self, call: Call, observation: CacheObservation | None, tagged: dict[Tagging, TaggedPrefix]) -> None:
        """Bill the call as it really was, and under each trial's scenario."""
        self.calls += 1
        self.output_tokens += call.output or 0
        self.actual.add(call, "unchanged")
        if observation is None or self.behaviour is None or self.caller is None:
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
        for scenario, bill in self.trials.values():
            prefix = tagged.get(scenario.tagging) if tagged else None
            bill.add(call, simulate(call, observation, scenario, self.behaviour, self.caller, prefix))


def seats_in(workspace: Workspace, labels: dict[str, str]) -> list[SeatReplay]:
    """A replay, with no trials yet, for each seat and model that has calls with these labels."""
    bundle = build_bundle(workspace.id).bundle
    policies = PolicyHistory(workspace, bundle)
    matching = Series.objects.filter(workspace=workspace, **labels)
    latest_first = sorted(matching, key=lambda series: series.last_time or 0, reverse=True)
    seats: dict[tuple[str | None, ...], SeatReplay] = {}
    for series in latest_first:
        model = bundle.catalog.identity(series.provider, series.model)
        key = (series.agent, series.seat, series.provider, model)
        if key not in seats:
            seats[key] = SeatReplay(policies, series)
        seats[key].series_ids.append(series.id)
    return list(seats.values())


class _Caches:
    """What the provider holds for some seats, which may read each other's entries."""

    def __init__(self) -> None:
        # By the models' longest TTL.
        self.histories: dict[int, CacheHistory] = {}
        # By model.
        self.tagged: dict[tuple[str, Tagging], TaggedCache] = {}


class _SeatFeed:
    """Takes one seat's calls through the steps of a replay. The seat's model can cache."""

    def __init__(self, seat: SeatReplay, behaviour: CacheBehaviour, caller: Caller, caches: _Caches) -> None:
        provider = seat.target.provider
        model = f"{provider} {seat.bundle.catalog.identity(provider, seat.target.model)}"
        history = caches.histories.setdefault(behaviour.longest_ttl, CacheHistory(behaviour.longest_ttl))
        self.observer = Observer(behaviour, model, history)
        self.caller = caller
        # What was cached just before the range was there for its first calls, so this many seconds of earlier calls
        # are observed, and not billed.
        self.warm_up_seconds = behaviour.longest_ttl
        self.changes_tags = any(trial.scenario.changes_tags for trial in seat.trials.values())
        self._tagged_caches: dict[Tagging, TaggedCache] = {}
        for scenario, _ in seat.trials.values():
            new_cache = TaggedCache(scenario.tagging, behaviour)
            self._tagged_caches[scenario.tagging] = caches.tagged.setdefault((model, scenario.tagging), new_cache)

    def tagged_prefixes(self, call: Call, observation: CacheObservation) -> dict[Tagging, TaggedPrefix]:
        """What the call would have found under each trial's tags."""
        prefixes = {}
        for tagging, tagged_cache in self._tagged_caches.items():
            if prefix := tagged_cache.observe(call, observation):
                prefixes[tagging] = prefix
        return prefixes


def run(selection: Selection, seats: list[SeatReplay], apart: bool = False) -> Generator[None, None, None]:
    """Replay one workspace's calls for these seats. It yields after each page, and holds no transaction open.

    With `apart`, each seat gets the result that a replay of it alone would give.
    """
    if not seats:
        return
    shared_caches = _Caches()
    by_series: dict[int, tuple[SeatReplay, _SeatFeed | None]] = {}
    warm_up_seconds = 0
    for seat in seats:
        feed = None
        if seat.behaviour and seat.caller:
            feed = _SeatFeed(seat, seat.behaviour, seat.caller, _Caches() if apart else shared_caches)
            warm_up_seconds = max(warm_up_seconds, feed.warm_up_seconds)
        for series_id in seat.series_ids:
            by_series[series_id] = (seat, feed)

    no_prefixes: dict[Tagging, TaggedPrefix] = {}
    unpacker = Unpacker(WorkspaceSql(selection.workspaces[0]))
    warm_up_start = max(selection.start - warm_up_seconds * SECOND, 0)
    for page in replace(selection, start=warm_up_start, column_filters={}).pages():
        unpacker.unpack(page)
        for call in page:
            if call.todo == NEW or call.series_id not in by_series:
                continue
            seat, feed = by_series[call.series_id]
            observation = None
            tagged = no_prefixes
            if feed and has_a_cost(call) and call.time >= selection.start - feed.warm_up_seconds * SECOND:
                observation = feed.observer.observe(call)
                feed.caller.note(call)
                if observation.segments and (call.bypass_reason or feed.changes_tags):
                    tagged = feed.tagged_prefixes(call, observation)
            if call.time >= selection.start and (call.policy_revision or 0) >= (seat.from_revision or 0):
                seat.add_call(call, observation, tagged)
        yield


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
