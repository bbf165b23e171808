"""List prices, from the pinned genai-prices, corrected where it is known to misprice without saying so."""

from datetime import UTC, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from holacache.catalog.equivalents import equivalent_of
from holacache.catalog.library_rates import AZURE_BILLS_12H_FROM, price_from_library
from holacache.catalog.prices import Price, Window, by_precedence, scaled
from holacache_client.rules.model_ids import spellings
from holacache_client.rules.shipped_capabilities import SHIPPED_CATALOG

if TYPE_CHECKING:
    from genai_prices.types import ConditionalPrice, ModelInfo, ModelPrice, Provider

# Stored with each snapshot, to say where it came from.
SOURCE = "genai-prices 0.4.0, corrections 2"

_ALWAYS = datetime(1970, 1, 1, tzinfo=UTC)
# The library's ids for the providers that it names differently.
_LIBRARY_PROVIDERS = {"bedrock": "aws", "vertex": "google"}

# How the library's variants are selected, by the `service_tier` that events carry.
_SERVICE_TIERS = {
    "batch": [{"processing": "batch"}],
    "flex": [{"service_tier": "flex"}],
    "priority": [{"service_tier": "priority"}],
    "fast": [{"service_tier": "fast"}, {"speed": "fast"}],
    "ultrafast": [{"service_tier": "ultrafast"}],
}
# A choice: the decimal places kept in the ratio of a service tier's rate to the standard one.
_RATIO_PLACES = 4
# A choice: far more than the models in the catalog, yet bounded, since senders choose the names.
_CACHED_MODELS = 4096

# The vendors' published rates that the library lacks, as multiples of the standard or off-peak ones.
_GEMINI_PRIORITY_FACTOR = Decimal("1.8")
_DEEPSEEK_PEAK_FACTOR = Decimal(2)
_NOVA_TIER_FACTORS = {"flex": Decimal("0.5"), "priority": Decimal("1.75")}
_NOVA_MODELS_WITH_TIERS = ("amazon.nova-pro-", "amazon.nova-premier-", "amazon.nova-2-lite-")

_GEMINI_API_REROUTES_FROM = datetime(2026, 12, 1, tzinfo=UTC)
_DEEPSEEK_V4_PEAK_FROM = datetime(2026, 8, 17, tzinfo=UTC)
_DEEPSEEK_WEEKENDS_OFF_PEAK_FROM = datetime(2026, 8, 23, tzinfo=UTC)
# 01:00 to 04:00 and 06:00 to 10:00, UTC.
_DEEPSEEK_V4_PEAK_WINDOWS = [Window(1 * 60, 4 * 60), Window(6 * 60, 10 * 60)]
_MONDAY_TO_FRIDAY = 5


class ShippedPrices(NamedTuple):
    prices: list[Price]
    # Whether the id is the model's own, not another name for it.
    exact: bool


class _LibraryModel(NamedTuple):
    info: "ModelInfo"
    # False if the host merely resells it, and the library falls back on the vendor's prices.
    is_hosts_own: bool


class _Peak(NamedTuple):
    """The library's rates for some hours of each day."""

    window: Window
    rates: "ModelPrice"


@lru_cache(maxsize=_CACHED_MODELS)
def shipped_prices(provider: str, model: str) -> ShippedPrices:
    """Every list price that a model has had or will have. None at all for a model that is not known."""
    canonical = SHIPPED_CATALOG.canonical(provider, model)
    found = _find_in_library(provider, [*spellings(provider, model), canonical])
    is_catalog_id = canonical == model and SHIPPED_CATALOG.find(provider, model) is not None
    if found is None:
        return ShippedPrices(_equivalent_prices(provider, model, canonical), exact=is_catalog_id)
    info, is_hosts_own = found
    prices = _standard_prices(provider, info)
    # A host that merely resells the model, as Azure does, has not been checked for the vendor's discounts.
    if is_hosts_own:
        prices += _service_tier_prices(provider, info, prices)
    # The library has one list for both of Google's hosts, and only the Gemini API bills 2.5 Pro as a newer model.
    if (provider, info.id) == ("vertex", "gemini-2.5-pro"):
        prices = [price for price in prices if price.effective_from < _GEMINI_API_REROUTES_FROM]
    return ShippedPrices(prices, exact=is_catalog_id or model == info.id)


