"""The rule `budget`. A budget fires once a month at each of 80%, 100%, and a forecast that passes it."""

from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from uuid import UUID

from django.utils import timezone

from diagnostics.alerts.conditions import Condition, FiringAlerts, subject_of
from diagnostics.alerts.models import Alert
from diagnostics.budgets.models import Budget
from diagnostics.budgets.services import WARNING_SHARE, BudgetInfo, calls_of, find_budget, for_ledger
from diagnostics.reports.summary import Breakdown
from tenants.ledger.changes import Actor, audited_change
from tenants.web.formats import dollars

_WEEK = timedelta(days=7)
# Never the user, whose name would then be in alerts that are not theirs.
_GROWTH_LABELS = ("team", "agent", "model")


def budget_conditions(firing: FiringAlerts) -> Iterator[Condition]:
    """One that has fired holds until its month ends, so that a forecast which wavers fires only once."""
    month = f"{timezone.now():%Y-%m}"
    for budget in Budget.objects.select_related("workspace").order_by("id"):
        info = BudgetInfo.of(budget)
        for threshold, summary in _summaries(budget, info).items():
            labels: dict[str, str | None] = {"budget": info.id, "month": month, "threshold": threshold}
            if alert := firing.get(("budget", subject_of(budget.workspace, labels))):
                yield Condition("budget", budget.workspace, labels, alert.summary, alert.cause, alert.cost_usd)
            elif summary:
                yield Condition("budget", budget.workspace, labels, summary, _what_grew(budget), info.spent_usd)


def _summaries(budget: Budget, info: BudgetInfo) -> dict[str, str | None]:
    """By threshold. None for one that is not reached."""
    limit = Decimal(info.monthly_usd)
    spent = Decimal(info.spent_usd)
    subject = f"The budget of {dollars(limit)} for {budget.name}"
    so_far = f"{dollars(spent)} is spent this month"
    summaries: dict[str, str | None] = dict.fromkeys(("80", "100", "forecast"))
    if spent >= limit * WARNING_SHARE:
        summaries["80"] = f"{subject} has reached 80%: {so_far}."
    if spent >= limit:
        summaries["100"] = f"{subject} has reached 100%: {so_far}."
    elif Decimal(info.forecast_usd or 0) > limit:
        summaries["forecast"] = f"{subject} is forecast to be passed, at {dollars(info.forecast_usd)}: {so_far}."
    return summaries


def _what_grew(budget: Budget) -> str:
    """The team, the agent and the model whose cost rose most, from the week before to the last one."""
    week_ago = timezone.now().replace(minute=0, second=0, microsecond=0) - _WEEK
    latest = Breakdown(calls_of(budget, week_ago), _GROWTH_LABELS)
    earlier = Breakdown(calls_of(budget, week_ago - _WEEK, week_ago), _GROWTH_LABELS)
    phrases = []
    for label in _GROWTH_LABELS:
        before = _costs_by(earlier, label)
        growth = {value: cost - before.get(value, 0) for value, cost in _costs_by(latest, label).items() if value}
        top = max(growth, key=lambda value: growth[value], default=None)
        if top and growth[top] > 0 and label not in budget.labels:
            phrases.append(f"the {label} {top} by {dollars(growth[top])}")
    if not phrases:
        return "No team, agent or model cost more in the last week than in the week before."
    return f"From the week before to the last one, these grew most: {', '.join(phrases)}."


def _costs_by(breakdown: Breakdown, label: str) -> dict[str | None, Decimal]:
    return {getattr(group, label): Decimal(group.cost_usd or 0) for group in breakdown.groups(label)}


def delete_budget(actor: Actor, uid: UUID) -> None:
    """Its alerts and their deliveries go too, since they may name its user."""
    with audited_change(actor) as change:
        budget = find_budget(uid)
        change.record("budget.removed", f"budget:{uid}", before=for_ledger(budget))
        Alert.objects.filter(kind="budget", labels__budget=str(uid)).delete()
        budget.delete()
