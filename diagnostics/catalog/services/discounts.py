"""Adds a tenant's discounts on list prices."""

from datetime import datetime
from decimal import Decimal

from msgspec import Struct

from diagnostics.pipeline.reprocessing import request_reprocessing
from diagnostics.pricing.models import Discount
from holacache.catalog.prices import plain_decimal
from tenants.ledger.changes import Actor, audited_change


class DiscountInfo(Struct):
    id: str
    provider: str
    percent: str
    effective_from: datetime
    created_at: datetime

    @classmethod
    def of(cls, row: Discount) -> "DiscountInfo":
        return cls(str(row.uid), row.provider, row.percent, row.effective_from, row.created_at)


def add_discount(actor: Actor, provider: str, percent: Decimal, effective_from: datetime) -> DiscountInfo:
    """Store a discount, and have the job reprice the events that it applies to."""
    with audited_change(actor) as change:
        row = Discount.objects.create(
            tenant=change.tenant,
            provider=provider,
            percent=plain_decimal(percent),
            effective_from=effective_from,
            created_at=change.time,
        )
        request_reprocessing(provider, effective_from)
        info = DiscountInfo.of(row)
        change.record("discount.added", f"discount:{info.id}", after=info)
    return info
