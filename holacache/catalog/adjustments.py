"""What changes the cost of one call from its price's own rates, whichever price and service tier that is."""

import re
from decimal import Decimal
from typing import NamedTuple, Protocol

from holacache_client.rules.model_ids import spellings


class Adjustment(NamedTuple):
    """A factor on every rate."""

    name: str
    factor: Decimal


NOT_BILLED = Adjustment("not billed", Decimal(0))
# https://platform.claude.com/docs/en/about-claude/pricing#data-residency-pricing
US_ONLY = Adjustment("US-only inference", Decimal("1.1"))
_FIRST_CLAUDE_WITH_US_ONLY = (4, 6)
# Bedrock and Vertex sell regions under model ids or endpoints, and their surcharge is in the price itself.
_HOSTS_AT_ANTHROPICS_PRICES = ("anthropic", "azure")
_CLAUDE_VERSION = re.compile(r"claude-[a-z]+-(?P<major>\d+)(-(?P<minor>\d{1,2}))?")


class BilledCall(Protocol):
    """An event, as it was sent or as it is stored."""

    billed: bool | None
    inference_geo: str | None


def adjustment_of(provider: str, model: str, call: BilledCall) -> Adjustment | None:
    if call.billed is False:
        return NOT_BILLED
    if call.inference_geo == "us" and charges_for_us_only(provider, model):
        return US_ONLY
    return None


def discount_of(percent: Decimal) -> Adjustment | None:
    if not percent:
        return None
    return Adjustment(f"{percent}% discount", 1 - percent / 100)


def combined(first: Adjustment | None, second: Adjustment | None) -> Adjustment | None:
    if first is None or second is None:
        return first or second
    return Adjustment(f"{first.name}, {second.name}", first.factor * second.factor)


def charges_for_us_only(provider: str, model: str) -> bool:
    plainest_name = spellings(provider, model)[-1]
    version = _CLAUDE_VERSION.match(plainest_name)
    if version is None or provider not in _HOSTS_AT_ANTHROPICS_PRICES:
        return False
    return (int(version["major"]), int(version["minor"] or 0)) >= _FIRST_CLAUDE_WITH_US_ONLY


def sells_claude_at_list_price(provider: str, model: str) -> bool:
    """Claude Code's estimate knows neither another vendor's prices nor a cloud's regional ones."""
    return provider in _HOSTS_AT_ANTHROPICS_PRICES and "claude" in model
