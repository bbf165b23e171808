"""The table of budgets on the Spend page, and the forms that add and remove one."""

from decimal import Decimal
from typing import Any

from django import forms
from django.http import HttpResponse

from diagnostics.alerts import budgets_api
from diagnostics.alerts.budgets import delete_budget
from diagnostics.budgets.models import Budget
from diagnostics.budgets.services import WARNING_SHARE, BudgetInfo, add_budget, find_budget
from tenants.api.fields import validated
from tenants.web.actions import Action, without_blanks
from tenants.web.base import TenantPage
from tenants.web.choices import workspace_choices
from tenants.web.formats import dollars
from tenants.web.forms import Form, set_choices
from tenants.web.tables import Cell, Table, money


def budgets_table(page: TenantPage) -> Table:
    headings = ["State", "For", "Budget", "Spent", "Forecast"]
    table = Table(
        "Budgets for this month", headings, "None. A budget alerts, and never stops a call.", hidden_on_phone=(2, 3, 4)
    )
    for row in Budget.objects.select_related("workspace").order_by("id"):
        budget = BudgetInfo.of(row)
        forecast = money(budget.forecast_usd)
        if budget.forecast_note:
            forecast.note = "Too few days"
        actions = {"Remove": page.action("remove-budget", budget.id)} if page.can_write else {}
        table.add(
            _state(budget), row.name, money(budget.monthly_usd), money(budget.spent_usd), forecast, actions=actions
        )
    return table


def _state(budget: BudgetInfo) -> Cell:
    """The note stands in for the amounts, which a phone has no room for."""
    limit = Decimal(budget.monthly_usd)
    share_spent = Decimal(budget.spent_usd) / limit
    note = f"{int(share_spent * 100):,}% of {dollars(limit)}"
    if share_spent >= 1:
        return Cell("Spent", tone="bad", note=note)
    if Decimal(budget.forecast_usd or 0) > limit:
        return Cell("At risk", tone="warn", note=note)
    if share_spent >= WARNING_SHARE:
        return Cell("Nearly spent", tone="warn", note=note)
    return Cell("Within", tone="good", note=note)


class BudgetForm(Form):
    monthly_usd = forms.CharField(label="US dollars a month")
    workspace = forms.ChoiceField(required=False)
    team = forms.CharField(required=False)
    user = forms.CharField(required=False)
    agent = forms.CharField(required=False)


class NewBudget(Action):
    section = "spend"
    title = "Add a budget"
    submit = "Add"
    intro = "It is for the calls that have all of the labels that you give. It alerts, and never stops a call."

    def form(self, data: Any) -> forms.Form:
        form = BudgetForm(data)
        set_choices(form, "workspace", [("", "All"), *workspace_choices(self.workspaces)])
        return form

    def act(self, data: dict[str, Any]) -> HttpResponse:
        data["monthly_usd"] = data["monthly_usd"].removeprefix("$")
        budget = add_budget(self.actor, **validated(budgets_api.NewBudget, without_blanks(data)))
        warnings = []
        if not Decimal(BudgetInfo.of(budget).spent_usd):
            warnings.append("No priced call of this month has those labels yet.")
        return self.done("The budget is added.", warnings)


class RemoveBudget(Action):
    section = "spend"
    title = "Remove a budget"
    submit = "Remove"
    is_dangerous = True

    def prepare(self) -> None:
        self.intro = f"The budget for {find_budget(self.kwargs['id']).name} goes, with its alerts."

    def act(self, data: dict[str, Any]) -> HttpResponse:
        delete_budget(self.actor, self.kwargs["id"])
        return self.done("The budget is removed.")
