"""The routes that list, create, rotate and revoke keys."""

from msgspec import Struct

from holacache_client.rules.event_versions import EVENT_VERSION
from tenants.api.fields import OPTIONAL, Choice, DimensionValue, Input, Label, Text, Time, WholeNumber, WorkspaceSlug
from tenants.api.pagination import Page, PageQuery, paginate
from tenants.api.views import ApiView, TenantView, endpoint
from tenants.keys.models import KEY_NAME_LENGTH, Key
from tenants.keys.roles import AUDITORS, ROLES, WRITERS
from tenants.keys.services import KeyInfo, MintedKey, mint_key, revoke_key, rotate_key
from tenants.workspaces.models import Workspace

# Choices: after a rotation the old key works for a day, and for 90 days at most.
_DEFAULT_OVERLAP_SECONDS = 86400
_MAX_OVERLAP_SECONDS = 90 * 86400


class NewKey(Input):
    name = Text(max_length=KEY_NAME_LENGTH)
    role = Choice(ROLES)
    workspace = WorkspaceSlug(**OPTIONAL, help_text="Required for an agent or reporter key, and only for those.")
    agent = Label(**OPTIONAL, help_text="The one agent that the key may speak for.")
    team = DimensionValue("team", **OPTIONAL, help_text="The team of every call that it sends.")
    user = DimensionValue("user", **OPTIONAL, help_text="The user of every call that it sends.")
    expires_at = Time(**OPTIONAL)


class KeyRotation(Input):
    overlap_seconds = WholeNumber(
        0, _MAX_OVERLAP_SECONDS, default=_DEFAULT_OVERLAP_SECONDS, help_text="How long the old key still works."
    )
    expires_at = Time(**OPTIONAL, help_text="Of the new key. Left out, it keeps the old key's. Null is never.")


class Bearer(Struct):
    tenant: str
    role: str
    # For a sender whose key may not read the bundle.
    event_version: int
    # Null for a key that opens the whole tenant.
    workspace: str | None
    # The agent that it is bound to, if any.
    agent: str | None


class OwnKey(ApiView):
    @endpoint(ROLES)
    def get(self) -> Bearer:
        """Ask whose key this is, and which version of the event the server takes."""
        caller = self.caller
        workspace = Workspace.objects.filter(id=caller.workspace_id).values_list("slug", flat=True).first()
        return Bearer(caller.tenant_slug, caller.role, EVENT_VERSION, workspace, caller.agent)


class Keys(TenantView):
    @endpoint(AUDITORS, query=PageQuery)
    def get(self) -> Page[KeyInfo]:
        """List keys."""
        return paginate(self, Key.objects.select_related("workspace"), KeyInfo.of)

    @endpoint(WRITERS, body=NewKey, status=201)
    def post(self) -> MintedKey:
        """Create a key.

        No key can create a stronger one.
        """
        return mint_key(self.caller.actor, self.caller.role, **self.body)


class OneKey(TenantView):
    @endpoint(WRITERS, status=204)
    def delete(self) -> None:
        """Revoke a key."""
        revoke_key(self.caller.actor, self.caller.role, self.kwargs["id"])


class Rotation(TenantView):
    @endpoint(WRITERS, body=KeyRotation, status=201)
    def post(self) -> MintedKey:
        """Replace a key with a new one, and let both work for a while."""
        return rotate_key(self.caller.actor, self.caller.role, self.kwargs["id"], **self.body)
