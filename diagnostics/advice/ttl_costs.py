"""What each model's calls would have cost at each of its TTLs."""

from collections import defaultdict
from dataclasses import replace

from msgspec import Struct

from diagnostics.advice.review import ttl_trial
from diagnostics.replay.comparison import compare, run_to_end, scenario_for
from diagnostics.replay.engine import latest_calls, run
from diagnostics.replay.prediction import MOST_CALLS_FOR_A_PAGE
from diagnostics.replay.seats import SeatReplay, seats_in
from diagnostics.storage.selection import Selection


class TtlCosts(Struct):
    """`by_ttl` has the input cost at each TTL, in seconds, as if a consent covered it."""

    provider: str
    model: str
    calls: int
    input_cost_usd: str
    by_ttl: dict[str, str | None]


def ttl_costs(selection: Selection) -> list[TtlCosts]:
    """For the latest of the selected calls, to models that have a price and a choice of TTL."""
    selection = latest_calls(selection, MOST_CALLS_FOR_A_PAGE)
    seats_by_model: dict[tuple[str, str], list[SeatReplay]] = defaultdict(list)
    for workspace in selection.workspaces:
        seats = seats_in(workspace, selection.target_labels, each_model_apart=True)
        seats = [seat for seat in seats if len(_ttls_of(seat)) > 1]
        for seat in seats:
            seats_by_model[seat.target.provider, seat.target.model].append(seat)
            for ttl in _ttls_of(seat):
                seat.add_trial(ttl_trial(ttl), scenario_for(seat, {"ttl_seconds": ttl}, assume_consent=True))
        run_to_end(run(replace(selection, workspaces=[workspace]), seats))

    costs = []
    for (provider, model), seats in sorted(seats_by_model.items()):
        results = {str(ttl): compare(seats, before=None, after=ttl_trial(ttl)) for ttl in _ttls_of(seats[0])}
        by_ttl = {ttl: result.replayed.input_cost_usd for ttl, result in results.items()}
        unchanged = compare(seats, before=None, after=None)
        actual_cost = unchanged.actual.input_cost_usd
        if actual_cost is not None:
            costs.append(TtlCosts(provider, model, unchanged.calls, actual_cost, by_ttl))
    return costs


def _ttls_of(seat: SeatReplay) -> list[int]:
    if seat.behaviour is None:
        return []
    return sorted(seat.behaviour.ttls)
