"""Converts one of genai-prices' prices into one of ours, and adds the cache rates that it lacks."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING

from holacache.catalog.prices import Price, Rates, Tier

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

AZURE_BILLS_12H_FROM = datetime(2026, 11, 1, tzinfo=UTC)
# A size of input that is below every tier.
_BELOW_ALL_TIERS = -1

# TTLs in seconds: Anthropic's two, then OpenAI's two.
_FIVE_MINUTES = 300
_HOUR = 3600
_HALF_HOUR = 1800
_TWELVE_HOURS = 43200

# The vendors' published rates that the library lacks, as multiples of the standard input rate.
_CLAUDE_READ_DIVISOR = 10
_CLAUDE_5M_WRITE_FACTOR = Decimal("1.25")
_CLAUDE_1H_WRITE_FACTOR = 2
_GPT_30M_WRITE_FACTOR = Decimal("1.25")
_GPT_12H_WRITE_FACTOR = Decimal("2.5")


def price_from_library(provider: str, info: "ModelInfo", listed: "ModelPrice", start: datetime) -> Price:
    """Turn one of the library's prices into one of ours, with the corrections."""

    def rates_above(size: int) -> Rates:
        plain = _rate_above(listed.input_mtok, size) or Decimal(0)
        read = _rate_above(listed.cache_read_mtok, size)
        short_write = _rate_above(listed.cache_write_mtok, size)
        long_write = _rate_above(listed.cache_write_1h_mtok, size)
        output = _rate_above(listed.output_mtok, size)
        if provider == "openrouter":
            if "claude" in info.id and read is None:
                # OpenRouter passes on Anthropic's rates, and the library lacks them for the Claude 3 models.
                read = plain / _CLAUDE_READ_DIVISOR
                short_write = plain * _CLAUDE_5M_WRITE_FACTOR
            if "gemini" in info.id and short_write is not None and short_write < plain:
                # The listed rate is five minutes of storage, which is billed on top of the input.
                short_write += plain
        writes = _write_rates(provider, info.id, start, plain, short_write, long_write)
        return Rates(input=plain, cache_read=read, cache_write=writes, output=output)

    tiers = [Tier(size, rates_above(size)) for size in _tier_sizes(listed)]
    return Price(effective_from=start, per_million=rates_above(_BELOW_ALL_TIERS), tiers=tiers)


def _tier_sizes(listed: "ModelPrice") -> list[int]:
    """The sizes of input at which any rate changes. The library gives each rate tiers of its own."""
    rates = (
        listed.input_mtok,
        listed.cache_read_mtok,
        listed.cache_write_mtok,
        listed.cache_write_1h_mtok,
        listed.output_mtok,
    )
    sizes: set[int] = set()
    for rate in rates:
        sizes.update(tier.start for tier in getattr(rate, "tiers", []))
    return sorted(sizes)


def _rate_above(rate: "Decimal | TieredPrices | None", size: int) -> Decimal | None:
    """What one of the library's rates, flat or tiered, is for input above a size."""
    if rate is None or isinstance(rate, Decimal):
        return rate
    for tier in reversed(rate.tiers):
        if tier.start <= size:
            return tier.price
    return rate.base


def _write_rates(
    provider: str, model: str, start: datetime, plain: Decimal, short_write: Decimal | None, long_write: Decimal | None
) -> dict[int, Decimal]:
    """The write rates by TTL. The library has no 12-hour rate, and lacks Claude's 1-hour rate at some hosts."""
    if short_write is None:
        return {}
    if "gpt-" in model:
        if short_write < plain:
            # The library lacks the write rate of this size of input.
            short_write = plain * _GPT_30M_WRITE_FACTOR
        if provider == "azure" and start < AZURE_BILLS_12H_FROM:
            return {_HALF_HOUR: short_write}
        return {_HALF_HOUR: short_write, _TWELVE_HOURS: plain * _GPT_12H_WRITE_FACTOR}
    if long_write is None and "claude" in model:
        long_write = plain * _CLAUDE_1H_WRITE_FACTOR
    if long_write is None:
        return {_FIVE_MINUTES: short_write}
    return {_FIVE_MINUTES: short_write, _HOUR: long_write}
