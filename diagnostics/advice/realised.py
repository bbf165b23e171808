"""What a piece of advice has really saved since it was applied."""

from decimal import Decimal

import msgspec

from diagnostics.advice.items import Realised
from diagnostics.advice.models import Advice
from diagnostics.replay.comparison import Steps, compare
from diagnostics.replay.engine import SeatReplay, run, seats_in
from diagnostics.replay.simulator import Scenario
from diagnostics.storage.calls import to_micros
from diagnostics.storage.selection import Selection
from holacache.catalog.prices import plain_decimal
from holacache_client.rules.settings import SWITCHED_OFF

# A choice: an estimate is rounded to a millionth of a dollar.
_DECIMAL_PLACES = 6


def update_realised_saving(advice: Advice) -> Steps[None]:
    """Replay the calls since the advice was applied under the old settings, and store the difference."""
    assert advice.applied_at is not None
    all_labels = {"agent": advice.agent, "seat": advice.seat, "provider": advice.provider}
    labels = {name: value for name, value in all_labels.items() if value}
    seats = [seat for seat in seats_in(advice.workspace, labels) if _is_about(advice, seat)]
    old_scenario = _old_scenario(advice)
    for seat in seats:
        seat.from_revision = advice.revision
        seat.add_trial("old", old_scenario)
    yield from run(Selection([advice.workspace], labels, to_micros(advice.applied_at)), seats)

    result = compare(seats, before="old", after=None)
    if result.saving_usd is None:
        return
    input_tokens = sum(seat.actual.tokens().total for seat in seats)
    predicted = Decimal(advice.saving_usd) * input_tokens / advice.evidence["input_tokens"]
    realised = Realised(result.calls, result.saving_usd, plain_decimal(round(predicted, _DECIMAL_PLACES)))
    Advice.objects.filter(id=advice.id).update(realised=msgspec.to_builtins(realised))


def _is_about(advice: Advice, seat: SeatReplay) -> bool:
    if seat.target.agent != advice.agent or seat.target.seat != advice.seat:
        return False
    # By catalog row, since a model has several names.
    return seat.capability == seat.bundle.catalog.find(advice.provider, advice.model)


def _old_scenario(advice: Advice) -> Scenario:
    """The settings from before the advice. None would keep what the new calls have, so two are spelt out."""
    settings = dict(advice.old_settings)
    if settings["mode"] not in SWITCHED_OFF:
        settings["mode"] = "automatic"
    if advice.kind == "share_instructions":
        settings["share_instructions"] = False
    return Scenario(**settings)