def _equivalent_prices(provider: str, model: str, canonical: str) -> list[Price]:
    equivalent = equivalent_of(provider, model, canonical)
    if equivalent is None:
        return []
    prices = shipped_prices(equivalent.provider, equivalent.model).prices
    if equivalent.provider != provider:
        # A host has not been checked for the vendor's service tiers.
        prices = [price for price in prices if price.service_tier is None]
    return [scaled(price, equivalent.factor) for price in prices]


def list_price(provider: str, model: str, at: datetime, service_tier: str | None) -> Price | None:
    """The list price in force for a call, if there is one."""
    prices = shipped_prices(provider, model).prices
    applying = [price for price in prices if price.applies(at, service_tier)]
    return max(applying, key=by_precedence, default=None)


def load_price_library() -> "list[Provider]":
    # Imported here because it takes about a second and 60 MB, which a process that prices nothing should not pay.
    from genai_prices.data import providers

    return providers


def _find_in_library(provider: str, names: list[str]) -> _LibraryModel | None:
    """The model with the first of the names that the library has a price for. The last name is the catalog's."""
    host = _library_provider(provider)
    if host is None:
        return None
    for name in names:
        info = host.find_model(name, all_providers=load_price_library())
        if info and info.get_prices(_ALWAYS).input_mtok is not None:
            return _LibraryModel(info, is_hosts_own=any(info is own for own in host.models))
    if provider == "bedrock":
        return _find_dated_bedrock_model(host, names[-1])
    return None


def _library_provider(provider: str) -> "Provider | None":
    library_id = _LIBRARY_PROVIDERS.get(provider, provider)
    for candidate in load_price_library():
        if candidate.id == library_id:
            return candidate
    return None


def _find_dated_bedrock_model(bedrock: "Provider", catalog_id: str) -> _LibraryModel | None:
    """Find a catalog row that the library knows only by an id with a date. A tenant's alias can lead to such a row."""
    for info in bedrock.models:
        # An id with no prefix is served in-region, so the regional price applies.
        if not info.id.startswith("regional."):
            continue
        if catalog_id in spellings("bedrock", info.id.removeprefix("regional.")):
            return _LibraryModel(info, is_hosts_own=True)
    return None


def _conditional_prices(info: "ModelInfo") -> "list[ConditionalPrice]":
    """The prices that hold from a date, or at some hours. The library gives a list only if there are any."""
    if isinstance(info.prices, list):
        return info.prices
    return []


def _change_dates(info: "ModelInfo") -> list[datetime]:
    """When each of a model's prices starts, in order."""
    constraints = [entry.constraint for entry in _conditional_prices(info)]
    constraints += [variant.constraint for variant in info.price_variants or []]
    dates = {_ALWAYS}
    for constraint in constraints:
        if day := getattr(constraint, "start_date", None):
            dates.add(datetime.combine(day, time.min, UTC))
    return sorted(dates)


def _standard_prices(provider: str, info: "ModelInfo") -> list[Price]:
    """The prices of calls with no service tier, peak hours included."""
    dates = _change_dates(info)
    if provider == "azure":
        dates = sorted({*dates, AZURE_BILLS_12H_FROM})
    # Midnight UTC is off-peak on every model that has peak hours.
    off_peak = _without_repeats([price_from_library(provider, info, info.get_prices(start), start) for start in dates])
    peaks = _peaks(info)
    if [peak.window for peak in peaks] == _DEEPSEEK_V4_PEAK_WINDOWS:
        return off_peak + _deepseek_v4_peaks(off_peak)
    latest_change = off_peak[-1].effective_from
    peak_prices = []
    for peak in peaks:
        price = price_from_library(provider, info, peak.rates, latest_change)
        peak_prices.append(replace(price, windows=[peak.window]))
    return off_peak + peak_prices


def _peaks(info: "ModelInfo") -> list[_Peak]:
    peaks = []
    for entry in _conditional_prices(info):
        hours = entry.constraint
        if hours is None or hasattr(hours, "start_date"):
            continue
        window = Window(_minute_of_day(hours.start_time), _minute_of_day(hours.end_time))
        peaks.append(_Peak(window, entry.prices))
    return peaks


