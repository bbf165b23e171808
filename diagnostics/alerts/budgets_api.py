"""The routes for budgets."""

from diagnostics.alerts.budgets import delete_budget
from diagnostics.budgets.models import Budget
from diagnostics.budgets.services import BudgetInfo, add_budget, find_budget
from tenants.api.fields import OPTIONAL, Amount, DimensionValue, Input, WorkspaceSlug
from tenants.api.pagination import Page, PageQuery, paginate
from tenants.api.views import TenantView, endpoint
from tenants.keys.roles import READERS, WRITERS


class NewBudget(Input):
    monthly_usd = Amount("0.000001", "1000000000000")
    workspace = WorkspaceSlug(**OPTIONAL)
    team = DimensionValue("team", **OPTIONAL)
    user = DimensionValue("user", **OPTIONAL)
    agent = DimensionValue("agent", **OPTIONAL)


class Budgets(TenantView):
    @endpoint(READERS, query=PageQuery)
    def get(self) -> Page[BudgetInfo]:
        """List budgets, with what is spent and forecast for this UTC month."""
        return paginate(self, Budget.objects.select_related("workspace"), BudgetInfo.of)

    @endpoint(WRITERS, body=NewBudget, status=201, refusals=(409,))
    def post(self) -> BudgetInfo:
        """Add a monthly budget.

        It alerts, and never stops a call.
        """
        return BudgetInfo.of(add_budget(self.caller.actor, **self.body))


class OneBudget(TenantView):
    @endpoint(READERS)
    def get(self) -> BudgetInfo:
        """Read a budget."""
        return BudgetInfo.of(find_budget(self.kwargs["id"]))

    @endpoint(WRITERS, status=204)
    def delete(self) -> None:
        """Remove a budget, with its alerts."""
        delete_budget(self.caller.actor, self.kwargs["id"])
