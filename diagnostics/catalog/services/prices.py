"""Adds a tenant's own prices, and describes stored ones."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec.structs import asdict

from diagnostics.pipeline.reprocessing import request_reprocessing
from diagnostics.pricing.book import decode_price
from diagnostics.pricing.models import PriceSnapshot
from holacache.catalog.prices import Price
from tenants.ledger.changes import Actor, audited_change


class PriceInfo(Price, frozen=True, kw_only=True):
    """Rates are US dollars per million tokens."""

    id: str
    provider: str
    model: str
    origin: Literal["shipped", "tenant"]
    source: str | None
    created_at: datetime

    @classmethod
    def of(cls, row: PriceSnapshot) -> "PriceInfo":
        origin: Literal["shipped", "tenant"] = "tenant"
        if row.fingerprint:
            origin = "shipped"
        return cls(
            **asdict(decode_price(row.definition)),
            id=str(row.uid),
            provider=row.provider,
            model=row.model,
            origin=origin,
            source=row.source,
            created_at=row.created_at,
        )


def add_price(actor: Actor, provider: str, model: str, price: Price, source: str | None = None) -> PriceInfo:
    """Store a price, and have the job reprice the events for which it is now the one in force."""
    with audited_change(actor) as change:
        row = PriceSnapshot.objects.create(
            tenant=change.tenant,
            provider=provider,
            model=model,
            definition=msgspec.json.encode(price).decode(),
            source=source,
            created_at=change.time,
        )
        request_reprocessing(provider, price.effective_from)
        info = PriceInfo.of(row)
        change.record("price.added", f"price:{info.id}", after=info)
    return info
