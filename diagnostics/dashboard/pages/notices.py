"""The notices at the top of the overview: alerts, advice, and what the figures leave out."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from django.db.models import Count, Q, Sum
from django.template.defaultfilters import pluralize
from django.utils import timezone

from diagnostics.advice.items import best_open, total_saving
from diagnostics.advice.models import Advice
from diagnostics.advice.pages import seat_name
from diagnostics.alerts.services import AlertInfo, alerts_for
from diagnostics.otlp.unused import recent_unused
from diagnostics.reports.pages.filters import FilteredPage
from diagnostics.reports.summary import Group, Summary
from diagnostics.storage.models.events import NEW, EventRow
from diagnostics.storage.models.rollups import SetAside
from diagnostics.storage.selection import Selection
from holacache_client.rules.reasons import LOSSES
from tenants.consent.services import miscased_consents, miscased_words
from tenants.keys.roles import AUDITORS
from tenants.web import formats

# Choices that keep the list short enough to read.
_ALERTS_SHOWN = 5
_LOSING_AGENTS_SHOWN = 3
_UNUSED_SOURCES_SHOWN = 5


class Notice(NamedTuple):
    tone: str
    text: str
    # Where to go next, if anywhere.
    url: str = ""


class _AlertStyle(NamedTuple):
    tone: str
    route: str
    # Whether that page can be filtered by the alert's labels.
    takes_labels: bool = False


_ALERT_STYLES = {
    "share_drop": _AlertStyle("bad", "overview", takes_labels=True),
    "negative_savings": _AlertStyle("bad", "overview", takes_labels=True),
    "consent_violation": _AlertStyle("bad", "compliance", takes_labels=True),
    "consent_lapsing": _AlertStyle("warn", "settings-consents"),
    "agent_silent": _AlertStyle("warn", "fleet"),
    "unpriced": _AlertStyle("plain", "models"),
}


def notices_for(page: FilteredPage, total: Summary, groups: dict[str, list[Group]]) -> list[Notice]:
    """The notices for the page's selection, in the order shown. What an alert already says is not repeated."""
    alerts = _firing_alerts(page)
    notices = [
        *_alert_notices(page, alerts),
        *_advice_notices(page),
        *_losing_agent_notices(page, groups["agent"], alerts),
    ]
    if calls := total.bypass_reasons.get("retention"):
        notices.append(
            Notice("warn", f"No consent: {calls_words(calls)} went uncached.", page.here(bypass="retention"))
        )
    if total.unpriced_calls and not _has_alert(alerts, "unpriced", agent=None):
        notices.append(_unpriced_notice(page, total, groups))
    if calls := total.outcomes["unknown"]:
        text = f"Unknown outcome: the rates leave out {calls_words(calls)} with no cache counts."
        notices.append(Notice("plain", text))
    if calls := SetAside.objects.filter(workspace__in=page.selection.workspaces).count():
        text = f"Set aside: the job failed on {calls_words(calls)}. Tell the server's operator."
        notices.append(Notice("bad", text))
    for unused in recent_unused(page.selection.workspaces)[:_UNUSED_SOURCES_SHOWN]:
        notices.append(Notice("warn", f"Unused telemetry: {unused}"))
    notices += _cost_gap_notices(page.selection)
    notices += _miscased_consent_notices(page)
    if total.pending:
        notices.append(_pending_notice(page.selection, total.pending))
    return notices


def _firing_alerts(page: FilteredPage) -> list[AlertInfo]:
    """The alerts that match the page's filters: consent violations first, then the costliest."""
    in_scope = Q(workspace=None) | Q(workspace__in=page.selection.workspaces)
    firing = alerts_for(page.role).filter(in_scope, resolved_at=None)
    wanted_labels = page.selection.labels.items()
    alerts = [AlertInfo.of(alert) for alert in firing if wanted_labels <= alert.labels.items()]
    return sorted(alerts, key=lambda alert: (alert.kind != "consent_violation", -amount_or_zero(alert.cost_usd)))


def _has_alert(alerts: list[AlertInfo], kind: str, agent: str | None) -> bool:
    return any(alert.kind == kind and alert.labels.get("agent") == agent for alert in alerts)


def _alert_notices(page: FilteredPage, alerts: list[AlertInfo]) -> Iterator[Notice]:
    for alert in alerts[:_ALERTS_SHOWN]:
        style = _ALERT_STYLES[alert.kind]
        labels = alert.labels if style.takes_labels else {}
        url = page.url(style.route, workspace=alert.workspace, **labels)
        yield Notice(style.tone, f"{alert.summary} {alert.words}", url)

    if hidden := alerts[_ALERTS_SHOWN:]:
        url = ""
        if page.role in AUDITORS:
            url = page.url("settings-alerts")
        yield Notice("warn", f"More alerts: {len(hidden):,}.", url)


