"""Whether caching goes on after a consent lapses."""

from datetime import datetime
from itertools import product

from holacache_client.rules.bundle import LiveConsent
from holacache_client.rules.capabilities import Capabilities
from holacache_client.rules.consents import CacheUse, covers
from tenants.capabilities.services import tenant_catalog
from tenants.workspaces.models import Workspace


def is_replaced(lapsing: LiveConsent, live: list[LiveConsent], now: datetime) -> bool:
    """Whether, at the moment it lapses, other consents cover every call that it covers now."""
    assert lapsing.expires_at is not None
    catalog = tenant_catalog()
    workspaces = [lapsing.workspace]
    if lapsing.workspace is None:
        workspaces = list(Workspace.objects.values_list("slug", flat=True))
    for workspace, (model, retention) in product(workspaces, _covered_retentions(lapsing, catalog, now)):
        use = CacheUse(workspace, lapsing.provider, model)
        if not any(covers(other, catalog, use, retention, lapsing.expires_at) for other in live):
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
