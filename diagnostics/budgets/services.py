"""Adding budgets, and how each stands this month."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.utils import timezone
from msgspec import Struct

from diagnostics.budgets.forecast import FEWEST_DAYS, LOOK_BACK_DAYS, forecast, spent_this_month
from diagnostics.budgets.models import Budget
from diagnostics.reports.summary import timeseries
from diagnostics.storage.selection import Selection
from holacache.catalog.prices import plain_decimal
from holacache.months import utc_midnight
from holacache_client.rules.errors import FieldError
from tenants.errors import Conflict, Missing
from tenants.ledger.changes import Actor, audited_change
from tenants.privacy.erased_users import refuse_erased

# A choice, since each is summed in every check of the alerts.
MOST_BUDGETS = 200
# The share of a budget at which it first alerts.
WARNING_SHARE = Decimal("0.8")


class BudgetInfo(Struct):
    """For this UTC month. Where `forecast_usd` is null, `forecast_note` says why."""

    id: str
    monthly_usd: str
    workspace: str | None
    team: str | None
    user: str | None
    agent: str | None
    created_at: datetime
    spent_usd: str
    forecast_usd: str | None
    forecast_note: str | None

    @classmethod
    def of(cls, row: Budget) -> "BudgetInfo":
        today = timezone.now().date()
        first_day = min(today.replace(day=1), today - timedelta(days=LOOK_BACK_DAYS))
        days = timeseries(calls_of(row, utc_midnight(first_day)), "day")
        cost_by_day = {day.start.date(): Decimal(day.cost_usd) for day in days if day.cost_usd is not None}
        expected = forecast(cost_by_day, today)
        return cls(
            id=str(row.uid),
            monthly_usd=row.monthly_usd,
            workspace=row.workspace.slug if row.workspace else None,
            team=row.team,
            user=row.user,
            agent=row.agent,
            created_at=row.created_at,
            spent_usd=plain_decimal(spent_this_month(cost_by_day, today)),
            forecast_usd=None if expected is None else plain_decimal(expected),
            forecast_note=f"A forecast needs {FEWEST_DAYS} whole days of calls." if expected is None else None,
        )


def calls_of(budget: Budget, start: datetime, end: datetime | None = None) -> Selection:
    filters: dict[str, Any] = {**budget.labels, "from": start}
    if end:
        filters["to"] = end
    if budget.workspace:
        filters["workspace"] = budget.workspace
    return Selection.of(filters)


def find_budget(uid: UUID) -> Budget:
    budget = Budget.objects.filter(uid=uid).select_related("workspace").first()
    if budget is None:
        raise Missing("id")
    return budget


def add_budget(actor: Actor, monthly_usd: Decimal, **scope: Any) -> Budget:
    with audited_change(actor) as change:
        refuse_erased(scope.get("user"))
        if Budget.objects.count() >= MOST_BUDGETS:
            raise Conflict(FieldError("monthly_usd", f"would pass the limit of {MOST_BUDGETS} budgets for a tenant"))
        amount = plain_decimal(monthly_usd)
        budget = Budget.objects.create(tenant=change.tenant, monthly_usd=amount, created_at=change.time, **scope)
        change.record("budget.added", f"budget:{budget.uid}", after=for_ledger(budget))
    return budget


def for_ledger(budget: Budget) -> dict[str, Any]:
    """Without its user, whose name could never be erased there."""
    return {
        "monthly_usd": budget.monthly_usd,
        "workspace": budget.workspace.slug if budget.workspace else None,
        "team": budget.team,
        "agent": budget.agent,
        "is_for_a_user": budget.user is not None,
    }
