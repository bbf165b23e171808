"""Which price is in force for a call."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cached_property

import msgspec
from django.utils import timezone

from diagnostics.pricing.models import Discount, PriceSnapshot
from holacache.catalog.adjustments import Adjustment, combined, discount_of
from holacache.catalog.prices import Price, by_precedence, scaled
from holacache.catalog.shipped_prices import SOURCE, shipped_prices
from holacache_client.rules.capabilities import Capabilities
from holacache_client.rules.model_ids import spellings
from holacache_client.rules.shipped_capabilities import SHIPPED_CATALOG

decode_price = msgspec.json.Decoder(Price).decode


@dataclass
class StoredPrice:
    """A model's price: either a shipped list price, or one that the tenant added."""

    provider: str
    model: str
    price: Price
    shipped: bool
    # None for a shipped price that has priced nothing yet.
    id: int | None = None
    uid: str | None = None
    # For a price that is another one times an adjustment, that other one's id.
    base_id: int | None = None


def stored_prices() -> dict[int, StoredPrice]:
    """The prices of the tenant in scope, by id, in the order in which they were added."""
    prices = {}
    for row in PriceSnapshot.objects.order_by("id"):
        prices[row.id] = StoredPrice(
            provider=row.provider,
            model=row.model,
            price=decode_price(row.definition),
            shipped=bool(row.fingerprint),
            id=row.id,
            uid=str(row.uid),
            base_id=row.base_id,
        )
    return prices


class PriceBook:
    """The prices of the tenant in scope.

    With `saves_shipped`, a shipped price is saved when it first prices a call. Without, it gets a made-up id.
    """

    def __init__(self, tenant_id: int, catalog: Capabilities, saves_shipped: bool = False) -> None:
        self.catalog = catalog
        self.by_id = stored_prices()
        self._tenant_id = tenant_id
        self._saves_shipped = saves_shipped
        # By provider and model.
        self._candidates: dict[tuple[str, str], list[StoredPrice]] = {}
        # By the id of the base price.
        self._adjusted: dict[tuple[int | None, Adjustment], StoredPrice] = {}

    def in_force(
        self, provider: str, model: str, time: datetime, service_tier: str | None, earlier_price_id: int | None
    ) -> StoredPrice | None:
        """The price of a call, or None if none applies. `earlier_price_id` is the price that it has so far."""
        if (provider, model) not in self._candidates:
            self._candidates[provider, model] = self._in_lookup_order(provider, model)
        for candidate in self._candidates[provider, model]:
            if not candidate.price.applies(time, service_tier):
                continue
            if earlier_price_id:
                earlier = self._unadjusted(earlier_price_id)
                if earlier.shipped and candidate.shipped and earlier.model == candidate.model:
                    # An upgrade's new list prices do not replace the one that a call already has.
                    return earlier
            if candidate.id is None:
                self._assign_id(candidate, SOURCE)
            return candidate
        return None

    @cached_property
    def _discounts(self) -> list[Discount]:
        """The first that applies is in force."""
        return list(Discount.objects.order_by("-effective_from", "-id"))

    def _discount(self, provider: str, time: datetime) -> Adjustment | None:
        for discount in self._discounts:
            if discount.provider == provider and discount.effective_from <= time:
                return discount_of(Decimal(discount.percent))
        return None

    def adjusted(self, base: StoredPrice, adjustment: Adjustment | None, time: datetime) -> StoredPrice:
        """A price from `in_force`, times the adjustment, and less any discount on list prices at that time.

        Rollups keep tokens by price, so a price that this changes has an id of its own.
        """
        if base.shipped:
            adjustment = combined(adjustment, self._discount(base.provider, time))
        if adjustment is None:
            return base
        key = (base.id, adjustment)
        if key not in self._adjusted:
            price = scaled(base.price, adjustment.factor)
            derived = StoredPrice(base.provider, base.model, price, shipped=True, base_id=base.id)
            self._assign_id(derived, source=adjustment.name)
            self._adjusted[key] = derived
        return self._adjusted[key]

    def _unadjusted(self, price_id: int) -> StoredPrice:
        stored_price = self.by_id[price_id]
        return self.by_id[stored_price.base_id or price_id]

    def _in_lookup_order(self, provider: str, model: str) -> list[StoredPrice]:
        """Every price that could apply to a model. The first that does is in force."""
        candidates: list[StoredPrice] = []
        for prices in self._prices_by_source(provider, model):
            # The sort is stable, so of two equals the later added comes first once it is reversed.
            rising = sorted(prices, key=lambda stored_price: by_precedence(stored_price.price))
            candidates += reversed(rising)
        return candidates

    def _prices_by_source(self, provider: str, model: str) -> list[list[StoredPrice]]:
        """The prices of the tenant's exact id, the shipped exact id, the tenant's aliases, then the shipped alias."""
        canonical = self.catalog.canonical(provider, model)
        # What the tenant says that a name means beats what the name suggests.
        differs_from_shipped = canonical != SHIPPED_CATALOG.canonical(provider, model)
        is_renamed = differs_from_shipped and canonical not in spellings(provider, model)

        sources = [self._own(provider, model)]
        if shipped_prices(provider, model).exact and not is_renamed:
            sources.append(self._shipped(provider, model))
        for alias in self._aliases(provider, model, canonical):
            sources.append(self._own(provider, alias))
        if is_renamed:
            sources.append(self._shipped(provider, canonical))
        else:
            sources.append(self._shipped(provider, model))
        return sources

    def _aliases(self, provider: str, model: str, canonical: str) -> list[str]:
        """The model's other names, the closest first."""
        names = [*spellings(provider, model), canonical]
        if capability := self.catalog.find(provider, model):
            names += capability.aliases
        # The first spelling is the id itself.
        _, *aliases = dict.fromkeys(names)
        return aliases

    def _own(self, provider: str, model: str) -> list[StoredPrice]:
        """The prices that the tenant added for exactly this name."""
        return [
            stored_price
            for stored_price in self.by_id.values()
            if not stored_price.shipped and stored_price.provider == provider and stored_price.model == model
        ]

    def _shipped(self, provider: str, model: str) -> list[StoredPrice]:
        return [StoredPrice(provider, model, price, shipped=True) for price in shipped_prices(provider, model).prices]

    def _assign_id(self, stored_price: StoredPrice, source: str) -> None:
        if self._saves_shipped:
            stored_price.id = self._save(stored_price, source)
        else:
            # Negative, so that it is no row's id.
            stored_price.id = -len(self.by_id) - 1
        self.by_id.setdefault(stored_price.id, stored_price)

    def _save(self, stored_price: StoredPrice, source: str) -> int:
        """Save a shipped price, unless it is saved already. Returns its row's id."""
        definition = msgspec.json.encode(stored_price.price).decode()
        identity = f"{stored_price.provider} {stored_price.model} {definition}"
        if stored_price.base_id:
            identity += f" {stored_price.base_id} {source}"
        row, _ = PriceSnapshot.objects.get_or_create(
            tenant_id=self._tenant_id,
            fingerprint=hashlib.sha256(identity.encode()).hexdigest(),
            defaults={
                "provider": stored_price.provider,
                "model": stored_price.model,
                "definition": definition,
                "source": source,
                "base_id": stored_price.base_id,
                "created_at": timezone.now(),
            },
        )
        return row.id
