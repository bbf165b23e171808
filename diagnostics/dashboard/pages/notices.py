"""What the overview's "Needs attention" card lists: violations, then money by its size, then the rest."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from django.db.models import Q
from django.utils import timezone

from diagnostics.advice.items import Item
from diagnostics.advice.pages import HEADINGS
from diagnostics.advice.review import is_worth_advice
from diagnostics.advice.shares import best_advice, savings_on
from diagnostics.alerts.services import AlertInfo, alerts_for
from diagnostics.compliance.report import violations_in
from diagnostics.reports.pages.filters import FilteredPage
from diagnostics.reports.summary import Breakdown, Group
from diagnostics.storage.calls import to_micros
from holacache_client.rules.reasons import LOSSES
from tenants.keys.roles import AUDITORS
from tenants.web.formats import counted, dollars, moment

# A choice: how many of the largest items of advice are set against the period's calls.
_MOST_ADVICE = 20


class Notice(NamedTuple):
    tone: str
    text: str
    cause: str = ""
    # The label and the URL of the one thing to do about it.
    action: str = ""
    url: str = ""
    # What it has cost in the page's period, where that is known.
    money: Decimal = Decimal(0)


class _AlertStyle(NamedTuple):
    tone: str
    action: str
    route: str


# The other kinds say what the period's own figures show better.
_ALERT_STYLES = {
    "share_drop": _AlertStyle("bad", "See the runs", "runs"),
    "negative_savings": _AlertStyle("bad", "See the runs", "runs"),
    "consent_lapsing": _AlertStyle("warn", "See the consents", "settings-consents"),
    "agent_silent": _AlertStyle("warn", "See the fleet", "fleet"),
    "budget": _AlertStyle("warn", "See the budgets", "spend"),
}


def ranked_notices(page: FilteredPage, breakdown: Breakdown, agents: list[Group]) -> list[Notice]:
    """The notices about the page's own calls. An agent gets one for money, which is its largest."""
    largest_by_agent: dict[str | None, Notice] = {}
    # Calls that were picked for their reason say nothing about their agent as a whole.
    if not page.selection.column_filters:
        for agent, notice in (*_advice(page, breakdown), *_losing_agents(page, agents)):
            if agent not in largest_by_agent or notice.money > largest_by_agent[agent].money:
                largest_by_agent[agent] = notice
    for agent, notice in _losses(page, agents):
        largest_by_agent.setdefault(agent, notice)

    notices = list(largest_by_agent.values())
    for alert in _firing_alerts(page):
        is_said_already = alert.kind == "negative_savings" and alert.labels.get("agent") in largest_by_agent
        if not is_said_already:
            notices.append(_alert_notice(page, alert))
    notices.sort(key=lambda notice: notice.money, reverse=True)
    return [*_violations(page), *notices]


def _violations(page: FilteredPage) -> Iterator[Notice]:
    # Findings are not kept by reason, team, user or release.
    if page.role not in AUDITORS or page.selection.column_filters or page.selection.report_only_labels:
        return
    violations = violations_in(page.selection)
    if not violations:
        return
    largest = max(violations, key=lambda finding: finding.calls)
    calls = sum(finding.calls for finding in violations)
    text = f"{counted(calls, 'call')} went beyond consent."
    cause = f"{_name(largest.agent)} had {largest.provider} cache prompts that no consent covered."
    yield Notice("bad", text, cause, "Review", page.url("compliance", **page.kept_filters))


def _advice(page: FilteredPage, breakdown: Breakdown) -> Iterator[tuple[str | None, Notice]]:
    for item, saving in savings_on(breakdown, best_advice(page.selection, _MOST_ADVICE)):
        yield item.agent, _advice_notice(page, item, saving)


def _advice_notice(page: FilteredPage, item: Item, saving: Decimal) -> Notice:
    amount = dollars(saving)
    cause = item.evidence.summary
    if amount != dollars(item.saving_usd):
        amount = f"about {amount}"
        cause = f"From {moment(item.evidence.start)} to {moment(item.evidence.end)}: {cause}"
    text = f"{HEADINGS[item.kind]} would have saved {_name(item.agent)} {amount}."
    url = page.url("advice", workspace=item.workspace, agent=item.agent)
    return Notice("warn", text, cause, "See the advice", url, saving)


def _losing_agents(page: FilteredPage, agents: list[Group]) -> Iterator[tuple[str | None, Notice]]:
    for group in agents:
        extra_cost = -amount_or_zero(group.savings_usd)
        if extra_cost <= 0:
            continue
        text = f"{_name(group.agent)} paid {dollars(extra_cost)} more than with no caching."
        cause = "It wrote to the cache, and seldom read from it."
        if reason := _costliest_reason(group):
            cause = f"Main cause: {LOSSES[reason].label.lower()}. {LOSSES[reason].fix}"
        yield group.agent, Notice("bad", text, cause, "See the runs", _runs_url(page, group), extra_cost)


def _losses(page: FilteredPage, agents: list[Group]) -> Iterator[tuple[str | None, Notice]]:
    """Each agent's costliest reason for losing the cache, unless that is a small part of its cost."""
    for group in agents:
        reason = _costliest_reason(group)
        if reason is None:
            continue
        cost = amount_or_zero(group.invalidation_cost_usd[reason])
        if is_worth_advice(cost, amount_or_zero(group.input_cost_usd)):
            text = f"Lost cache entries cost {_name(group.agent)} {dollars(cost)}."
            cause = f"{LOSSES[reason].label}. {LOSSES[reason].fix}"
            yield group.agent, Notice("warn", text, cause, "See the runs", _runs_url(page, group, reason), cost)


def _costliest_reason(group: Group) -> str | None:
    costs = group.invalidation_cost_usd
    return max(costs, key=lambda reason: amount_or_zero(costs[reason]), default=None)


def _runs_url(page: FilteredPage, group: Group, reason: str | None = None) -> str:
    return page.url("runs", **(page.kept_filters | {"agent": group.agent, "reason": reason}))


def _firing_alerts(page: FilteredPage) -> list[AlertInfo]:
    """The alerts that match the page's filters. They are about the present, so a period that is over has none."""
    selection = page.selection
    if selection.column_filters or not selection.start <= to_micros(timezone.now()) < selection.end:
        return []
    in_scope = Q(workspace=None) | Q(workspace__in=selection.workspaces)
    firing = alerts_for(page.role).filter(in_scope, resolved_at=None, kind__in=_ALERT_STYLES).order_by("id")
    return [AlertInfo.of(alert) for alert in firing if selection.labels.items() <= alert.labels.items()]


def _alert_notice(page: FilteredPage, alert: AlertInfo) -> Notice:
    style = _ALERT_STYLES[alert.kind]
    query = {"workspace": alert.workspace}
    money = Decimal(0)
    if style.route == "runs":
        query |= {"agent": alert.labels.get("agent"), "seat": alert.labels.get("seat"), "period": "24h"}
        money = amount_or_zero(alert.cost_usd)
    return Notice(style.tone, alert.summary, alert.words, style.action, page.url(style.route, **query), money)


def _name(agent: str | None) -> str:
    return agent or "an unnamed agent"


def amount_or_zero(amount: str | None) -> Decimal:
    """An amount of money to compare and sort by, for which one that is not known counts as zero."""
    return Decimal(amount or 0)
