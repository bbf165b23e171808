"""Calendar months."""

from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta


def first_of_next_month(day: date) -> date:
    _, days = monthrange(day.year, day.month)
    return day.replace(day=days) + timedelta(days=1)


def first_of_previous_month(day: date) -> date:
    return (day.replace(day=1) - timedelta(days=1)).replace(day=1)


def utc_midnight(day: date) -> datetime:
    return datetime.combine(day, time.min, UTC)
