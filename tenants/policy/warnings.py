"""Where a valid document will not do what it seems to."""

from collections.abc import Iterator

from django.utils import timezone

from holacache_client.rules.bundle import LiveConsent
from holacache_client.rules.capabilities import Capabilities, Capability
from holacache_client.rules.documents import Block, Document, blocks
from holacache_client.rules.errors import FieldError
from tenants.capabilities.services import tenant_catalog
from tenants.consent.services import has_lapsed, terms_of, unrevoked_consents
from tenants.policy.services import current_policy
from tenants.workspaces.models import Workspace


def policy_warnings(workspace: Workspace | None, document: Document) -> list[FieldError]:
    now, catalog = timezone.now(), tenant_catalog()
    consents = [terms_of(consent) for consent in unrevoked_consents(workspace) if not has_lapsed(consent, now)]
    consented = _consented_rows(catalog, consents)
    above = current_policy(None).document if workspace else {}
    warnings = list(_overridden_locks(above, document) if workspace else _locks_over_workspaces(document))
    names_breakpoints = any(block.settings.get("breakpoints") for each in (above, document) for block in blocks(each))
    for block in blocks(document):
        provider, _, model = (block.target or "/*").partition("/")
        if model == "*":
            rows = [row for row in consented if provider in ("", row.provider)]
        elif row := catalog.find(provider, model):
            rows = [row]
        else:
            warnings.append(
                FieldError(block.path, "names a model that is not in the catalog, so its calls are bypassed")
            )
            continue
        mode = block.settings.get("mode")
        if mode in ("automatic", "expert") and not any(provider in ("", each.provider) for each in consents):
            warnings.append(FieldError(f"{block.path}.mode", "caches nothing until a consent is granted"))
        if mode == "expert" and not names_breakpoints:
            warnings.append(FieldError(f"{block.path}.mode", "is expert, but no layer names any breakpoints"))
        warnings += _beyond_capabilities(block, rows, consents)
    return warnings


def _consented_rows(catalog: Capabilities, consents: list[LiveConsent]) -> list[Capability]:
    whole = {consent.provider for consent in consents if consent.model is None}
    rows = [catalog.find(row.provider, row.model) for row in catalog.rows if row.provider in whole]
    rows += [catalog.find(consent.provider, consent.model) for consent in consents if consent.model]
    return list({(row.provider, row.model): row for row in rows if row and row.can_cache}.values())


def _overridden_locks(tenant_document: Document, document: Document) -> Iterator[FieldError]:
    for block in blocks(document):
        for name in block.settings:
            if name in tenant_document.get("locked", []):
                yield FieldError(f"{block.path}.{name}", "is locked by the tenant's policy, so it has no effect")
    for agent, entry in document.get("agents", {}).items():
        if entry.get("unlisted_seats") == "off" and "mode" in tenant_document.get("locked", []):
            yield FieldError(
                f"agents.{agent}.unlisted_seats", "has no effect, because the tenant's policy locks the mode"
            )


def _locks_over_workspaces(document: Document) -> Iterator[FieldError]:
    for workspace in Workspace.objects.order_by("slug") if document.get("locked") else ():
        for overridden in _overridden_locks(document, current_policy(workspace).document):
            yield FieldError("locked", f"overrides {overridden.field} in the workspace {workspace.slug}")


def _beyond_capabilities(block: Block, rows: list[Capability], consents: list[LiveConsent]) -> Iterator[FieldError]:
    settings, ttl = block.settings, block.settings.get("ttl_seconds")
    for provider in dict.fromkeys(row.provider for row in rows):
        models = [row for row in rows if row.provider == provider]
        if ttl is not None:
            limits = [consent.max_retention_seconds for consent in consents if consent.provider == provider]
            for cause in _ttl_problems(ttl, models, limits):
                yield FieldError(f"{block.path}.ttl_seconds", cause)
        marked = [row for row in models if 0 < row.max_breakpoints < len(settings.get("breakpoints", ()))]
        if marked:
            yield FieldError(
                f"{block.path}.breakpoints", f"are too many for {_some(marked)}, so those calls are bypassed"
            )
        minimum = settings.get("min_prefix_tokens")
        if minimum is not None and all(minimum < row.min_prefix_tokens for row in models):
            yield FieldError(
                f"{block.path}.min_prefix_tokens", f"is below the minimum of {_some(models)}, which stands"
            )


def _ttl_problems(ttl: int, models: list[Capability], consent_limits: list[int | None]) -> Iterator[str]:
    if lacking := [row for row in models if row.ttl_seconds and ttl not in row.ttl_seconds]:
        yield f"is not offered by {_some(lacking)}, so those calls are bypassed"
    if not any(row.ttl_seconds for row in models):
        yield f"is ignored by {_some(models)}, where no TTL can be chosen"
    if consent_limits and None not in consent_limits:
        longest = max(limit or 0 for limit in consent_limits)
        if uncovered := [row for row in models if ttl in row.ttl_seconds and (row.retention(ttl) or 0) > longest]:
            yield f"needs a longer retention than any consent gives {_some(uncovered)}, so those calls are bypassed"


def _some(rows: list[Capability]) -> str:
    first = f"{rows[0].provider}/{rows[0].model}"
    return first if len(rows) == 1 else f"{first} and {len(rows) - 1} more"