def _advice_notices(page: FilteredPage) -> Iterator[Notice]:
    """One notice for all the open advice, if there is any."""
    selection = page.selection
    items = best_open(Advice.objects.filter(workspace__in=selection.workspaces, **selection.target_labels))
    if not items:
        return
    saving = formats.dollars(total_saving(items))
    url = page.url("advice")
    if page.named_workspace:
        url = page.url("advice", workspace=page.named_workspace.slug)
    yield Notice("good", f"Advice: changes would have saved {saving}, most at {seat_name(items[0])}.", url)


def _losing_agent_notices(page: FilteredPage, agents: list[Group], alerts: list[AlertInfo]) -> Iterator[Notice]:
    """The agents that paid more than with no caching, the worst first."""
    if page.selection.column_filters:
        # Calls that were picked for their losses say nothing about their agent as a whole.
        return
    losing = []
    for group in agents:
        is_losing = amount_or_zero(group.savings_usd) < 0
        if group.agent and is_losing and not _has_alert(alerts, "negative_savings", group.agent):
            losing.append(group)
    losing.sort(key=lambda group: amount_or_zero(group.savings_usd))

    for group in losing[:_LOSING_AGENTS_SHOWN]:
        extra_cost = -amount_or_zero(group.savings_usd)
        text = f"{group.agent} paid {formats.dollars(extra_cost)} more than with no caching."
        if costs := group.invalidation_cost_usd:
            main_reason = max(costs, key=lambda reason: amount_or_zero(costs[reason]))
            text += f" Main cause: {LOSSES[main_reason].label.lower()}."
        yield Notice("bad", text, page.here(agent=group.agent))


def _unpriced_notice(page: FilteredPage, total: Summary, groups: dict[str, list[Group]]) -> Notice:
    """Names the model with the most unpriced calls, and links to the workspace with the most."""
    top_model = max(groups["model"], key=lambda group: group.unpriced_calls)
    top_workspace = max(groups["workspace"], key=lambda group: group.unpriced_calls)
    how_many = f"{top_model.unpriced_calls:,}"
    if top_model.unpriced_calls == total.unpriced_calls:
        how_many = "all"
    calls = calls_words(total.unpriced_calls)
    text = f"No price: cost and savings leave out {calls}, {how_many} of them to {top_model.model}."
    return Notice("plain", text, page.url("models", workspace=top_workspace.workspace))


def _cost_gap_notices(selection: Selection) -> Iterator[Notice]:
    """One notice if Claude Code's own estimates differ from our figures, for a cause that we cannot see."""
    differing = selection.events().filter(cost_gap_micros__isnull=False)
    found = differing.aggregate(calls=Count("seq"), micros=Sum("cost_gap_micros"))
    if not found["calls"]:
        return
    gap = Decimal(found["micros"]).scaleb(-6)
    direction = "more" if gap > 0 else "less"
    difference = f"{formats.dollars(abs(gap))} {direction} for {calls_words(found['calls'])}"
    causes = "Web searches, prices that are set in Claude Code, or writes of an unknown TTL may be the cause."
    yield Notice("plain", f"Costs differ: Claude Code's own estimate is {difference}. {causes}")


def _miscased_consent_notices(page: FilteredPage) -> Iterator[Notice]:
    if page.role not in AUDITORS:
        return
    for consent in miscased_consents():
        yield Notice("warn", miscased_words(consent.provider), page.url("settings-consents"))


def _pending_notice(selection: Selection, pending: int) -> Notice:
    text = f"Pending: these figures do not show {calls_words(pending)} yet."
    waiting = EventRow.objects.filter(workspace__in=selection.workspaces, todo=NEW)
    received_at = waiting.order_by("time").values_list("received", flat=True).first()
    if received_at:
        lag_seconds = max(int(timezone.now().timestamp()) - received_at, 0)
        text += f" The job is {formats.duration(lag_seconds)} behind."
    return Notice("warn", text)


def amount_or_zero(dollars: str | None) -> Decimal:
    """An amount of money to compare and sort by, for which one that is not known counts as zero."""
    return Decimal(dollars or 0)


def calls_words(calls: int) -> str:
    return f"{calls:,} call{pluralize(calls)}"
