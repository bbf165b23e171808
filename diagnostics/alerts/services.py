"""Fires and resolves alerts as the rules' conditions begin and end, and announces each change."""

from datetime import datetime, timedelta
from typing import Any, Literal

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone
from msgspec import Struct

from diagnostics.alerts.conditions import Condition, FiringAlerts, Kind
from diagnostics.alerts.deliveries import queue_deliveries
from diagnostics.alerts.grouping import has_grown
from diagnostics.alerts.lapses import ends_uncovered
from diagnostics.alerts.models import Alert, Channel, Delivery
from diagnostics.alerts.rules import current_conditions
from diagnostics.budgets.models import Budget
from tenants.keys.roles import AUDITORS
from tenants.ledger.changes import Actor, audited_change
from tenants.web.formats import dollars
from tenants.workspaces.models import Tenant, Workspace

# A choice: how long resolved alerts and deliveries are kept.
_KEPT_FOR = timedelta(days=90)


class AlertInfo(Struct):
    """As it was when it fired. `cost_usd` is null where no price can be put on it."""

    id: str
    kind: Kind
    state: Literal["firing", "resolved"]
    workspace: str | None
    labels: dict[str, str | None]
    summary: str
    cause: str
    cost_usd: str | None
    fired_at: datetime
    resolved_at: datetime | None

    @classmethod
    def of(cls, row: Alert) -> "AlertInfo":
        kind: Any = row.kind
        workspace = row.workspace.slug if row.workspace else None
        state: Literal["firing", "resolved"] = "firing"
        if row.resolved_at:
            state = "resolved"
        return cls(
            id=str(row.uid),
            kind=kind,
            state=state,
            workspace=workspace,
            labels=row.labels,
            summary=row.summary,
            cause=row.cause,
            cost_usd=row.cost_usd,
            fired_at=row.fired_at,
            resolved_at=row.resolved_at,
        )

    @property
    def words(self) -> str:
        """What follows the summary: the cause, and the cost of a drop. Other kinds have their cost in their text."""
        if self.kind == "share_drop" and self.cost_usd is not None:
            return f"{self.cause} It has cost about {dollars(self.cost_usd)}."
        return self.cause


def alerts_for(role: str) -> QuerySet[Alert]:
    """The alerts that a role may see. Violations are only for those who may read compliance."""
    alerts = Alert.objects.select_related("workspace")
    if role in AUDITORS:
        return alerts
    return alerts.exclude(kind="consent_violation")


def check_alerts(tenant_id: int) -> None:
    """Fire what has begun and resolve what has ended, each once. Also delete old alerts and deliveries."""
    fired_before = _firing_alerts()
    conditions: dict[tuple[str, str], Condition] = {
        (condition.kind, condition.subject): condition for condition in current_conditions(fired_before)
    }
    cut_off = timezone.now() - _KEPT_FOR
    expired = [Alert.objects.filter(resolved_at__lt=cut_off), Delivery.objects.filter(created_at__lt=cut_off)]
    nothing_changed = conditions.keys() == fired_before.keys() and not _worsened(fired_before, conditions)
    if nothing_changed and not any(rows.exists() for rows in expired):
        return

    with audited_change(Actor(tenant_id, "job:alerts")) as change:
        # Another worker may have fired or resolved an alert while the rules ran. Its decision stands.
        firing_now = _firing_alerts()
        for key, alert in firing_now.items():
            if key in fired_before and key not in conditions:
                _resolve(change.tenant, alert, change.time)
        for alert, condition in _worsened(firing_now, conditions):
            _fire_again(change.tenant, alert, condition)
        workspaces = list(Workspace.objects.all())
        for key, condition in conditions.items():
            is_new = key not in fired_before and key not in firing_now
            if is_new and not _has_lost_its_subject(condition, workspaces):
                _fire(change.tenant, condition, change.time)
        for rows in expired:
            rows.delete()


def _has_lost_its_subject(condition: Condition, workspaces: list[Workspace]) -> bool:
    """Whether its workspace or its budget was deleted while the rules ran. A budget may name an erased user."""
    if condition.workspace is not None and condition.workspace not in workspaces:
        return True
    if condition.kind == "budget":
        return not Budget.objects.filter(uid=str(condition.labels["budget"])).exists()
    return False


def _firing_alerts() -> FiringAlerts:
    alerts = Alert.objects.filter(resolved_at=None).select_related("workspace")
    return {(alert.kind, alert.subject): alert for alert in alerts}


def _fire(tenant: Tenant, condition: Condition, now: datetime) -> None:
    alert = Alert.objects.create(tenant=tenant, subject=condition.subject, fired_at=now, **condition._asdict())
    _announce(tenant, alert)


def _worsened(firing: FiringAlerts, conditions: dict[tuple[str, str], Condition]) -> list[tuple[Alert, Condition]]:
    """The alerts whose consents have lapsed since they fired, and the groups that have grown."""
    worsened = []
    for key, alert in firing.items():
        condition = conditions.get(key)
        if condition is None:
            continue
        has_lapsed = alert.kind == "consent_lapsing" and alert.summary != condition.summary
        if has_lapsed or has_grown(alert, condition):
            worsened.append((alert, condition))
    return worsened


def _fire_again(tenant: Tenant, alert: Alert, condition: Condition) -> None:
    alert.summary = condition.summary
    alert.cause = condition.cause
    alert.cost_usd = condition.cost_usd
    alert.baseline = condition.baseline
    alert.save()
    _announce(tenant, alert)


def _resolve(tenant: Tenant, alert: Alert, now: datetime) -> None:
    alert.resolved_at = now
    alert.save()
    # A budget's alert ends with its month, which is no news.
    if alert.kind != "budget" and not ends_uncovered(alert, now):
        _announce(tenant, alert)


def _announce(tenant: Tenant, alert: Alert) -> None:
    """Queue a message to every channel, to say that the alert has fired or is resolved."""
    info = AlertInfo.of(alert)
    if alert.resolved_at:
        message_type = "alert.resolved"
        lines = [f"Resolved: {info.summary}"]
    else:
        message_type = "alert.fired"
        lines = [info.summary, info.words]
    announce(tenant, info.workspace, message_type, lines, info, alert)


def announce(
    tenant: Tenant, workspace: str | None, message_type: str, lines: list[str], data: Any, alert: Alert | None = None
) -> None:
    """Queue a message to every channel. It ends with where it comes from."""
    origin = f"{tenant.slug} / {workspace}" if workspace else tenant.slug
    lines = [*lines, f"In {origin}."]
    if settings.PUBLIC_URL:
        lines.append(f"{settings.PUBLIC_URL}/t/{tenant.slug}/")
    queue_deliveries(Channel.objects.all(), message_type, "\n".join(lines), data, alert)
