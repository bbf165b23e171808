from datetime import datetime, timedelta
from typing import Any, Literal

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone
from msgspec import Struct

from diagnostics.alerts.deliveries import queue_deliveries
from diagnostics.alerts.models import Alert, Channel, Delivery
from diagnostics.alerts.rules import Kind, conditions
from tenants.keys.roles import AUDITORS
from tenants.ledger.changes import Actor, audited_change
from tenants.web.formats import dollars
from tenants.workspaces.models import Tenant, Workspace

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
        given: dict[str, Any] = {"id": str(row.uid), "state": "resolved" if row.resolved_at else "firing"}
        given["workspace"] = row.workspace.slug if row.workspace else None
        return cls(**{name: given[name] if name in given else getattr(row, name) for name in cls.__struct_fields__})

    @property
    def words(self) -> str:
        has_cost = self.kind == "share_drop" and self.cost_usd is not None
        return f"{self.cause} It has cost about {dollars(self.cost_usd)}." if has_cost else self.cause


def alerts_for(role: str) -> QuerySet[Alert]:
    """Violations are for those who may read compliance."""
    alerts = Alert.objects.select_related("workspace")
    return alerts if role in AUDITORS else alerts.exclude(kind="consent_violation")


def check_alerts(tenant_id: int) -> None:
    """Fire what has begun and resolve what has ended, each once."""
    firing = Alert.objects.filter(resolved_at=None).select_related("workspace")
    known = {(each.kind, each.subject): each for each in firing}
    holding = {(str(each.kind), each.subject): each for each in conditions(known)}
    old = timezone.now() - _KEPT_FOR
    expired = [Alert.objects.filter(resolved_at__lt=old), Delivery.objects.filter(created_at__lt=old)]
    if holding.keys() == known.keys() and not any(rows.exists() for rows in expired):
        return
    with audited_change(Actor(tenant_id, "job:alerts")) as change:
        for alert in firing.all():
            if holding.pop((alert.kind, alert.subject), None) is None and (alert.kind, alert.subject) in known:
                alert.resolved_at = change.time
                alert.save()
                _announce(change.tenant, alert)
        workspaces = [None, *Workspace.objects.all()]
        # Another worker may have resolved it since.
        for condition in (each for key, each in holding.items() if key not in known and each.workspace in workspaces):
            fields = condition._asdict() | {"subject": condition.subject, "fired_at": change.time}
            _announce(change.tenant, Alert.objects.create(tenant=change.tenant, **fields))
        for rows in expired:
            rows.delete()


def _announce(tenant: Tenant, alert: Alert) -> None:
    info = AlertInfo.of(alert)
    place = f"In {' / '.join(filter(None, (tenant.slug, info.workspace)))}."
    lines = [f"Resolved: {info.summary}", place] if alert.resolved_at else [info.summary, info.words, place]
    lines += [f"{settings.PUBLIC_URL}/t/{tenant.slug}/"] if settings.PUBLIC_URL else []
    kind = "alert.resolved" if alert.resolved_at else "alert.fired"
    queue_deliveries(Channel.objects.all(), kind, "\n".join(lines), info, alert)
