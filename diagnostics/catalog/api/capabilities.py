"""The routes for a tenant's own capability rows, and for deleting a model's data."""

from typing import Any

from rest_framework.serializers import DateField

from diagnostics.catalog.api.fields import SOURCE_LENGTH, TTL_PATTERN
from diagnostics.catalog.services.capabilities import remove_model, save_model
from diagnostics.catalog.services.deletion import ModelDeletion, delete_model_data
from holacache_client.rules.capabilities import CACHING_KINDS, MARKERS, Capability
from holacache_client.rules.segments import MAX_SEGMENTS
from tenants.api.fields import (
    OPTIONAL,
    ByName,
    Choice,
    Flag,
    Input,
    Items,
    ModelId,
    Provider,
    Text,
    WebAddress,
    WholeNumber,
)
from tenants.api.pagination import Page, PageQuery, paginate
from tenants.api.views import TenantView, endpoint
from tenants.capabilities.models import CapabilityRow
from tenants.capabilities.services import capability_of
from tenants.keys.roles import READERS, WRITERS

# Choices that bound the size of a row.
_MAX_ALIASES = 100
_MAX_TTLS = 10
_URL_LENGTH = 2000


class ModelName(Input):
    provider = Provider()
    model = ModelId()


class NewModel(ModelName):
    """A field that is left out follows the shipped row, if the model has one."""

    aliases = Items(ModelId(), _MAX_ALIASES, required=False)
    caching = Choice(CACHING_KINDS, required=False)
    marker = Choice(MARKERS, required=False)
    ttl_seconds = Items(WholeNumber(1), _MAX_TTLS, required=False)
    default_ttl_seconds = WholeNumber(1, **OPTIONAL)
    retention_seconds = ByName(
        f"{TTL_PATTERN}|default", "TTLs or 'default'", child=WholeNumber(allow_null=True), **OPTIONAL
    )
    min_prefix_tokens = WholeNumber(required=False)
    max_breakpoints = WholeNumber(0, MAX_SEGMENTS, required=False)
    paid_write = Flag(required=False)
    break_even_reuses = ByName(TTL_PATTERN, "TTLs in seconds", child=WholeNumber(), required=False)
    can_disable = Flag(required=False)
    policy_url = WebAddress(**OPTIONAL, max_length=_URL_LENGTH)
    source = Text(**OPTIONAL, max_length=SOURCE_LENGTH)  # type: ignore[assignment]
    as_of = DateField(**OPTIONAL, error_messages={"invalid": "must be a date, such as 2026-12-25"})
    origin = Choice(("shipped", "tenant"), required=False, help_text="Ignored, so that a row can be sent back as read.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        attrs.pop("origin", None)
        if attrs.get("as_of"):
            attrs["as_of"] = attrs["as_of"].isoformat()
        return attrs


class Models(TenantView):
    @endpoint(READERS, query=PageQuery)
    def get(self) -> Page[Capability]:
        """List the tenant's own capability rows."""
        return paginate(self, CapabilityRow.objects.all(), capability_of)

    @endpoint(WRITERS, body=NewModel, status=201, refusals=(409,))
    def post(self) -> Capability:
        """Add a capability row, or replace the tenant's row for that model.

        To add aliases to a shipped model, send only `provider`, `model` and `aliases`.
        """
        provider = self.body.pop("provider")
        model = self.body.pop("model")
        return save_model(self.caller.actor, provider, model, self.body)

    @endpoint(WRITERS, query=ModelName, status=204)
    def delete(self) -> None:
        """Remove one of the tenant's own capability rows."""
        remove_model(self.caller.actor, **self.query)


class WorkspaceModels(TenantView):
    @endpoint(WRITERS, query=ModelName)
    def delete(self) -> ModelDeletion:
        """Delete a model's events, rollups and policy entries in a workspace.

        An entry that holds the model's caching back is kept.
        """
        return delete_model_data(self.caller.actor, self.named_workspace(), **self.query)
