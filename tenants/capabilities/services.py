from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from holacache.catalog.capabilities import SHIPPED, SHIPPED_CATALOG
from holacache_client.rules.capabilities import Capabilities, Capability, no_laxer_than
from holacache_client.rules.errors import FieldError
from tenants.capabilities.models import CapabilityRow
from tenants.errors import Conflict, Missing, Refused
from tenants.ledger.changes import Change

# Every bundle carries all of them.
MAX_ROWS = 1000


def capability_of(row: CapabilityRow) -> Capability:
    shipped = SHIPPED_CATALOG.find(row.provider, row.model)
    own = _as_given(row, shipped)
    return no_laxer_than(shipped, own) if shipped else own


def tenant_catalog() -> Capabilities:
    """The rows of the tenant in scope, and the shipped ones."""
    own = [capability_of(row) for row in CapabilityRow.objects.order_by("id")]
    return Capabilities(own + SHIPPED) if own else SHIPPED_CATALOG


def save_capability(change: Change, provider: str, model: str, fields: dict[str, Any]) -> Capability:
    """Add the tenant's row for a model, or replace it."""
    row = CapabilityRow.objects.filter(provider=provider, model=model).first()
    if row is None and CapabilityRow.objects.count() >= MAX_ROWS:
        raise Conflict(FieldError("model", f"would pass the limit of {MAX_ROWS} rows for a tenant"))
    before = row and capability_of(row)
    row = row or CapabilityRow(tenant=change.tenant, provider=provider, model=model)
    row.fields = fields
    if field_errors := [*_row_errors(row), *_alias_errors(row)]:
        raise Refused(*field_errors)
    row.save()
    change.publish()
    after = capability_of(row)
    change.record("model.saved", f"model:{provider}/{model}", before, after)
    return after


def remove_capability(change: Change, provider: str, model: str) -> None:
    row = CapabilityRow.objects.filter(provider=provider, model=model).first()
    if row is None:
        raise Missing("model")
    change.publish()
    change.record("model.removed", f"model:{provider}/{model}", before=capability_of(row))
    row.delete()


def _as_given(row: CapabilityRow, shipped: Capability | None) -> Capability:
    base = replace(shipped, aliases=[]) if shipped else Capability(provider=row.provider, model=row.model)
    own = replace(base, model=row.model, origin="tenant", **row.fields)
    if own.ttl_seconds and "default_ttl_seconds" not in row.fields and own.default_ttl_seconds not in own.ttl_seconds:
        return replace(own, default_ttl_seconds=min(own.ttl_seconds))
    return own


def _row_errors(row: CapabilityRow) -> Iterator[FieldError]:
    shipped = SHIPPED_CATALOG.find(row.provider, row.model)
    own = _as_given(row, shipped)
    if shipped is None and "caching" not in row.fields:
        yield FieldError("caching", "is required for a model that holacache does not ship")
    if own.ttl_seconds and own.default_ttl_seconds not in own.ttl_seconds:
        yield FieldError("default_ttl_seconds", "must be one of ttl_seconds")
    retention = row.fields.get("retention_seconds") or {}
    if not set(retention) <= {"default", *map(str, own.ttl_seconds)}:
        yield FieldError("retention_seconds", "may have only 'default' and the entries of ttl_seconds as keys")
    elif any(ttl != "default" and kept is not None and kept < int(ttl) for ttl, kept in retention.items()):
        yield FieldError("retention_seconds", "cannot be shorter than the TTL that it is for")
    if shipped is None or not shipped.can_cache:
        return
    if shipped.paid_write and not own.paid_write:
        yield FieldError("paid_write", "cannot be cleared for a model that is known to charge for writes")
    floored = no_laxer_than(shipped, own)
    if retention and any(floored.retention(ttl) != own.retention(ttl) for ttl in (*own.ttl_seconds, None)):
        yield FieldError(
            "retention_seconds", "cannot be shorter than the shipped retention, nor known where that is not"
        )


def _alias_errors(row: CapabilityRow) -> Iterator[FieldError]:
    others = CapabilityRow.objects.filter(provider=row.provider).exclude(model=row.model)
    taken = {alias for other in others for alias in other.fields.get("aliases", [])}
    for index, alias in enumerate(row.fields.get("aliases", [])):
        if alias in taken:
            yield FieldError(f"aliases[{index}]", "is already an alias of another of the tenant's rows")
