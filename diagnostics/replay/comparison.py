"""Actual beside replayed."""

from collections import Counter
from collections.abc import Generator
from dataclasses import replace
from decimal import Decimal
from typing import Any, TypeVar

from msgspec import Struct

from diagnostics.database import let_other_writers_in
from diagnostics.pipeline.job import BATCH_SIZE, process_batch
from diagnostics.pricing.book import stored_prices
from diagnostics.replay.bills import KEEPS_THE_CALL, Bill
from diagnostics.replay.engine import SeatReplay, run, seats_in
from diagnostics.replay.simulator import Scenario
from diagnostics.reports.figures import Tokens
from diagnostics.storage.models.events import EventRow
from diagnostics.storage.selection import Selection
from diagnostics.storage.store import EventStore
from holacache.catalog.prices import EXACT, plain_decimal

Result = TypeVar("Result")
# Work that pauses after each page of events, so that a worker can see to other jobs.
Steps = Generator[None, None, Result]


class Side(Struct):
    tokens: Tokens
    cached_token_share: float | None
    input_cost_usd: str | None
    savings_usd: str | None


class Comparison(Struct, kw_only=True):
    """`evidence` counts calls by what they had. `unjudged_calls` stay as they were; `bypassed` go uncached."""

    calls: int
    actual: Side
    replayed: Side
    saving_usd: str | None
    evidence: dict[str, int]
    unjudged_calls: int
    bypassed: dict[str, int]


def replay(selection: Selection, settings: dict[str, Any], assume_consent: bool = False) -> Steps[Comparison]:
    seats: list[SeatReplay] = []
    for workspace in selection.workspaces:
        own = seats_in(workspace, selection.labels)
        for seat in own:
            seat.try_out(
                "replayed", Scenario(**settings, consent_limits=None if assume_consent else seat.consent_limits())
            )
        yield from run(replace(selection, workspaces=[workspace]), own)
        seats += own
    return compare(seats, None, "replayed")


def settled(selection: Selection) -> Steps[None]:
    """Prices the events that have arrived so far, since a replay leaves out those that the job has not reached."""
    for workspace in selection.workspaces:
        events = EventRow.objects.filter(workspace=workspace)
        for _ in range(events.filter(todo__isnull=False).count() // BATCH_SIZE + 2):
            if not process_batch(EventStore(workspace)):
                break
            let_other_writers_in()
            yield


def compare(seats: list[SeatReplay], before: str | None, after: str | None) -> Comparison:
    """Between two of the seats' trials. None stands for what really happened."""
    prices, output = stored_prices(), sum(seat.output for seat in seats)
    bills = [Bill(seat.trials[name][1] if name else seat.actual for seat in seats) for name in (before, after)]

    def side(bill: Bill) -> Side:
        (uncached, read, written), money = bill.tokens(), bill.money(prices)
        cost, savings = map(plain_decimal, money) if money else (None, None)
        total = uncached + read + written
        return Side(Tokens(uncached, read, written, output), read / total if total else None, cost, savings)

    actual, replayed = map(side, bills)
    costs = [Decimal(each.input_cost_usd) for each in (actual, replayed) if each.input_cost_usd is not None]
    evidence, verdicts = sum((seat.evidence for seat in seats), Counter()), bills[1].verdicts
    return Comparison(
        calls=sum(seat.calls for seat in seats),
        actual=actual,
        replayed=replayed,
        saving_usd=plain_decimal(EXACT.subtract(*costs)) if len(costs) == 2 else None,
        evidence={name: evidence[name] for name in ("hashes", "counts")},
        unjudged_calls=verdicts["unjudged"],
        bypassed={name: calls for name, calls in sorted(verdicts.items()) if name not in KEEPS_THE_CALL},
    )


def finished(steps: Steps[Result]) -> Result:
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
