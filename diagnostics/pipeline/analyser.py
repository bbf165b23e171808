"""The job's work on each call: price it, explain its loss, classify it. The order of arrival makes no difference."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

from diagnostics.pipeline.classifier import ConsentClassifier
from diagnostics.pipeline.lines import has_a_cost, has_an_estimated_cost
from diagnostics.pipeline.renewed_calls import link_renewals, seqs_outdated_by
from diagnostics.pipeline.shared_losses import SharedLosses
from diagnostics.pricing.book import PriceBook
from diagnostics.storage.calls import SECOND, Call, from_micros
from diagnostics.storage.models.events import NEW
from diagnostics.storage.renewals import Renewals
from diagnostics.storage.store import EventStore
from holacache.catalog.adjustments import (
    US_ONLY,
    Adjustment,
    adjustment_of,
    charges_for_us_only,
    sells_claude_at_list_price,
)
from holacache.catalog.prices import Price
from holacache.catalog.reported_costs import agree, cost_micros
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.losses import CalledModel, SessionCall, entry_ttl, find_loss, has_cached_more, lost_tokens


class Outdated(NamedTuple):
    """A call outside the batch, whose predecessor in its session has changed."""

    call: Call
    # Whether the calls after it may be outdated too.
    reaches_further: bool


class CallAnalyser:
    """Fills in the results of one batch of calls. Call its steps in their order here."""

    def __init__(self, store: EventStore, calls: list[Call], book: PriceBook, is_locked: bool = True) -> None:
        """Without the workspace's lock, it writes nothing."""
        self._store = store
        self._workspace = store.workspace
        self._calls = calls
        self._book = book
        self._is_locked = is_locked
        self._neighbours = store.neighbours(calls, is_locked)
        self._targets = store.targets(calls + self._neighbours)
        self._models = {
            series_id: CalledModel.of(book.catalog, target.provider, target.model)
            for series_id, target in self._targets.items()
        }
        # By `seq`. It includes a price that lacks the rate for the call's writes, and so left it unpriced.
        self._prices_in_force: dict[int, Price] = {}
        # The hits and misses that have segments, and follow no call in their sessions.
        self._first_calls: list[Call] = []
        # It has an entry for each call of the batch, and none for their neighbours.
        self._earlier_ttls = {call.seq: call.last_write_ttl for call in calls}
        # The seqs of the renewals that turn out to renew another call than was thought.
        self._relinked: set[int] = set()

    def price(self) -> None:
        """Set each call's price and tier."""
        for call in self._calls:
            earlier_price_id = call.price_id
            call.price_id = None
            call.tier = None
            call.cost_gap_micros = None
            if not (has_a_cost(call) or has_an_estimated_cost(call)):
                continue
            target = self._targets[call.series_id]
            time = from_micros(call.time)
            stored = self._book.in_force(target.provider, target.model, time, call.service_tier, earlier_price_id)
            if stored is None:
                continue
            adjustment = adjustment_of(target.provider, target.model, call)
            if (
                call.reported_cost_micros
                and has_a_cost(call)
                and sells_claude_at_list_price(target.provider, target.model)
            ):
                adjustment = _reconcile(call, target, stored.price, adjustment)
            stored = self._book.adjusted(stored, adjustment, time)
            self._prices_in_force[call.seq] = stored.price
            tier = stored.price.tier_for(call.total_input)
            if stored.price.rates(tier).has_write_rates(call.writes()):
                call.price_id = stored.id
                call.tier = tier

    def explain(self) -> list[Outdated]:
        """Set what each call lost, and why. Returns the calls outside the batch whose results this outdates."""
        models = self._models
        earlier_ttls = self._earlier_ttls
        outdated = []
        losing = []
        for previous, call in with_predecessors(self._calls + self._neighbours):
            if call.seq in earlier_ttls:
                _note_entry(previous, call, models[call.series_id], self._prices_in_force.get(call.seq))
                if call.is_loss_final or call.purpose:
                    continue
                call.reason = call.stated_reason
                call.lost = None
                if previous and lost_tokens(_as_session_call(previous, models), _as_session_call(call, models)) > 0:
                    losing.append((previous, call))
                elif previous is None and call.outcome in ("hit", "miss") and (call.packed or call.segments):
                    self._first_calls.append(call)
            elif previous is not None and previous.seq in earlier_ttls:
                # This is a neighbour that follows a call of the batch.
                if previous.todo == NEW:
                    outdated.append(Outdated(call, reaches_further=False))
                elif previous.last_write_ttl != earlier_ttls[previous.seq]:
                    outdated.append(Outdated(call, reaches_further=True))
        # Few calls lose tokens, and only the reasons of those depend on their segments.
        self._store.unpack(call for pair in losing for call in pair)
        renewal_times = Renewals(self._store).latest_times(call for _, call in losing)
        for previous, call in losing:
            before = _as_session_call(previous, models)
            if call.seq in renewal_times:
                before.renewed_at = renewal_times[call.seq] / SECOND
            if loss := find_loss(before, _as_session_call(call, models)):
                call.lost = loss.tokens
                call.reason = call.stated_reason or loss.reason
        return outdated

    def explain_across_sessions(self) -> set[int]:
        """The same for calls that follow none in their sessions. Returns the seqs of the calls that this outdates."""
        # A call that cached nothing new has read all of its tools and instructions.
        candidates = [call for call in self._first_calls if has_cached_more(_as_session_call(call, self._models))]
        self._store.unpack(candidates)
        shared = SharedLosses(self._store, self._book.catalog, self._targets)
        for call in candidates:
            shared.note_first_call(call, _as_session_call(call, self._models))
        return shared.explain(self._calls, self._is_locked)

    def link_renewals(self) -> set[int]:
        """Find the call that each renewal renews. Returns the seqs of the other events that the batch outdates."""
        self._relinked = link_renewals(self._store, self._calls)
        return seqs_outdated_by(self._store, self._calls, self._earlier_ttls)

    def classify(self) -> None:
        """Set each call's verdict, by the consents that were in force at its time."""
        classifier = ConsentClassifier(self._workspace, self._book.catalog)
        for call in self._calls:
            if call.seq in self._relinked:
                # Its verdict rested on the wrong call, so even a violation does not stand.
                call.verdict = None
            classifier.classify(call, self._targets[call.series_id])


