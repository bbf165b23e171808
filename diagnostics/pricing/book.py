"""Which price is in force for a call."""

import hashlib
from dataclasses import dataclass
from datetime import datetime

import msgspec
from django.utils import timezone

from diagnostics.pricing.models import PriceSnapshot
from holacache.catalog.capabilities import SHIPPED_CATALOG
from holacache.catalog.prices import Price, by_precedence
from holacache.catalog.shipped_prices import SOURCE, shipped_prices
from holacache_client.rules.capabilities import Capabilities
from holacache_client.rules.model_ids import spellings

decode_price = msgspec.json.Decoder(Price).decode


@dataclass
class StoredPrice:
    provider: str
    model: str
    price: Price
    shipped: bool
    # None for a shipped price that has priced nothing yet.
    id: int | None = None
    uid: str | None = None


def stored_prices() -> dict[int, StoredPrice]:
    """By id, in the order in which they were added."""
    return {
        row.id: StoredPrice(
            row.provider, row.model, decode_price(row.definition), bool(row.fingerprint), row.id, str(row.uid)
        )
        for row in PriceSnapshot.objects.order_by("id")
    }


class PriceBook:
    """The prices of the tenant in scope. Without `stores`, a shipped price gets a made-up id and is not saved."""

    def __init__(self, tenant_id: int, catalog: Capabilities, stores: bool = False) -> None:
        self._tenant_id, self.catalog, self._stores = tenant_id, catalog, stores
        self.by_id = stored_prices()
        self._candidates: dict[tuple[str, str], list[StoredPrice]] = {}

    def in_force(
        self, provider: str, model: str, time: datetime, service_tier: str | None, had: int | None
    ) -> StoredPrice | None:
        """`had` is the price that the call has so far. An upgrade's new list prices do not replace it."""
        if (provider, model) not in self._candidates:
            self._candidates[provider, model] = self._in_lookup_order(provider, model)
        for stored_price in self._candidates[provider, model]:
            if stored_price.price.applies(time, service_tier):
                old = self.by_id[had] if had else None
                if old and old.shipped and stored_price.shipped and old.model == stored_price.model:
                    return old
                if stored_price.id is None:
                    self._keep(stored_price)
                return stored_price
        return None

    def _in_lookup_order(self, provider: str, model: str) -> list[StoredPrice]:
        """The tenant's exact id, the shipped exact id, the tenant's alias, then the shipped alias."""
        canonical = self.catalog.canonical(provider, model)
        # What the tenant says that a name means beats what the name suggests.
        renamed = canonical != SHIPPED_CATALOG.canonical(provider, model) and canonical not in spellings(
            provider, model
        )
        row = self.catalog.find(provider, model)
        names = list(dict.fromkeys([*spellings(provider, model), canonical, *(row.aliases if row else ())]))
        exact = [model] if shipped_prices(provider, model).exact and not renamed else []
        groups = [
            self._own(provider, model),
            *[self._shipped(provider, name) for name in exact],
            *[self._own(provider, name) for name in names[1:]],
            self._shipped(provider, canonical if renamed else model),
        ]
        # The sort is stable, so of two equals the later added comes first.
        return [each for group in groups for each in sorted(group, key=lambda t: by_precedence(t.price))[::-1]]

    def _own(self, provider: str, model: str) -> list[StoredPrice]:
        return [t for t in self.by_id.values() if not t.shipped and (t.provider, t.model) == (provider, model)]

    def _shipped(self, provider: str, model: str) -> list[StoredPrice]:
        return [StoredPrice(provider, model, price, shipped=True) for price in shipped_prices(provider, model).prices]

    def _keep(self, stored_price: StoredPrice) -> None:
        stored_price.id = self._store(stored_price) if self._stores else -len(self.by_id) - 1
        self.by_id.setdefault(stored_price.id, stored_price)

    def _store(self, stored_price: StoredPrice) -> int:
        definition = msgspec.json.encode(stored_price.price).decode()
        fingerprint = hashlib.sha256(f"{stored_price.provider} {stored_price.model} {definition}".encode()).hexdigest()
        fields = {
            "provider": stored_price.provider,
            "model": stored_price.model,
            "definition": definition,
            "source": SOURCE,
        }
        row, _ = PriceSnapshot.objects.get_or_create(
            tenant_id=self._tenant_id, fingerprint=fingerprint, defaults=fields | {"created_at": timezone.now()}
        )
        return row.id
