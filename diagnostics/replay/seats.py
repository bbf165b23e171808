"""A seat in a replay: which calls are its own, what governs them, and the bill of each trial."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

from django.db.models import Sum
from django.utils import timezone

from diagnostics.database import in_index_order
from diagnostics.replay.behaviour import Behaviours, CacheBehaviour
from diagnostics.replay.bills import Bill
from diagnostics.replay.callers import Caller
from diagnostics.replay.observer import CacheObservation
from diagnostics.replay.policies import PolicyHistory
from diagnostics.replay.simulator import Scenario, Verdict, renewed_entry, simulate
from diagnostics.replay.tags import TaggedPrefix, Tagging
from diagnostics.replay.waits import Wait
from diagnostics.storage.calls import DAY_MICROS, SECOND, Call
from diagnostics.storage.models.events import EventRow, Series
from diagnostics.storage.models.rollups import DAY, WEEK, Rollup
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

    def __init__(self, policies: PolicyHistory, behaviours: Behaviours, series: list[Series]) -> None:
        """`series` come with the latest first."""
        bundle = policies.bundle
        self._policies = policies
        self.behaviours = behaviours
        self.series = series
        self.latest_series = series[0]
        self.target = _main_series(series, bundle.catalog).target
        self.is_claude_code = claude_code.is_claude_code(self.target)
        if claude_code.takes_managed_settings(self.target):
            self._consenting_bundle = claude_code.with_provider_wide_consents(bundle)
        else:
            self._consenting_bundle = bundle
        self.bundle = bundle
        self.capability = bundle.catalog.find(self.target.provider, self.target.model)
        # Both are None for a model that is unknown or cannot cache.
        self.behaviour = behaviours.of(self.target.provider, self.target.model)
        self.caller: Caller | None = None
        if self.behaviour:
            self.caller = Caller(self.behaviour, partial(policies.ttl_at, self.target), self.is_claude_code)
        self.policy_horizon = partial(policies.horizon_at, self.target)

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
        last_day = events.filter(time__gte=until - DAY_MICROS)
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
        return SeatReplay(self._policies, self.behaviours, self.series)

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
        key = seat_key(series.target, bundle.catalog)
        if each_model_apart:
            key = key._replace(model=bundle.catalog.identity(series.provider, series.model))
        series_by_seat[key].append(series)
    behaviours = Behaviours(bundle.catalog)
    return [SeatReplay(policies, behaviours, series) for series in series_by_seat.values()]


def seat_key(target: PolicyTarget, catalog: Capabilities) -> PolicyTarget:
    """Equal for the calls that one `SeatReplay`, and so one piece of advice, is about."""
    if claude_code.is_claude_code(target):
        return target._replace(model="*")
    return target._replace(model=catalog.identity(target.provider, target.model))
