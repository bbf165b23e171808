"""Figures as people read them, for templates and tables. A dash is "not known", which is not zero."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from decimal import Decimal

from django import template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.timesince import timesince

register = template.Library()
UNKNOWN = "\N{EM DASH}"
_MINUS = "\N{MINUS SIGN}"
_with_year = ContextVar("with_year", default=False)


@contextmanager
def always_with_year() -> Iterator[None]:
    """For what is read in a later year."""
    token = _with_year.set(True)
    try:
        yield
    finally:
        _with_year.reset(token)


@register.filter
def dollars(amount: Decimal | str | None) -> str:
    if amount is None:
        return UNKNOWN
    value = Decimal(amount)
    return f"{_MINUS if value < 0 else ''}${abs(value):,.{4 if 0 < abs(value) < Decimal('0.01') else 2}f}"


@register.filter
def rate(amount: Decimal | str | None) -> str:
    """A price is never rounded."""
    if amount is None:
        return UNKNOWN
    whole, _, fraction = f"{Decimal(amount):,f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


@register.filter
def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.1%}"


@register.filter
def number(count: int | None) -> str:
    return UNKNOWN if count is None else f"{count:,}"


@register.filter
def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    size, unit = next(step for step in ((3600, "h"), (60, "min"), (0, "s")) if seconds >= step[0])
    return f"{round(seconds / (size or 1), 1):g} {unit}"


@register.filter
def moment(time: datetime | None) -> str:
    if time is None:
        return UNKNOWN
    local = timezone.localtime(time)
    year = f" {local.year}" if _with_year.get() or local.year != timezone.localtime().year else ""
    return f"{local.day} {local:%b}{year}, {local:%H:%M}"


@register.filter
def ago(time: datetime | None) -> str:
    if time is None:
        return "never"
    words = "just now" if (timezone.now() - time).total_seconds() < 60 else f"{timesince(time, depth=1)} ago"
    return format_html('<time datetime="{}" title="{}">{}</time>', time.isoformat(), moment(time), words)
