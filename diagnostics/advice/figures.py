"""Gives each proposal its figure: how much less than they really did its calls would have cost.

A review compares a change with the present policy, under which the calls may never have run. So each change of
settings is replayed once more, just as its link on the Advice page and `POST /replays` replay it.
"""

from collections.abc import Mapping
from decimal import Decimal

from diagnostics.advice.proposals import Proposal
from diagnostics.advice.review import Review, is_worth_advice
from diagnostics.pricing.book import StoredPrice
from diagnostics.replay.comparison import Steps, scenario_for
from diagnostics.replay.engine import run
from diagnostics.replay.seats import SeatReplay
from diagnostics.storage.selection import Selection
from holacache.catalog.prices import EXACT

ProposalsByReview = dict[Review, list[Proposal]]


def with_real_savings(
    proposals: ProposalsByReview, selection: Selection, prices: Mapping[int, StoredPrice]
) -> Steps[ProposalsByReview]:
    """The proposals that would clearly have cut the real cost, each with that saving."""
    replays = {review: _replay_of(review, seats_proposals) for review, seats_proposals in proposals.items()}
    yield from run(selection, [seat for seat in replays.values() if seat.trials], apart=True)

    kept: ProposalsByReview = {}
    for review, seats_proposals in proposals.items():
        actual = review.seat.actual.money(prices)
        if actual is None:
            continue
        kept[review] = []
        for proposal in seats_proposals:
            saving = proposal.saving
            if proposal.change.settings:
                saving = _saving(replays[review], proposal.kind, prices)
            if is_worth_advice(saving, actual.cost):
                kept[review].append(proposal._replace(saving=saving))
    return kept


def _replay_of(review: Review, proposals: list[Proposal]) -> SeatReplay:
    """The seat, with a trial for each change of settings, named for its kind."""
    seat = review.seat.without_trials()
    for proposal in proposals:
        if settings := proposal.change.settings:
            seat.add_trial(proposal.kind, scenario_for(seat, settings, proposal.assumes_consent))
    return seat


def _saving(seat: SeatReplay, trial: str, prices: Mapping[int, StoredPrice]) -> Decimal:
    actual = seat.actual.money(prices)
    replayed = seat.trials[trial].bill.money(prices)
    if actual is None or replayed is None:
        return Decimal()
    return EXACT.subtract(actual.cost, replayed.cost)
