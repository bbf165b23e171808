"""Replays one seat under each change that advice can suggest, and says what each would have saved.

`proposals` turns those savings into advice, and `figures` checks it against what the calls really cost.
docs/advice.md explains the thresholds.
"""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from diagnostics.advice.habits import Habits
from diagnostics.advice.horizons import Horizons, horizons_for
from diagnostics.advice.items import Kind
from diagnostics.pricing.book import StoredPrice
from diagnostics.replay.behaviour import CacheBehaviour
from diagnostics.replay.bills import Bill
from diagnostics.replay.observer import CacheObservation
from diagnostics.replay.policies import asked_horizon
from diagnostics.replay.prediction import explicit_settings
from diagnostics.replay.seats import SeatReplay
from diagnostics.replay.simulator import Scenario
from diagnostics.replay.waits import Wait
from diagnostics.storage.calls import Call
from holacache.catalog.prices import EXACT
from holacache_client.rules.decision import Decision
from holacache_client.rules.settings import SWITCHED_OFF

# A choice: a seat with fewer calls gets no advice.
FEWEST_CALLS = 100
# The most by which a replay's cost may be wrong, as a share. `benchmarks/advice.py` holds it to that.
REPLAY_ERROR = Decimal("0.03")
# A choice: a saving of a cent or less is not worth advice.
_SMALLEST_SAVING = Decimal("0.01")
# A choice: checkpoints are a tenth of the calls so far apart, and at least `FEWEST_CALLS`.
_CHECKPOINT_DIVISOR = 10

# The trial under the seat's present settings and consents. `ttl_trial` names the trials of TTLs. Every other trial is
# named for its kind of advice.
BASELINE = "baseline"
# Among the costs of the trials, what the calls really cost.
ACTUAL = "actual"

# Bypass reasons of a seat that asks for no caching, and of one that asks but is refused.
_NOT_ASKING = (*SWITCHED_OFF, "ambient", "reuse")
_REFUSED = ("retention", "size", "ttl")


class StabilityFix(NamedTuple):
    """A change to the agent's code that keeps the start of its prompt the same from call to call."""

    # The invalidation reason that it removes.
    reason: str
    # How the names of the bars that it concerns start.
    bar_prefixes: tuple[str, ...]
    instruction: str


STABILITY_FIXES: dict[Kind, StabilityFix] = {
    "unstable_instructions": StabilityFix(
        reason="instructions",
        bar_prefixes=("system", "instructions"),
        instruction=(
            "In the agent's code, move clocks and per-call values out of the system prompt, to after the history."
        ),
    ),
    "unstable_tools": StabilityFix(
        reason="tools",
        bar_prefixes=("tools",),
        instruction="In the agent's code, keep the tools and their order the same from call to call.",
    ),
}


def ttl_trial(ttl: int) -> str:
    """The name of the trial that has caching on with this TTL, as if a consent covered it."""
    return f"ttl {ttl}"


def horizon_trial(ttl: int, horizon: int) -> str:
    """The name, among the costs, of the same with this keep-alive, as if the agent had opted in."""
    return f"ttl {ttl} kept alive {horizon}"


def is_worth_advice(saving: Decimal, cost: Decimal) -> bool:
    """Whether a saving on this cost is neither tiny nor within the replay's error."""
    return saving > max(cost * REPLAY_ERROR, _SMALLEST_SAVING)


class TrialCosts:
    """What a seat's calls would have cost in each trial."""

    def __init__(self, costs: dict[str, Decimal]) -> None:
        self._costs = costs
        self.actual = costs[ACTUAL]

    def of(self, trial: str) -> Decimal | None:
        return self._costs.get(trial)

    def saving(self, trial: str, over: str = BASELINE) -> Decimal | None:
        """How much less one trial costs than another. None if that is tiny, or within the replay's error."""
        if trial not in self._costs or over not in self._costs:
            return None
        saving = EXACT.subtract(self._costs[over], self._costs[trial])
        if is_worth_advice(saving, self._costs[BASELINE]):
            return saving
        return None


