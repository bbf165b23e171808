"""A price, and the arithmetic that turns tokens into money without rounding."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from decimal import Context, Decimal, Inexact, localcontext

from msgspec import Struct
from msgspec.structs import replace

from holacache_client.rules.writes import UNSTATED_TTL

# Wide enough for any sum of allowed counts and rates; if it were not, it would raise and not round.
EXACT = Context(prec=80, traps=[Inexact])
# Rates are per million tokens, so an amount's decimal point moves left by six places.
_PER_MILLION_EXPONENT = -6


class Rates(Struct, frozen=True, omit_defaults=True):
    """US dollars per million tokens. A kind of input with no rate of its own is billed as plain input."""

    input: Decimal
    cache_read: Decimal | None = None
    # By TTL, in seconds.
    cache_write: dict[int, Decimal] = {}
    output: Decimal | None = None

    @property
    def read(self) -> Decimal:
        if self.cache_read is None:
            return self.input
        return self.cache_read

    def write(self, ttl: int) -> Decimal:
        """The rate of a write at a TTL. An unstated TTL is billed as the shortest."""
        if not self.cache_write:
            return self.input
        return self.cache_write[ttl or min(self.cache_write)]

    def has_write_rates(self, ttls: Iterable[int]) -> bool:
        """Whether each of the TTLs has a rate. Billing one at another TTL's rate would be wrong by up to half."""
        if not self.cache_write:
            return True
        return all(ttl == UNSTATED_TTL or ttl in self.cache_write for ttl in ttls)


class Tier(Struct, frozen=True):
    """The rates for a call whose whole input, cached tokens included, is above a size."""

    above_input_tokens: int
    per_million: Rates


class Window(Struct, frozen=True):
    """The hours in which a peak price applies: minutes of the UTC day, on the first `days` days from Monday."""

    from_minute: int
    to_minute: int
    days: int = 7

    def holds(self, time: datetime) -> bool:
        time = time.astimezone(UTC)
        minute_of_day = time.hour * 60 + time.minute
        return time.weekday() < self.days and self.from_minute <= minute_of_day < self.to_minute


class Price(Struct, frozen=True, kw_only=True):
    """A model's rates from a time on. A service tier or windows, if given, limit the calls that it applies to."""

    effective_from: datetime
    per_million: Rates
    # In rising order.
    tiers: list[Tier] = []
    service_tier: str | None = None
    windows: list[Window] = []

    def applies(self, time: datetime, service_tier: str | None) -> bool:
        if time < self.effective_from or self.service_tier not in (None, service_tier):
            return False
        return not self.windows or any(window.holds(time) for window in self.windows)

    def tier_for(self, total_input: int) -> int:
        """The number of the tier that a call of this size falls in: 0 for the base rates, and from 1 for the tiers."""
        # For speed: this runs for every call, and most prices have no tiers.
        if not self.tiers:
            return 0
        return sum(total_input > tier.above_input_tokens for tier in self.tiers)

    def rates(self, tier: int) -> Rates:
        """The rates of a tier, as `tier_for` numbers them."""
        if not tier:
            return self.per_million
        return self.tiers[tier - 1].per_million


def by_precedence(price: Price) -> tuple[bool, datetime, bool]:
    """Of the prices that apply to a call, the greatest by this key is in force."""
    return (price.service_tier is not None, price.effective_from, bool(price.windows))


def scaled(price: Price, factor: Decimal, read_factor: Decimal | None = None) -> Price:
    """A price with every rate multiplied by `factor`. Reads take `read_factor`, if it is given."""

    def scale(rates: Rates) -> Rates:
        return Rates(
            input=EXACT.multiply(rates.input, factor),
            cache_read=_scaled_rate(rates.cache_read, read_factor or factor),
            cache_write={ttl: EXACT.multiply(rate, factor) for ttl, rate in rates.cache_write.items()},
            output=_scaled_rate(rates.output, factor),
        )

    tiers = [Tier(tier.above_input_tokens, scale(tier.per_million)) for tier in price.tiers]
    return replace(price, per_million=scale(price.per_million), tiers=tiers)


def _scaled_rate(rate: Decimal | None, factor: Decimal) -> Decimal | None:
    if not rate:
        return rate
    return EXACT.multiply(rate, factor)


def cost_and_savings(rates: Rates, uncached: int, read: int, writes: Mapping[int, int]) -> tuple[Decimal, Decimal]:
    """What the input cost, and how much less that is than all of it at the plain rate."""
    with localcontext(EXACT):
        write_cost = sum(tokens * rates.write(ttl) for ttl, tokens in writes.items())
        cost = uncached * rates.input + read * rates.read + write_cost
        cost_without_cache = (uncached + read + sum(writes.values())) * rates.input
        savings = cost_without_cache - cost
        return cost.scaleb(_PER_MILLION_EXPONENT), savings.scaleb(_PER_MILLION_EXPONENT)


def output_cost(rates: Rates, tokens: int) -> Decimal:
    """Nothing if the price has no rate for output, since the input's rate would be several times too low."""
    return EXACT.multiply(tokens, rates.output or 0).scaleb(_PER_MILLION_EXPONENT, EXACT)


def plain_decimal(amount: Decimal) -> str:
    """Every digit, with no exponent and no trailing zeros, so that equal amounts are equal strings."""
    if not amount:
        return "0"
    return f"{amount.normalize(EXACT):f}"