def _reconcile(call: Call, target: PolicyTarget, price: Price, adjustment: Adjustment | None) -> Adjustment | None:
    """The adjustment that the sender's own estimate shows. A difference that none explains is noted on the call."""
    reported = call.reported_cost_micros or 0
    rates = price.rates(price.tier_for(call.total_input))
    ours = cost_micros(rates, call.uncached or 0, call.cache_read or 0, call.writes(), call.output or 0)
    if ours is None:
        return adjustment
    if adjustment:
        ours *= adjustment.factor
    if agree(reported, ours):
        return adjustment
    may_be_us_only = adjustment is None and charges_for_us_only(target.provider, target.model)
    if may_be_us_only and agree(reported, ours * US_ONLY.factor):
        return US_ONLY
    call.cost_gap_micros = round(reported - ours)
    return adjustment


def with_predecessors(calls: list[Call]) -> Iterator[tuple[Call | None, Call]]:
    """Each call, with the one before it in its session. Only hits and misses that name a session have one."""
    chained = []
    for call in calls:
        if call.chain is None:
            yield None, call
        else:
            chained.append(call)
    chained.sort(key=attrgetter("chain", "time", "call_id"))
    for _, session in groupby(chained, attrgetter("chain")):
        yield from pairwise([None, *session])


def _note_entry(previous: Call | None, call: Call, model: CalledModel, price: Price | None) -> None:
    """Set a call's `last_write_ttl`."""
    if call.chain is None:
        return
    previous_ttl = previous.last_write_ttl if previous else None
    call.last_write_ttl = entry_ttl(model, call.cache_write, call.writes(), call.ttl_seconds, previous_ttl)
    if call.last_write_ttl is None and price is not None:
        # For a model that is not in the catalog, the shortest TTL that it has a rate for.
        call.last_write_ttl = min(price.per_million.cache_write, default=None)


def _as_session_call(call: Call, models: dict[int, CalledModel]) -> SessionCall:
    """`models` is by series id."""
    return SessionCall(
        time=call.time / SECOND,
        model=models[call.series_id],
        cache_read=call.cache_read,
        cache_write=call.cache_write,
        total_input=call.total_input,
        entry_ttl=call.last_write_ttl,
        reuse_key=call.reuse_key,
        segments=call.segment_list,
        first_read_tokens=call.first_read_tokens,
        held_tokens=call.held_tokens,
    )
