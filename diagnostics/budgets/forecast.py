"""What a month will have cost by its end, if working days and weekends go on as they have."""

from collections.abc import Mapping
from datetime import date, timedelta
from decimal import Decimal
from statistics import mean

from holacache.months import first_of_next_month

# Choices: the whole days that a forecast looks back on, and the fewest that it needs. A week has both kinds of day.
LOOK_BACK_DAYS = 28
FEWEST_DAYS = 7
_SATURDAY = 5
_CENTS = 2


def spent_this_month(cost_by_day: Mapping[date, Decimal], today: date) -> Decimal:
    month = today.replace(day=1)
    return sum((cost for day, cost in cost_by_day.items() if day.replace(day=1) == month), Decimal(0))


def forecast(cost_by_day: Mapping[date, Decimal], today: date) -> Decimal | None:
    """None if there is too little to go by."""
    first_day = max(min(cost_by_day, default=today), today - timedelta(days=LOOK_BACK_DAYS))
    whole_days = _days(first_day, today)
    if len(whole_days) < FEWEST_DAYS:
        return None
    usual = {
        is_weekend: mean(cost_by_day.get(day, Decimal(0)) for day in whole_days if _is_weekend(day) == is_weekend)
        for is_weekend in (False, True)
    }
    # Today is under way, so only what it lacks of a usual day is still to come.
    to_come = [
        max(usual[_is_weekend(day)] - cost_by_day.get(day, 0), Decimal(0))
        for day in _days(today, first_of_next_month(today))
    ]
    return spent_this_month(cost_by_day, today) + round(sum(to_come, Decimal(0)), _CENTS)


def _days(first: date, end: date) -> list[date]:
    return [first + timedelta(days=number) for number in range((end - first).days)]


def _is_weekend(day: date) -> bool:
    return day.weekday() >= _SATURDAY
