"""Feeds a workspace's history to the simulator, a page at a time."""

from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import replace

from django.utils import timezone

from diagnostics.database import in_index_order
from diagnostics.pipeline.lines import has_a_cost
from diagnostics.replay.bills import Bill
from diagnostics.replay.observer import CacheBehaviour, CacheObservation, Memory, Observer
from diagnostics.replay.simulator import Scenario, simulate
from diagnostics.storage.calls import SECOND, Call
from diagnostics.storage.models.events import NEW, Series
from diagnostics.storage.selection import Selection
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.decision import Decision, consents_for, resolve
from holacache_client.rules.dimensions import PolicyTarget
from tenants.bundle.services import build_bundle
from tenants.workspaces.models import Workspace


class SeatReplay:
    """One agent's seat on one model, under any of that model's names."""

    def __init__(self, bundle: Bundle, series: Series) -> None:
        self.bundle, self.series_ids = bundle, list[int]()
        self.target = PolicyTarget(series.agent, series.seat, series.provider, series.model)
        self.latest = series
        self.capability = bundle.catalog.find(series.provider, series.model)
        self.rules = CacheBehaviour(self.capability) if self.capability and self.capability.can_cache else None
        self.actual, self.calls, self.output = Bill(), 0, 0
        self.evidence: Counter[str | None] = Counter()
        self.trials: dict[str, tuple[Scenario, Bill]] = {}
        # Calls that were made under an earlier revision of the policy do not count.
        self.from_revision: int | None = None
        self.watch: Callable[[Call, CacheObservation], None] | None = None

    def try_out(self, name: str, settings: Scenario) -> None:
        self.trials[name] = (settings, Bill())

    def decision(self, bundle: Bundle | None = None) -> Decision:
        return resolve(bundle or self.bundle, now=timezone.now(), **self.target._asdict())

    def consent_limits(self) -> tuple[int | None, ...]:
        """The retention limit of each consent that is live now."""
        consents = consents_for(self.bundle, self.target.provider, self.target.model, timezone.now())
        return tuple(consent.max_retention_seconds for consent in consents)

    def consented_ttls(self) -> frozenset[int]:
        if self.rules is None:
            return frozenset()
        limits = self.consent_limits()
        ttls = [*self.rules.ttls, self.rules.default_ttl]
        return frozenset(ttl for ttl in ttls if "retention" not in self.rules.closed_gates("automatic", ttl, limits))

    def take(self, call: Call, observation: CacheObservation | None) -> None:
        self.calls, self.output = self.calls + 1, self.output + (call.output or 0)
        self.actual.add(call, "unchanged")
        if observation is None or self.rules is None:
            # No setting changes a call that failed.
            for _, bill in self.trials.values():
                bill.add(call, "unchanged" if call.outcome in ("failed", "cancelled") else "unjudged")
            return
        self.evidence[observation.evidence] += 1
        if self.watch:
            self.watch(call, observation)
        for settings, bill in self.trials.values():
            bill.add(call, simulate(call, observation, settings, self.rules))


def seats_in(workspace: Workspace, labels: dict[str, str]) -> list[SeatReplay]:
    bundle, seats = build_bundle(workspace.id).bundle, dict[tuple[str | None, ...], SeatReplay]()
    # A seat is named as its latest call named it.
    for series in sorted(Series.objects.filter(workspace=workspace, **labels), key=lambda each: -(each.last_time or 0)):
        key = (series.agent, series.seat, series.provider, bundle.catalog.identity(series.provider, series.model))
        if key not in seats:
            seats[key] = SeatReplay(bundle, series)
        seats[key].series_ids.append(series.id)
    return list(seats.values())


def run(selection: Selection, seats: list[SeatReplay]) -> Generator[None, None, None]:
    """For one workspace. Yields after each page, and holds no transaction open."""
    memories: dict[int, Memory] = {}
    by_series: dict[int, tuple[SeatReplay, Observer | None]] = {}
    for seat in seats:
        observer = None
        if rules := seat.rules:
            model = f"{seat.target.provider} {seat.bundle.catalog.identity(seat.target.provider, seat.target.model)}"
            by_principal = any(settings.sharing == "principal" for settings, _ in seat.trials.values())
            observer = Observer(rules, model, memories.setdefault(rules.horizon, Memory(rules.horizon)), by_principal)
        by_series |= dict.fromkeys(seat.series_ids, (seat, observer))
    # What was cached just before the range was there for its first calls.
    warm_up = max(memories, default=0) * SECOND
    for page in replace(selection, start=max(selection.start - warm_up, 0), findings={}).pages() if seats else ():
        for call in page:
            if call.todo == NEW or (found := by_series.get(call.series_id)) is None:
                continue
            seat, observer = found
            observation = observer.see(call) if observer and has_a_cost(call) else None
            if call.time >= selection.start and (call.policy_revision or 0) >= (seat.from_revision or 0):
                seat.take(call, observation)
        yield


def latest(selection: Selection, calls: int) -> Selection:
    """Cut down to about its last calls in each workspace, for a page that cannot wait for a job."""
    share, start = calls // max(len(selection.workspaces), 1), selection.start
    for workspace in selection.workspaces:
        times = replace(selection, workspaces=[workspace]).events().order_by("-time").values_list("time", flat=True)
        with in_index_order():
            start = max(start, times[share : share + 1].first() or 0)
    return replace(selection, start=start)
