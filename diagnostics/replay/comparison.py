"""Runs a replay, and sets its result beside what really happened."""

from collections import Counter
from collections.abc import Generator, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any, TypeVar

from msgspec import Struct, field

from diagnostics.pipeline.job import BATCH_SIZE, process_batch
from diagnostics.pricing.book import StoredPrice, stored_prices
from diagnostics.replay.bills import KEEPS_THE_CALL, Bill
from diagnostics.replay.engine import run
from diagnostics.replay.seats import SeatReplay, seat_key, seats_in
from diagnostics.replay.simulator import Scenario
from diagnostics.reports.figures import KeepAlive, Tokens
from diagnostics.storage.models.events import EventRow
from diagnostics.storage.selection import Selection
from diagnostics.storage.store import EventStore
from holacache.catalog.prices import EXACT, plain_decimal
from holacache_client.rules.dimensions import PolicyTarget

Result = TypeVar("Result")
# Work that pauses after each page of events, so that a worker can see to other jobs.
Steps = Generator[None, None, Result]

# Beyond the full batches of pending events: one for the remainder, and one to spare.
_EXTRA_BATCHES = 2


class Side(Struct):
    tokens: Tokens
    cached_token_share: float | None
    input_cost_usd: str | None
    savings_usd: str | None
    # The default is for a result that was stored before there were keep-alives.
    keep_alive: KeepAlive = field(default_factory=lambda: KeepAlive(0, None))


class Comparison(Struct, kw_only=True):
    """The same calls, as they were and as they would have been."""

    calls: int
    actual: Side
    replayed: Side
    saving_usd: str | None
    # The calls that had segment `hashes`, and those that had only `counts`.
    evidence: dict[str, int]
    # The calls that could not be simulated, and so stay as they were.
    unjudged_calls: int
    # The calls that would have gone uncached, by bypass reason.
    bypassed: dict[str, int]
    # The calls of seats whose price has no rate for a TTL that they would have written at.
    calls_with_no_rate: int = 0


def replay(
    selection: Selection, settings: dict[str, Any], assume_consent: bool = False, one_seat: bool = False
) -> Steps[Comparison]:
    """Replay the selected calls under these policy settings.

    With `one_seat`, the labels name a seat and model as advice does: a missing agent or seat stands for the calls that
    name none, and the model for all of its names.
    """
    labels = selection.labels
    if one_seat:
        selection = replace(selection, labels={name: value for name, value in labels.items() if name != "model"})
    all_seats: list[SeatReplay] = []
    for workspace in selection.workspaces:
        seats = seats_in(workspace, selection.target_labels)
        if one_seat:
            seats = [seat for seat in seats if _is_named_by(labels, seat)]
        for seat in seats:
            seat.add_trial("replayed", scenario_for(seat, settings, assume_consent))
        yield from run(replace(selection, workspaces=[workspace]), seats)
        all_seats += seats
    return compare(all_seats, before=None, after="replayed")


def scenario_for(seat: SeatReplay, settings: dict[str, Any], assume_consent: bool) -> Scenario:
    """The scenario of a replay that changes these settings and no others."""
    consent_limits = None if assume_consent else seat.consent_limits()
    return Scenario(**settings, consent_limits=consent_limits)


def _is_named_by(labels: dict[str, str], seat: SeatReplay) -> bool:
    target = seat.target
    named = PolicyTarget(labels.get("agent"), labels.get("seat"), target.provider, labels.get("model", target.model))
    return seat_key(named, seat.bundle.catalog) == seat_key(target, seat.bundle.catalog)


def process_pending_events(selection: Selection) -> Steps[None]:
    """Price the events that have arrived so far, since a replay leaves out those that the job has not reached."""
    for workspace in selection.workspaces:
        pending = EventRow.objects.filter(workspace=workspace, todo__isnull=False).count()
        # Bounded, since new events may keep arriving.
        for _ in range(pending // BATCH_SIZE + _EXTRA_BATCHES):
            if not process_batch(EventStore(workspace)):
                break
            yield


def compare(seats: list[SeatReplay], before: str | None, after: str | None) -> Comparison:
    """Compare two of the seats' trials, given by name. None stands for what really happened."""
    prices = stored_prices()
    rated = [seat for seat in seats if _total_bill([seat], after).has_rates(prices)]
    calls_with_no_rate = sum(seat.calls for seat in seats) - sum(seat.calls for seat in rated)
    if any(seat.calls for seat in rated):
        # Both sides leave them out, so that the rest can be compared.
        seats = rated
    output_tokens = sum(seat.output_tokens for seat in seats)
    bill_before = _total_bill(seats, before)
    bill_after = _total_bill(seats, after)
    side_before = _side(bill_before, output_tokens, prices)
    side_after = _side(bill_after, output_tokens, prices)
    evidence = sum((seat.evidence for seat in seats), Counter())
    verdicts = bill_after.verdicts
    return Comparison(
        calls=sum(seat.calls for seat in seats),
        actual=side_before,
        replayed=side_after,
        saving_usd=_saving(side_before, side_after),
        evidence={"hashes": evidence["hashes"], "counts": evidence["counts"]},
        unjudged_calls=verdicts["unjudged"],
        bypassed={verdict: calls for verdict, calls in sorted(verdicts.items()) if verdict not in KEEPS_THE_CALL},
        calls_with_no_rate=calls_with_no_rate,
    )


def _total_bill(seats: list[SeatReplay], trial: str | None) -> Bill:
    if trial is None:
        return Bill(seat.actual for seat in seats)
    return Bill(seat.trials[trial].bill for seat in seats)


def _side(bill: Bill, output_tokens: int, prices: Mapping[int, StoredPrice]) -> Side:
    tokens = bill.tokens()
    cached_share = None
    if tokens.total:
        cached_share = tokens.read / tokens.total
    cost = savings = renewal_cost = None
    if money := bill.money(prices):
        cost = plain_decimal(money.cost)
        savings = plain_decimal(money.savings)
        renewal_cost = plain_decimal(bill.renewals.cost(prices) or Decimal())
    all_tokens = Tokens(tokens.uncached, tokens.read, tokens.written, output_tokens)
    return Side(all_tokens, cached_share, cost, savings, KeepAlive(bill.renewals.count, renewal_cost))


def _saving(before: Side, after: Side) -> str | None:
    if before.input_cost_usd is None or after.input_cost_usd is None:
        return None
    return plain_decimal(EXACT.subtract(Decimal(before.input_cost_usd), Decimal(after.input_cost_usd)))


def run_to_end(steps: Steps[Result]) -> Result:
    """Do all of the steps now, and return their result."""
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
