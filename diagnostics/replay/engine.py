"""Feeds a workspace's calls to the observer and the simulator, a page at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import NamedTuple

from django.db.models import Sum
from django.utils import timezone

from diagnostics.database import WorkspaceSql, in_index_order
from diagnostics.pipeline.lines import has_a_cost
from diagnostics.replay.behaviour import CacheBehaviour
from diagnostics.replay.bills import Bill
from diagnostics.replay.callers import Caller
from diagnostics.replay.observer import CacheHistory, CacheObservation, Observer
from diagnostics.replay.policies import PolicyHistory
from diagnostics.replay.simulator import Scenario, Verdict, renewed_entry, simulate
from diagnostics.replay.tags import TaggedCache, TaggedPrefix, Tagging
from diagnostics.replay.waits import Wait, Waits
from diagnostics.storage.calls import SECOND, Call, to_micros
from diagnostics.storage.models.events import NEW, EventRow, Series
from diagnostics.storage.models.rollups import DAY, WEEK, Rollup
from diagnostics.storage.packing import Unpacker
from diagnostics.storage.selection import Selection
from holacache_client.rules import claude_code
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.capabilities import Capabilities
from holacache_client.rules.decision import Decision, consents_for
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.settings import SWITCHED_OFF
from tenants.bundle.services import build_bundle
from tenants.workspaces.models import Workspace

# A choice: Claude Code follows the policy if any call this close to its latest reported a revision.
_MANAGED_WITHIN_SECONDS = 7 * DAY
# A choice: this many calls of a seat's last day show whether its agent has opted in to keep-alives.
_CALLS_THAT_SHOW_AN_OPT_IN = 100


class Trial(NamedTuple):
    """A scenario, and the bill that a seat's calls run up under it."""

    scenario: Scenario
    bill: Bill


class SeatReplay:
    """The replay of one agent's seat on one model, under any of that model's names.

    A seat of Claude Code has one TTL for all of its models, so they are replayed together.
    """

    def __init__(self, policies: PolicyHistory, series: list[Series]) -> None:
        """`series` come with the latest first."""
        bundle = policies.bundle
        self._policies = policies
        self.series = series
        self.latest_series = series[0]
        self.target = _target_of(_main_series(series, bundle.catalog))
        self.is_claude_code = claude_code.is_claude_code(self.target)
        if claude_code.takes_managed_settings(self.target):
            self._consenting_bundle = claude_code.with_provider_wide_consents(bundle)
        else:
            self._consenting_bundle = bundle
        self.bundle = bundle
        self.capability = bundle.catalog.find(self.target.provider, self.target.model)
        # Both are None for a model that is unknown or cannot cache.
        self.behaviour: CacheBehaviour | None = None
        self.caller: Caller | None = None
        if self.capability and self.capability.can_cache:
            self.behaviour = CacheBehaviour(self.capability)
            self.caller = Caller(self.behaviour, cache(partial(policies.ttl_at, self.target)), self.is_claude_code)
        self.policy_horizon = cache(partial(policies.horizon_at, self.target))

        self.trials: dict[str, Trial] = {}
        # Calls that were made under an earlier revision of the policy do not count.
        self.from_revision: int | None = None
        # Called for each observed call, before the trials bill it.
        self.watch: Callable[[Call, CacheObservation], None] | None = None
        # Called for each wait that was long enough for a renewal.
        self.watch_waits: Callable[[Wait], None] | None = None

        # What really happened.
        self.actual = Bill()
        self.calls = 0
        self.output_tokens = 0
        # The observed calls, by their kind of evidence.
        self.evidence: Counter[str | None] = Counter()

    @cached_property
    def follows_policy(self) -> bool:
        """Whether the seat's latest call was made under a policy, unlike an imported one."""
        latest = self.latest_series
        if not self.is_claude_code:
            return latest.last_policy_revision is not None
        # Its calls come from many machines, and not all of them may have the settings yet.
        since = (latest.last_time or 0) - _MANAGED_WITHIN_SECONDS * SECOND
        recent = EventRow.objects.filter(workspace=latest.workspace_id, series__in=self.series, time__gte=since)
        return claude_code.takes_managed_settings(self.target) and recent.exclude(policy_revision=None).exists()

    @cached_property
    def can_keep_alive(self) -> bool | None:
        """Whether any of its latest calls can be renewed. None if none of them came from an agent that has opted in."""
        until = self.latest_series.last_time or 0
        events = EventRow.objects.filter(workspace=self.latest_series.workspace_id, series__in=self.series)
        last_day = events.filter(time__gte=until - DAY * SECOND)
        calls = last_day.filter(purpose=None)
        with in_index_order():
            latest = calls.order_by("-time").values_list("can_keep_alive", flat=True)[:_CALLS_THAT_SHOW_AN_OPT_IN]
            stated = {value for value in latest if value is not None}
        if stated:
            return True in stated
        # A sender of its own may renew without saying that it can. One that said so earlier has since opted out.
        has_renewed = last_day.filter(renewed_chain__isnull=False).exists()
        if has_renewed and not calls.filter(can_keep_alive=True).exists():
            return True
        return None

    def horizon_under(self, decision: Decision) -> int:
        """The horizon that its agent would really act on."""
        if decision.keep_alive_seconds and self.can_keep_alive:
            return decision.keep_alive_seconds
        return 0

    def without_trials(self) -> "SeatReplay":
        """The same seat, for another replay."""
        return SeatReplay(self._policies, self.series)

    def add_trial(self, name: str, scenario: Scenario, decision: Decision | None = None) -> None:
        """A new tag follows the scenario's settings, and for the rest `decision` or else the present policy."""
        decision = decision or self.decision()
        if self.is_claude_code:
            # It has no setting for these.
            scenario = scenario._replace(min_prefix_tokens=None, sharing=None, share_instructions=None)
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
        return claude_code.decision_for(bundle or self.bundle, self.target, timezone.now())

    def consent_limits(self) -> tuple[int | None, ...]:
        """The retention limit of each consent that is live now."""
        consents = consents_for(self._consenting_bundle, self.target.provider, self.target.model, timezone.now())
        return tuple(consent.max_retention_seconds for consent in consents)

    def consented_ttls(self) -> frozenset[int]:
        """The model's TTLs that a live consent covers."""
        behaviour = self.behaviour
        if behaviour is None:
            return frozenset()
        limits = self.consent_limits()
        ttls = [*behaviour.ttls, behaviour.default_ttl]
        return frozenset(ttl for ttl in ttls if "retention" not in behaviour.closed_gates("automatic", ttl, limits))

    def add_call(
        self,
        call: Call,
        behaviour: CacheBehaviour | None,
        observation: CacheObservation | None,
        tagged: dict[Tagging, TaggedPrefix],
    ) -> None:
        """Bill the call as it really was, and under each trial's scenario. `behaviour` is that of its own model."""
        self.calls += 1
        self.output_tokens += call.output or 0
        self.actual.add(call, "unchanged")
        if observation is None or behaviour is None or self.caller is None:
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
            bill.add(call, simulate(call, observation, scenario, behaviour, self.caller, prefix))

    def counts(self, call: Call) -> bool:
        return (call.policy_revision or 0) >= (self.from_revision or 0)

    def add_renewal(self, renewal: Call, behaviour: CacheBehaviour | None, wait: Wait | None) -> None:
        """Bill a real renewal as it was, and in each trial that would have sent the same."""
        self.actual.renewals.add_real(renewal)
        for scenario, bill in self.trials.values():
            if scenario.keep_alive_seconds is not None:
                continue
            if wait and behaviour and self.caller:
                entry = renewed_entry(wait, scenario, behaviour, self.caller)
                is_sent = entry is not None and entry.horizon is None
            else:
                is_sent = scenario.mode not in SWITCHED_OFF
            if is_sent:
                bill.renewals.add_real(renewal)

    def add_wait(self, behaviour: CacheBehaviour, caller: Caller, wait: Wait) -> None:
        """Bill the renewals that each trial would have sent in place of the real ones, whether or not they paid."""
        if not self.counts(wait.call):
            return
        if self.watch_waits:
            self.watch_waits(wait)
        for scenario, bill in self.trials.values():
            if not (scenario.keep_alive_seconds or wait.own_horizon):
                continue
            entry = renewed_entry(wait, scenario, behaviour, caller)
            if entry and entry.horizon and (renewals := wait.renewals(entry.ttl, entry.horizon)):
                bill.renewals.add_simulated(wait.call, entry.tokens, len(renewals))


