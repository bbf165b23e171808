"""When one rule finds many things wrong in a workspace, a few get alerts of their own and the rest share one."""

from collections.abc import Iterable
from decimal import Decimal

from diagnostics.alerts.conditions import Condition, FiringAlerts, Kind
from diagnostics.alerts.models import Alert
from holacache.catalog.prices import plain_decimal
from tenants.web.formats import dollars

# A choice, which docs/alerts.md states.
_MOST_ON_THEIR_OWN = 10
GROUP_LABELS: dict[str, str | None] = {"group": "others"}

_WORDS: dict[Kind, str] = {
    "share_drop": "more seats have a cached share that fell",
    "negative_savings": "more seats lost money by caching",
    "consent_violation": "more seats cached beyond consent",
    "agent_silent": "more agents have gone silent",
    "unpriced": "more models have no price",
}


def grouped(conditions: Iterable[Condition], firing: FiringAlerts) -> list[Condition]:
    """For the conditions of one rule in one workspace. Those that are firing keep their alerts; then the dearest."""
    distinct = {condition.subject: condition for condition in conditions}.values()
    already_firing = [condition for condition in distinct if (condition.kind, condition.subject) in firing]
    new = [condition for condition in distinct if (condition.kind, condition.subject) not in firing]
    new.sort(key=lambda condition: Decimal(condition.cost_usd or 0), reverse=True)
    room = max(_MOST_ON_THEIR_OWN - len(already_firing), 0)
    others = new[room:]
    if len(others) <= 1:
        return already_firing + new
    return [*already_firing, *new[:room], _one_for_all(others)]


def _one_for_all(conditions: list[Condition]) -> Condition:
    dearest = conditions[0]
    summary = f"{len(conditions):,} {_WORDS[dearest.kind]}"
    cost = None
    if costs := [Decimal(condition.cost_usd) for condition in conditions if condition.cost_usd]:
        cost = plain_decimal(sum(costs, Decimal(0)))
        summary += f", {dollars(cost)} in all"
    cause = f"For example: {dearest.summary} {dearest.cause}"
    return Condition(
        dearest.kind, dearest.workspace, GROUP_LABELS, f"{summary}.", cause, cost, baseline=len(conditions)
    )


def has_grown(alert: Alert, condition: Condition) -> bool:
    """Whether a group is worth announcing again: for any new violation, and otherwise once it has doubled."""
    if condition.labels != GROUP_LABELS:
        return False
    size, announced_size = condition.baseline or 0, alert.baseline or 0
    if condition.kind == "consent_violation":
        return size > announced_size
    return size >= 2 * announced_size
