"""What a piece of advice has really saved since it was applied."""

from datetime import timedelta
from decimal import Decimal
from typing import Any

import msgspec
from django.db.models import QuerySet
from django.utils import timezone
from msgspec import Struct
from msgspec.structs import replace

from diagnostics.advice.entries import place_of
from diagnostics.advice.items import Realised, with_real_states
from diagnostics.advice.models import Advice
from diagnostics.replay.comparison import Steps, compare
from diagnostics.replay.engine import run
from diagnostics.replay.prediction import LOOK_BACK
from diagnostics.replay.seats import SeatReplay, seat_key, seats_in
from diagnostics.replay.simulator import Scenario
from diagnostics.storage.calls import END_OF_TIME, to_micros
from diagnostics.storage.selection import Selection
from holacache.catalog.prices import EXACT, plain_decimal
from holacache_client.rules.settings import SWITCHED_OFF

# A choice: an estimate is rounded to a millionth of a dollar.
_DECIMAL_PLACES = 6


class _Measured(Struct):
    """What a change saved on the calls before `until`, which is in microseconds."""

    until: int
    calls: int = 0
    input_tokens: int = 0
    saving: Decimal = Decimal(0)


def update_realised_saving(advice: Advice) -> Steps[None]:
    """Replay the calls since the advice was applied under the old settings, and store the difference.

    The older calls are settled well before they are purged, so that the figure outlives their raw events.
    """
    assert advice.applied_at is not None
    settled = _Measured(until=to_micros(advice.applied_at))
    if advice.settled:
        settled = msgspec.convert(advice.settled, _Measured)
    kept_for = timedelta(days=advice.workspace.tenant.raw_event_days)
    settles_until = to_micros(timezone.now() - min(LOOK_BACK, kept_for / 2))
    if settled.until < settles_until:
        settled = yield from _measured_further(advice, settled, settles_until)
    whole = yield from _measured_further(advice, settled, END_OF_TIME)

    changes: dict[str, Any] = {"settled": msgspec.to_builtins(settled)}
    if whole.calls:
        predicted = round(
            Decimal(advice.saving_usd) * whole.input_tokens / advice.evidence["input_tokens"], _DECIMAL_PLACES
        )
        realised = Realised(whole.calls, plain_decimal(whole.saving), plain_decimal(predicted))
        changes["realised"] = msgspec.to_builtins(realised)
    Advice.objects.filter(id=advice.id).update(**changes)


def _measured_further(advice: Advice, so_far: _Measured, until: int) -> Steps[_Measured]:
    labels = {name: value for name in ("agent", "seat", "provider") if (value := getattr(advice, name))}
    seats = [seat for seat in seats_in(advice.workspace, labels) if is_about(advice, seat)]
    seats = [seat for seat in seats if (seat.latest_series.last_time or 0) >= so_far.until]
    for seat in seats:
        seat.from_revision = advice.revision
        seat.add_trial("old", old_scenario(advice))
    yield from run(Selection([advice.workspace], labels, so_far.until, until), seats)

    result = compare(seats, before="old", after=None)
    if result.saving_usd is None:
        return replace(so_far, until=until)
    input_tokens = so_far.input_tokens + sum(seat.actual.tokens().total for seat in seats)
    return _Measured(
        until, so_far.calls + result.calls, input_tokens, EXACT.add(so_far.saving, Decimal(result.saving_usd))
    )


def realised_in_all(rows: QuerySet[Advice]) -> Decimal | None:
    """What this advice has saved so far, or None if none has been measured.

    A change is measured against the settings from before it, so its figure includes its seat's later changes. Shared
    instructions are the exception, since a replay keeps them unless it is about them.
    """
    measured = rows.exclude(realised=None).select_related("workspace").order_by("applied_at")
    savings = []
    counted = set()
    for row in with_real_states(measured):
        subject = (row.workspace_id, place_of(row.target), row.kind == "share_instructions")
        if subject not in counted:
            savings.append(Decimal(msgspec.convert(row.realised, Realised).saving_usd))
        if row.state == "applied":
            counted.add(subject)
    return sum(savings, Decimal(0)) if savings else None


def is_about(advice: Advice, seat: SeatReplay) -> bool:
    return seat_key(seat.target, seat.bundle.catalog) == seat_key(advice.target, seat.bundle.catalog)


def old_scenario(advice: Advice) -> Scenario:
    """The settings from before the advice. None would keep what the new calls have, so some are spelt out."""
    settings = {"keep_alive_seconds": 0} | advice.old_settings
    if settings["mode"] not in SWITCHED_OFF:
        settings["mode"] = "automatic"
    if advice.kind == "share_instructions":
        settings["share_instructions"] = False
    return Scenario(**settings)
