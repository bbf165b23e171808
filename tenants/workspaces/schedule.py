"""When each tenant is next due for its periodic check. A tenant in which nothing changes is seldom due."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Count, Min, QuerySet
from django.utils import timezone
from django_scopes import scopes_disabled

from tenants.workspaces.models import Tenant

# A choice: after this long, a check whose worker has died is started again.
_CLAIM_LASTS = timedelta(minutes=5)


class Claim(NamedTuple):
    tenant_id: int
    ends_at: datetime


class Backlog(NamedTuple):
    tenants: int
    longest_wait: timedelta


def check_within(tenant_id: int, delay: timedelta) -> None:
    """Bring the next check forward, if it is further off than that."""
    due_at = timezone.now() + delay
    later = Tenant.objects.filter(id=tenant_id, check_due_at__gt=due_at)
    # A look first, since a change takes SQLite's one write lock.
    if later.exists():
        later.update(check_due_at=due_at)


def _due() -> QuerySet[Tenant]:
    return Tenant.objects.filter(check_due_at__lte=timezone.now())


@scopes_disabled()  # type: ignore[untyped-decorator]
def backlog() -> Backlog:
    found = _due().aggregate(tenants=Count("id"), first=Min("check_due_at"))
    now = timezone.now()
    return Backlog(found["tenants"], now - (found["first"] or now))


@scopes_disabled()  # type: ignore[untyped-decorator]
def claim_longest_due() -> Claim | None:
    while first := _due().order_by("check_due_at").values_list("id", "check_due_at").first():
        tenant_id, due_at = first
        claim = Claim(tenant_id, timezone.now() + _CLAIM_LASTS)
        if Tenant.objects.filter(id=tenant_id, check_due_at=due_at).update(check_due_at=claim.ends_at):
            return claim
    return None


def finish_check(claim: Claim, next_due_at: datetime) -> None:
    """If the tenant changed during the check, the earlier time that the change set is kept."""
    Tenant.objects.filter(id=claim.tenant_id, check_due_at=claim.ends_at).update(check_due_at=next_due_at)
