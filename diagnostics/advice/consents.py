"""Retires the advice to give a consent, once that consent is given."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from diagnostics.advice.items import Item
from diagnostics.advice.models import Advice
from diagnostics.replay.jobs import queue_job
from diagnostics.storage.selection import Selection
from holacache_client.rules.claude_code import takes_managed_settings
from holacache_client.rules.consents import CacheUse, covers
from tenants.capabilities.services import tenant_catalog
from tenants.consent.services import live_terms
from tenants.errors import TooMany


def retire_consent_advice(provider: str, time: datetime, **_: Any) -> None:
    """Receives `consent_changed`. A refresh then brings back whatever else the advice had to say."""
    rows = Advice.objects.filter(state="open", provider=provider).select_related("workspace")
    retired = [row for row in rows if _has_got_its_consent(Item.of(row), time)]
    Advice.objects.filter(id__in=[row.id for row in retired]).delete()
    for workspace, row in {row.workspace: row for row in retired}.items():
        evidence = Item.of(row).evidence
        selection = Selection.of({"workspace": workspace, "from": evidence.start, "to": evidence.end})
        # The daily refresh will do it instead.
        with suppress(TooMany):
            queue_job("advice", workspace.tenant_id, selection)


def _has_got_its_consent(item: Item, now: datetime) -> bool:
    if not item.needs_consent:
        return False
    catalog = tenant_catalog()
    model = None if takes_managed_settings(item.target) else item.model
    use = CacheUse(item.workspace, item.provider, model)
    retention = item.change.max_retention_seconds
    return any(covers(consent, catalog, use, retention, now) for consent in live_terms(None, now))
