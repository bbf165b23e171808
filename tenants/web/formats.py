"""Figures as people read them, for templates and tables. A dash is "not known", which is not zero."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from decimal import Decimal

from django import template
from django.template.defaultfilters import pluralize
from django.utils import timezone
from django.utils.html import format_html
from django.utils.timesince import timesince

from holacache.money import in_dollars

register = template.Library()
UNKNOWN = "\N{EM DASH}"
_with_year = ContextVar("with_year", default=False)
_MINUTE_SECONDS = 60
_HOUR_SECONDS = 3600


@contextmanager
def always_with_year() -> Iterator[None]:
    """Make `moment` give the year even for this year's times, in a document that is read in a later year."""
    token = _with_year.set(True)
    try:
        yield
    finally:
        _with_year.reset(token)


@register.filter
def dollars(amount: Decimal | str | None) -> str:
    if amount is None:
        return UNKNOWN
    return in_dollars(amount, minus_sign="\N{MINUS SIGN}")


@register.filter
def rate(amount: Decimal | str | None) -> str:
    """A price, which is never rounded, with at least two decimal places."""
    if amount is None:
        return UNKNOWN
    whole, _, fraction = f"{Decimal(amount):,f}".partition(".")
    decimals = fraction.rstrip("0").ljust(2, "0")
    return f"${whole}.{decimals}"


@register.filter
def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    return f"{share:.1%}"


@register.filter
def number(count: int | None) -> str:
    if count is None:
        return UNKNOWN
    return f"{count:,}"


@register.filter
def counted(count: int, noun: str) -> str:
    """Such as "1 call" or "1,200 calls"."""
    return f"{count:,} {noun}{pluralize(count)}"


@register.filter
def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds >= _HOUR_SECONDS:
        return f"{round(seconds / _HOUR_SECONDS, 1):g} h"
    if seconds >= _MINUTE_SECONDS:
        return f"{round(seconds / _MINUTE_SECONDS, 1):g} min"
    return f"{round(seconds, 1):g} s"


@register.filter
def moment(time: datetime | None) -> str:
    """A time in the viewer's zone, such as 25 Dec, 10:00. The year is left out if it is this one."""
    if time is None:
        return UNKNOWN
    try:
        local = timezone.localtime(time)
    except OverflowError:
        # East of Greenwich, the end of the year 9999 is in a year that has no date.
        return f"{time.day} {time:%b %Y, %H:%M} UTC"
    date = f"{local.day} {local:%b}"
    if _with_year.get() or local.year != timezone.localtime().year:
        date += f" {local.year}"
    return f"{date}, {local:%H:%M}"


@register.filter
def ago(time: datetime | None) -> str:
    """How long ago, as HTML, with the exact time as its tooltip."""
    if time is None:
        return "never"
    if (timezone.now() - time).total_seconds() < _MINUTE_SECONDS:
        words = "just now"
    else:
        words = f"{timesince(time, depth=1)} ago"
    return format_html('<time datetime="{}" title="{}">{}</time>', time.isoformat(), moment(time), words)