def _target_of(series: Series) -> PolicyTarget:
    return PolicyTarget(series.agent, series.seat, series.provider, series.model)


def _main_series(series: list[Series], catalog: Capabilities) -> Series:
    """The one that gives a seat its labels: the latest or, of several models, the known one that wrote the most."""
    if len({catalog.identity(one.provider, one.model) for one in series}) == 1:
        return series[0]
    weeks = Rollup.objects.filter(workspace=series[0].workspace_id, span=WEEK, series__in=series)
    written = dict(weeks.values_list("series").annotate(Sum("cache_write")))
    return max(series, key=lambda one: (catalog.find(one.provider, one.model) is not None, written.get(one.id, 0)))


def seats_in(workspace: Workspace, labels: dict[str, str], each_model_apart: bool = False) -> list[SeatReplay]:
    """A replay, with no trials yet, for each seat and model that has calls with these labels."""
    bundle = build_bundle(workspace.id).bundle
    policies = PolicyHistory(workspace, bundle)
    matching = Series.objects.filter(workspace=workspace, **labels)
    series_by_seat: dict[PolicyTarget, list[Series]] = defaultdict(list)
    for series in sorted(matching, key=lambda series: series.last_time or 0, reverse=True):
        key = seat_key(_target_of(series), bundle.catalog)
        if each_model_apart:
            key = key._replace(model=bundle.catalog.identity(series.provider, series.model))
        series_by_seat[key].append(series)
    return [SeatReplay(policies, series) for series in series_by_seat.values()]


def seat_key(target: PolicyTarget, catalog: Capabilities) -> PolicyTarget:
    """Equal for the calls that one `SeatReplay`, and so one piece of advice, is about."""
    if claude_code.is_claude_code(target):
        return target._replace(model="*")
    return target._replace(model=catalog.identity(target.provider, target.model))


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
            capability = catalog.find(series.provider, series.model)
            by_model[model] = None
            if seat.caller and capability and capability.can_cache:
                by_model[model] = _SeatFeed(seat, model, CacheBehaviour(capability), seat.caller, caches, period)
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
