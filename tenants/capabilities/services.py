"""Reads, checks and saves a tenant's own capability rows."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from holacache_client.rules.capabilities import Capabilities, Capability, no_laxer_than
from holacache_client.rules.errors import FieldError
from holacache_client.rules.shipped_capabilities import SHIPPED, SHIPPED_CATALOG
from tenants.capabilities.models import CapabilityRow
from tenants.errors import Conflict, Missing, Refused
from tenants.ledger.changes import Change

# A choice. There is a limit because every bundle carries all of a tenant's rows.
MAX_ROWS = 1000


def capability_of(row: CapabilityRow) -> Capability:
    """The capability in force for a row, which is never laxer than the shipped one."""
    shipped = SHIPPED_CATALOG.find(row.provider, row.model)
    own = _as_given(row, shipped)
    if shipped is None:
        return own
    return no_laxer_than(shipped, own)


def tenant_catalog() -> Capabilities:
    """The rows of the tenant in scope, and the shipped ones."""
    own = [capability_of(row) for row in CapabilityRow.objects.order_by("id")]
    if not own:
        return SHIPPED_CATALOG
    return Capabilities(own + SHIPPED)


def save_capability(change: Change, provider: str, model: str, fields: dict[str, Any]) -> Capability:
    """Add the tenant's row for a model, or replace it."""
    row = CapabilityRow.objects.filter(provider=provider, model=model).first()
    if row is None:
        if CapabilityRow.objects.count() >= MAX_ROWS:
            raise Conflict(FieldError("model", f"would pass the limit of {MAX_ROWS} rows for a tenant"))
        before = None
        row = CapabilityRow(tenant=change.tenant, provider=provider, model=model)
    else:
        before = capability_of(row)
    row.fields = fields
    field_errors = [*_row_errors(row), *_alias_errors(row)]
    if field_errors:
        raise Refused(*field_errors)
    row.save()
    change.publish(subject=provider)
    after = capability_of(row)
    change.record("model.saved", f"model:{provider}/{model}", before, after)
    return after


def remove_capability(change: Change, provider: str, model: str) -> None:
    row = CapabilityRow.objects.filter(provider=provider, model=model).first()
    if row is None:
        raise Missing("model")
    change.publish(subject=provider)
    change.record("model.removed", f"model:{provider}/{model}", before=capability_of(row))
    row.delete()


def _as_given(row: CapabilityRow, shipped: Capability | None) -> Capability:
    """The tenant's fields laid over the shipped row, or else over the defaults. It may be laxer than is allowed."""
    base = Capability(provider=row.provider, model=row.model)
    if shipped is not None:
        base = replace(shipped, aliases=[])
    own = replace(base, model=row.model, origin="tenant", **row.fields)
    inherits_default_ttl = "default_ttl_seconds" not in row.fields
    if inherits_default_ttl and _default_ttl_is_not_offered(own):
        return replace(own, default_ttl_seconds=min(own.ttl_seconds))
    return own


def _default_ttl_is_not_offered(capability: Capability) -> bool:
    return bool(capability.ttl_seconds) and capability.default_ttl_seconds not in capability.ttl_seconds


def _row_errors(row: CapabilityRow) -> Iterator[FieldError]:
    shipped = SHIPPED_CATALOG.find(row.provider, row.model)
    own = _as_given(row, shipped)
    if shipped is None and "caching" not in row.fields:
        yield FieldError("caching", "is required for a model that holacache does not ship")
    if _default_ttl_is_not_offered(own):
        yield FieldError("default_ttl_seconds", "must be one of ttl_seconds")
    retention_by_ttl = row.fields.get("retention_seconds") or {}
    yield from _retention_errors(retention_by_ttl, own)
    if shipped is not None and shipped.can_cache:
        yield from _laxer_than_shipped_errors(own, shipped, gives_retention=bool(retention_by_ttl))


def _retention_errors(retention_by_ttl: dict[str, int | None], own: Capability) -> Iterator[FieldError]:
    ttl_keys = {str(ttl) for ttl in own.ttl_seconds}
    if not set(retention_by_ttl) <= {"default", *ttl_keys}:
        yield FieldError("retention_seconds", "may have only 'default' and the entries of ttl_seconds as keys")
        return
    for ttl, retention in retention_by_ttl.items():
        if ttl != "default" and retention is not None and retention < int(ttl):
            yield FieldError("retention_seconds", "cannot be shorter than the TTL that it is for")
            return


def _laxer_than_shipped_errors(own: Capability, shipped: Capability, gives_retention: bool) -> Iterator[FieldError]:
    if shipped.paid_write and not own.paid_write:
        yield FieldError("paid_write", "cannot be cleared for a model that is known to charge for writes")
    in_force = no_laxer_than(shipped, own)
    # None stands for the default TTL.
    ttls = (*own.ttl_seconds, None)
    if gives_retention and any(in_force.retention(ttl) != own.retention(ttl) for ttl in ttls):
        yield FieldError(
            "retention_seconds", "cannot be shorter than the shipped retention, nor known where that is not"
        )


def _alias_errors(row: CapabilityRow) -> Iterator[FieldError]:
    taken: set[str] = set()
    for other in CapabilityRow.objects.filter(provider=row.provider).exclude(model=row.model):
        taken.update(other.fields.get("aliases", []))
    for index, alias in enumerate(row.fields.get("aliases", [])):
        if alias in taken:
            yield FieldError(f"aliases[{index}]", "is already an alias of another of the tenant's rows")
