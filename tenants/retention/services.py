"""Changes how long a tenant's data is kept."""

from msgspec import Struct

from tenants.ledger.changes import Actor, audited_change
from tenants.workspaces.models import Tenant

# Unless a tenant sets their time, receipts last as long as its rollups, and at least this long.
_FEWEST_DEFAULT_RECEIPT_MONTHS = 25


class Retention(Struct):
    """Raw events and receipts count from their arrival, and rollups from the time of their calls."""

    raw_event_days: int
    rollup_months: int
    receipt_months: int

    @classmethod
    def of(cls, tenant: Tenant) -> "Retention":
        default_receipt_months = max(tenant.rollup_months, _FEWEST_DEFAULT_RECEIPT_MONTHS)
        return cls(tenant.raw_event_days, tenant.rollup_months, tenant.receipt_months or default_receipt_months)


def set_retention(actor: Actor, **periods: int | None) -> Retention:
    """Set the periods that are given, by the names of `Retention`'s fields. Only a real change is recorded."""
    with audited_change(actor) as change:
        before = Retention.of(change.tenant)
        Tenant.objects.update(**periods)
        after = Retention.of(Tenant.objects.get())
        if after != before:
            change.record("retention.changed", f"tenant:{change.tenant.slug}", before, after)
    return after
