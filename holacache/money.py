"""Amounts of money, as both the pages and the commands write them."""

from decimal import Decimal

_CENT = Decimal("0.01")


def in_dollars(amount: Decimal | str, minus_sign: str = "-") -> str:
    """Such as -$1,234.50. Less than a cent gets four decimal places, so that it does not read as nothing."""
    value = Decimal(amount)
    size = abs(value)
    places = 4 if 0 < size < _CENT else 2
    sign = minus_sign if value < 0 else ""
    return f"{sign}${size:,.{places}f}"
