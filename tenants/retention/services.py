"""Changes how long a tenant's data is kept."""

from msgspec import Struct

from tenants.ledger.changes import Actor, audited_change
from tenants.workspaces.models import Tenant


class Retention(Struct):
    """Raw events count from their arrival, and rollups from the time of their calls."""

    raw_event_days: int
    rollup_months: int

    @classmethod
    def of(cls, tenant: Tenant) -> "Retention":
        return cls(tenant.raw_event_days, tenant.rollup_months)


def set_retention(actor: Actor, **periods: int) -> Retention:
    """Set the periods that are given, by the names of `Retention`'s fields. Only a real change is recorded."""
    with audited_change(actor) as change:
        before = Retention.of(change.tenant)
        Tenant.objects.update(**periods)
        after = Retention.of(Tenant.objects.get())
        if after != before:
            change.record("retention.changed", f"tenant:{change.tenant.slug}", before, after)
    return after