def _minute_of_day(clock: time) -> int:
    return clock.hour * 60 + clock.minute


def _deepseek_v4_peaks(off_peak: list[Price]) -> list[Price]:
    """DeepSeek V4's peak prices. The library cannot say from when they hold, or that weekends are exempt."""
    later_changes = [price.effective_from for price in off_peak if price.effective_from > _DEEPSEEK_V4_PEAK_FROM]
    starts = sorted({_DEEPSEEK_V4_PEAK_FROM, _DEEPSEEK_WEEKENDS_OFF_PEAK_FROM, *later_changes})
    prices = []
    for start in starts:
        base = replace(_price_at(off_peak, start), effective_from=start)
        if base not in off_peak:
            # The off-peak price is restated so that it ends the previous period's peak.
            prices.append(base)
        windows = list(_DEEPSEEK_V4_PEAK_WINDOWS)
        if start >= _DEEPSEEK_WEEKENDS_OFF_PEAK_FROM:
            windows = [replace(window, days=_MONDAY_TO_FRIDAY) for window in windows]
        prices.append(replace(scaled(base, _DEEPSEEK_PEAK_FACTOR), windows=windows))
    return prices


def _service_tier_prices(provider: str, info: "ModelInfo", standard: list[Price]) -> list[Price]:
    """The prices of batch, flex and the other service tiers that a model has."""
    listed_contexts = [variant.when for variant in info.price_variants or []]
    by_tier: dict[str, list[Price]] = {}
    for service_tier, contexts in _SERVICE_TIERS.items():
        for context in contexts:
            if context in listed_contexts:
                by_tier[service_tier] = _variant_prices(provider, info, context, standard)
                break
    if "batch" in by_tier and info.id.startswith("gemini"):
        by_tier.setdefault("flex", by_tier["batch"])
        by_tier.setdefault("priority", [scaled(price, _GEMINI_PRIORITY_FACTOR) for price in standard])
    if any(name in info.id for name in _NOVA_MODELS_WITH_TIERS):
        for service_tier, factor in _NOVA_TIER_FACTORS.items():
            by_tier.setdefault(service_tier, [scaled(price, factor) for price in standard])
    prices = []
    for service_tier, tier_prices in by_tier.items():
        prices += [replace(price, service_tier=service_tier) for price in tier_prices]
    return prices


def _variant_prices(provider: str, info: "ModelInfo", context: dict[str, str], standard: list[Price]) -> list[Price]:
    """The prices of one of the library's variants, for all time.

    The library starts a variant on the day that it checked it. Before then, the same ratio to the standard is assumed.
    """
    dated = [
        price_from_library(provider, info, info.get_prices(start, context), start) for start in _change_dates(info)
    ]
    first = _first_that_differs(dated, standard)
    if first is None:
        return []
    standard_rates = _price_at(standard, first.effective_from).per_million
    if not standard_rates.input or not standard_rates.read:
        return []
    input_ratio = round(first.per_million.input / standard_rates.input, _RATIO_PLACES)
    # Reads have a ratio of their own: Gemini 3.1 Pro's get no batch discount.
    read_ratio = round(first.per_million.read / standard_rates.read, _RATIO_PLACES)
    earlier = [price for price in standard if price.effective_from < first.effective_from]
    assumed = [scaled(price, input_ratio, read_ratio) for price in earlier]
    listed = dated[dated.index(first) :]
    return _without_repeats(assumed + listed)


def _first_that_differs(prices: list[Price], standard: list[Price]) -> Price | None:
    for price in prices:
        if price.per_million != _price_at(standard, price.effective_from).per_million:
            return price
    return None


def _price_at(prices: list[Price], at: datetime) -> Price:
    started = [price for price in prices if price.effective_from <= at]
    return max(started, key=by_precedence)


def _without_repeats(prices: list[Price]) -> list[Price]:
    """Drop each price that differs from the one before in nothing but its date."""
    kept = prices[:1]
    for price in prices[1:]:
        if replace(price, effective_from=kept[-1].effective_from) != kept[-1]:
            kept.append(price)
    return kept
