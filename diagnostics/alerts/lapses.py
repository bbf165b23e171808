"""The rule `consent_lapsing`: a consent expires soon, and no other takes its place."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import product
from typing import Any

from django.utils import timezone
from msgspec.structs import replace

from diagnostics.alerts.conditions import Condition, FiringAlerts, subject_of
from diagnostics.alerts.models import Alert
from diagnostics.reports.summary import summarise
from diagnostics.storage.models.events import Series
from diagnostics.storage.selection import Selection
from holacache_client.rules.bundle import LiveConsent
from holacache_client.rules.capabilities import Capabilities
from holacache_client.rules.consents import CacheUse, covers
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.keep_alive import can_renew, retention_with_renewals
from holacache_client.rules.layers import merge_layers
from tenants.capabilities.services import tenant_catalog
from tenants.consent.models import Consent
from tenants.consent.services import has_lapsed, live_terms, terms_of, unrevoked_consents
from tenants.policy.services import current_policy
from tenants.web.formats import dollars
from tenants.workspaces.models import Workspace

# A choice, which docs/alerts.md states: how long before a consent expires its alert fires.
_NOTICE = timedelta(days=14)
# Another: how long after the lapse it goes on firing.
_REMINDER = timedelta(days=30)
_CACHING = "that caching"


def lapsing_consents(firing: FiringAlerts) -> Iterator[Condition]:
    """An alert that is firing goes on once its consent has lapsed, with other words."""
    now = timezone.now()
    for consent in unrevoked_consents(None):
        if consent.expires_at is None or not now - _REMINDER < consent.expires_at <= now + _NOTICE:
            continue
        labels: dict[str, str | None] = {"provider": consent.provider, "consent": str(consent.uid)}
        is_over = has_lapsed(consent, now)
        if is_over and ("consent_lapsing", subject_of(consent.workspace, labels)) not in firing:
            continue
        stopping = _what_stops(consent, now)
        if stopping is None:
            continue
        end = f"{consent.expires_at:%d %b %Y, %H:%M} UTC"
        summary = f"The consent for {consent.provider} lapses on {end}."
        cause = f"No other consent takes its place, so {stopping} will stop."
        if is_over:
            summary = f"The consent for {consent.provider} has lapsed, on {end}."
            cause = f"No other consent takes its place, so {stopping} has stopped."
        savings = _savings_in_the_last_week(consent, now) if stopping == _CACHING else None
        if savings:
            cause += f" It saved {dollars(savings)} in the last week."
        yield Condition("consent_lapsing", consent.workspace, labels, summary, cause, cost_usd=savings)


def ends_uncovered(alert: Alert, now: datetime) -> bool:
    """Whether an alert ends with nothing put right: no other consent has taken the place of its own."""
    if alert.kind != "consent_lapsing":
        return False
    consent = Consent.objects.get(uid=alert.labels["consent"])
    return _what_stops(consent, now) is not None


def _what_stops(consent: Consent, now: datetime) -> str | None:
    """What ends with the consent, in words. None if other consents cover all that it did."""
    terms = terms_of(consent)
    live = live_terms(None, now)
    time = max(consent.expires_at or now, now)
    if not _is_replaced(terms, live, time):
        return _CACHING
    if not _covers_keep_alives(terms, live, time):
        return "keeping entries alive"
    return None


def _savings_in_the_last_week(consent: Consent, now: datetime) -> str | None:
    """What caching saved on the calls that the consent is about."""
    start_of_hour = now.replace(minute=0, second=0, microsecond=0)
    filters: dict[str, Any] = {"provider": consent.provider, "from": start_of_hour - timedelta(weeks=1)}
    if consent.workspace:
        filters["workspace"] = consent.workspace
    if consent.model:
        filters["model"] = consent.model
    return summarise(Selection.of(filters)).savings_usd


def _is_replaced(lapsing: LiveConsent, live: list[LiveConsent], time: datetime) -> bool:
    """Whether, at a time when it has lapsed, other consents cover every call that it did."""
    catalog = tenant_catalog()
    workspaces = [lapsing.workspace]
    if lapsing.workspace is None:
        workspaces = list(Workspace.objects.values_list("slug", flat=True))
    covered = _covered_retentions(replace(lapsing, expires_at=None), catalog, time)
    for workspace, (model, retention) in product(workspaces, covered):
        use = CacheUse(workspace, lapsing.provider, model)
        if not any(covers(other, catalog, use, retention, time) for other in live):
            return False
    return True


def _covers_keep_alives(lapsing: LiveConsent, live: list[LiveConsent], time: datetime) -> bool:
    """As `_is_replaced`, for the keep-alives that the policy gives the seats in use."""
    catalog = tenant_catalog()
    tenant_document = current_policy(None).document
    unexpired = replace(lapsing, expires_at=None)
    for workspace in Workspace.objects.all():
        documents = (tenant_document, current_policy(workspace).document)
        series = Series.objects.filter(workspace=workspace, provider=lapsing.provider)
        for target in map(PolicyTarget._make, series.values_list(*PolicyTarget._fields)):
            settings = merge_layers(target, catalog, *documents).settings
            row = catalog.find(target.provider, target.model)
            if row is None or not can_renew(row) or not settings["keep_alive_seconds"]:
                continue
            use = CacheUse(workspace.slug, target.provider, target.model)
            retention = retention_with_renewals(row.retention(settings["ttl_seconds"]), settings["keep_alive_seconds"])
            was_covered = covers(unexpired, catalog, use, retention, time)
            if was_covered and not any(covers(other, catalog, use, retention, time) for other in live):
                return False
    return True


def _covered_retentions(
    consent: LiveConsent, catalog: Capabilities, now: datetime
) -> set[tuple[str | None, int | None]]:
    """Each model and retention that a call can have under the consent. With none in the catalog, its own terms."""
    models = {consent.model}
    if consent.model is None:
        models = {row.model for row in catalog.rows if row.provider == consent.provider}
    covered: set[tuple[str | None, int | None]] = set()
    for model in models:
        row = catalog.find(consent.provider, model or "")
        if row is None or not row.can_cache:
            continue
        use = CacheUse(consent.workspace, consent.provider, model)
        retentions = {row.retention(ttl) for ttl in (*row.ttl_seconds, None)}
        covered |= {(model, retention) for retention in retentions if covers(consent, catalog, use, retention, now)}
    return covered or {(consent.model, consent.max_retention_seconds)}
