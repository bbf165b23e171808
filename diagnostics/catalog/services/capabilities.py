"""Saves and removes a tenant's own capability rows."""

from typing import Any

from diagnostics.pipeline.reprocessing import request_reprocessing
from holacache_client.rules.capabilities import Capability
from tenants.capabilities.services import remove_capability, save_capability
from tenants.ledger.changes import Actor, audited_change


def save_model(actor: Actor, provider: str, model: str, fields: dict[str, Any]) -> Capability:
    """Add or replace the tenant's row for a model.

    A row or an alias can change how past calls are priced and explained, so the job looks at them again.
    """
    with audited_change(actor) as change:
        row = save_capability(change, provider, model, fields)
        request_reprocessing(provider)
    return row


def remove_model(actor: Actor, provider: str, model: str) -> None:
    with audited_change(actor) as change:
        remove_capability(change, provider, model)
        request_reprocessing(provider)