class Review:
    """One seat's present settings, and its trials. Create it, run the seat's replay, and then ask for `costs`."""

    def __init__(
        self, seat: SeatReplay, behaviour: CacheBehaviour, last_ttl: int | None, written_ttls: Iterable[int]
    ) -> None:
        """`last_ttl` is that of the seat's latest writes: 0 where they did not say, and None if it cached nothing.

        `written_ttls` are all that its writes stated. The replay may find that the agent sets one of them itself.
        """
        self.seat = seat
        self.behaviour = behaviour
        self.consented_ttls = seat.consented_ttls()

        decision = seat.decision()
        self.is_governed = _is_governed(seat, decision)
        policy_settings: dict[str, Any] = {}
        self.locked_settings: list[str] = []
        # Whether it caches as it likes: no policy reaches it, or it is Claude Code and its settings say nothing.
        self.is_left_alone = not self.is_governed
        if seat.is_claude_code and not (decision.emit_markers or decision.suppress_caching):
            self.is_left_alone = True
        if not self.is_left_alone:
            policy_settings = explicit_settings(decision)
            if seat.is_claude_code:
                # Its settings state even a TTL that is only the model's default.
                policy_settings["ttl_seconds"] = decision.ttl_seconds
        if self.is_governed:
            self.locked_settings = seat.bundle.tenant_policy.get("locked", [])

        # The present settings are those that the policy sets. The seat's latest calls show the rest.
        mode = policy_settings.get("mode", _observed_mode(seat, last_ttl))
        self.is_off = mode in SWITCHED_OFF
        self._set_ttl: int = policy_settings.get("ttl_seconds") or last_ttl or behaviour.default_ttl
        self._set_settings: dict[str, Any] = policy_settings | {"mode": mode, "ttl_seconds": self._set_ttl}
        self.habits = Habits(behaviour, [self._set_ttl, *written_ttls])
        # What the policy asks for, and what the agent acts on, given its consents and whether it has opted in.
        self.asked_horizon = asked_horizon(seat.bundle, seat.target)
        self.horizon = seat.horizon_under(decision)
        if not self.is_left_alone:
            self._set_settings["keep_alive_seconds"] = self.horizon
        # By TTL. It is empty for a seat that cannot be given keep-alives.
        self._horizons: dict[int, Horizons] = {}
        self._keeps_callers_markers = decision.caller_markers == "keep"
        self._add_trials(decision)

        # Copies of the trials' bills at the last two checkpoints, to tell what the latest calls cost.
        self._checkpoints: list[dict[str, Bill]] = []
        self._next_checkpoint = FEWEST_CALLS
        seat.watch = self._watch
        seat.watch_waits = self._watch_wait

    @property
    def callers_ttl(self) -> int | None:
        """After the replay: the TTL that the agent sets itself, if it does and the policy lets that stand."""
        if self.seat.caller and self._keeps_callers_markers:
            return self.seat.caller.own_ttl
        return None

    @property
    def ttl(self) -> int:
        """After the replay: the seat's present TTL."""
        return self.callers_ttl or self._set_ttl

    @property
    def usable_ttls(self) -> set[int]:
        """After the replay: those of the model's TTLs that the seat's API is seen to take."""
        ttls = set(self.behaviour.ttls or [self._set_ttl])
        if self.seat.caller and self.seat.caller.api != "responses":
            ttls -= self.behaviour.ttls_of_responses_api
        return ttls

    @property
    def settings(self) -> dict[str, Any]:
        """After the replay: the seat's present settings."""
        return self._set_settings | {"ttl_seconds": self.ttl}

    @property
    def has_enough_calls(self) -> bool:
        """After the replay."""
        return self.seat.evidence.total() >= FEWEST_CALLS

    def _add_trials(self, decision: Decision) -> None:
        seat = self.seat
        baseline = Scenario(
            **self._set_settings, consent_limits=seat.consent_limits(), keeps_callers_ttl=self._keeps_callers_markers
        )
        seat.add_trial(BASELINE, baseline)

        # These assume a consent, so that they also show what a missing one costs.
        caching_on = baseline._replace(consent_limits=None)
        if self.is_off:
            caching_on = caching_on._replace(mode="automatic")
        for ttl in {*self.behaviour.ttls, self._set_ttl}:
            self._add_ttl_trial(ttl, caching_on._replace(ttl_seconds=ttl, keeps_callers_ttl=False))
        if seat.is_claude_code:
            # Its users cannot change its code, and to stop one seat from caching would stop the other too.
            return
        for kind, fix in STABILITY_FIXES.items():
            seat.add_trial(kind, caching_on._replace(kept_stable=fix.reason))
        if self.behaviour.takes_markers:
            seat.add_trial("below_minimum", caching_on._replace(is_padded=True))

        if self.is_off:
            return
        if self.behaviour.takes_markers:
            seat.add_trial("turn_off", baseline._replace(mode="disabled"))
        elif not self.is_governed:
            # Only the client's tags keep such a model's sessions apart.
            return
        already_shares = decision.share_instructions or decision.sharing == "workspace"
        if not already_shares and "share_instructions" not in self.locked_settings:
            seat.add_trial("share_instructions", baseline._replace(share_instructions=True))

    def _add_ttl_trial(self, ttl: int, scenario: Scenario) -> None:
        seat = self.seat
        if not self.is_left_alone:
            scenario = scenario._replace(keep_alive_seconds=self.horizon_at(ttl))
        seat.add_trial(ttl_trial(ttl), scenario)
        uses_the_client = self.is_governed and not seat.is_claude_code
        is_locked = "keep_alive_seconds" in self.locked_settings
        if seat.caller and self.behaviour.can_renew and uses_the_client and not (self.is_off or is_locked):
            self._horizons[ttl] = Horizons(seat.trials[ttl_trial(ttl)].scenario, ttl, self.behaviour, seat.caller)

    def horizon_at(self, ttl: int) -> int:
        """The horizon that the agent would act on if only its TTL changed, since a consent must cover the two."""
        if not (self.asked_horizon and self.seat.can_keep_alive):
            return 0
        return self.behaviour.horizon_in_force(self.asked_horizon, ttl, self.seat.consent_limits())

    def _watch_wait(self, wait: Wait) -> None:
        for horizons in self._horizons.values():
            horizons.note_wait(wait)

    def _watch(self, call: Call, observation: CacheObservation) -> None:
        self.habits.note(call, observation)
        for horizons in self._horizons.values():
            horizons.note_call(call, observation)
        if self.seat.calls > self._next_checkpoint:
            self._next_checkpoint += max(FEWEST_CALLS, self._next_checkpoint // _CHECKPOINT_DIVISOR)
            bills = {name: Bill([trial.bill]) for name, trial in self.seat.trials.items()}
            self._checkpoints = [*self._checkpoints[-1:], bills]

    def costs(self, prices: Mapping[int, StoredPrice]) -> TrialCosts | None:
        """Price the trials. None if the seat has too few calls for advice, or they have no price."""
        bills = {name: trial.bill for name, trial in self.seat.trials.items()}
        costs = _costs_of(bills | {ACTUAL: self.seat.actual}, prices)
        if not self.has_enough_calls or BASELINE not in costs or ACTUAL not in costs:
            return None

        # A problem in the agent's code may have been fixed since. So these trials count only if, on the latest calls,
        # they still cost less than the same scenario without their change.
        without_change = {"turn_off": BASELINE}
        for kind in STABILITY_FIXES:
            without_change[kind] = ttl_trial(self.ttl)
        latest_costs = self._latest_costs(costs, prices)
        for trial, other_trial in without_change.items():
            if trial in latest_costs and latest_costs[trial] >= latest_costs.get(other_trial, 0):
                del costs[trial]
        return TrialCosts(costs | self._horizon_costs(costs, prices))

    def _horizon_costs(self, costs: dict[str, Decimal], prices: Mapping[int, StoredPrice]) -> dict[str, Decimal]:
        horizon_costs = {}
        for ttl, horizons in self._horizons.items():
            if ttl_trial(ttl) not in costs:
                continue
            without_renewals = costs[ttl_trial(ttl)] - horizons.extra_cost(self.horizon_at(ttl), prices)
            for horizon in {*horizons_for(ttl), self.asked_horizon}:
                horizon_costs[horizon_trial(ttl, horizon)] = without_renewals + horizons.extra_cost(horizon, prices)
        return horizon_costs

    def _latest_costs(self, costs: dict[str, Decimal], prices: Mapping[int, StoredPrice]) -> dict[str, Decimal]:
        """What each trial has cost since the checkpoint before last. Until there are two, what it has cost in all."""
        earlier_costs: dict[str, Decimal] = {}
        if len(self._checkpoints) > 1:
            earlier_costs = _costs_of(self._checkpoints[0], prices)
        return {name: cost - earlier_costs.get(name, 0) for name, cost in costs.items()}


def _is_governed(seat: SeatReplay, decision: Decision) -> bool:
    """Whether the server's policy decides how the seat caches."""
    latest = seat.latest_series
    has_current_policy = latest.last_policy_revision == seat.bundle.revision
    # An agent that has this policy and still does not cache follows a file of its own.
    is_overridden = has_current_policy and decision.emit_markers and latest.last_bypass_reason in _NOT_ASKING
    return seat.follows_policy and not is_overridden


def _observed_mode(seat: SeatReplay, last_ttl: int | None) -> str | None:
    """`off` if the seat's calls ask for no caching. Otherwise None, which leaves each call's mode as it was."""
    reason = seat.latest_series.last_bypass_reason
    if reason in _NOT_ASKING:
        return "off"
    cached_nothing = last_ttl is None
    if cached_nothing and reason not in _REFUSED:
        return "off"
    return None


def _costs_of(bills: dict[str, Bill], prices: Mapping[int, StoredPrice]) -> dict[str, Decimal]:
    """The cost of each bill that can be priced."""
    costs = {}
    for name, bill in bills.items():
        if money := bill.money(prices):
            costs[name] = money.cost
    return costs
