"""The routes that export a tenant, and that delete a tenant, a workspace or a user's name."""

from diagnostics.retention.deletion import delete_tenant, delete_workspace
from diagnostics.retention.export import export_tenant
from diagnostics.retention.users import erase_user
from holacache_client.rules.dimensions import DIMENSIONS_BY_NAME
from tenants.api.downloads import Archive
from tenants.api.fields import Input, Text, validated
from tenants.api.views import TenantView, endpoint
from tenants.keys.roles import OWNERS, WRITERS
from tenants.workspaces.api import OneWorkspace

# A choice.
_LONGEST_NAME = 500


class WholeTenant(TenantView):
    @endpoint(OWNERS, status=204)
    def delete(self) -> None:
        """Delete the tenant, with all of its data and its ledger, for good."""
        delete_tenant(self.caller.actor)


class WholeWorkspace(OneWorkspace):
    @endpoint(OWNERS, status=204)
    def delete(self) -> None:
        """Delete a workspace, with its keys, policy, events and rollups, for good.

        Its consents are revoked. They, its compliance findings and its ledger entries stay.
        """
        delete_workspace(self.caller.actor, self.kwargs["workspace"])


class TenantExport(TenantView):
    @endpoint(OWNERS)
    def get(self) -> Archive:
        """Download all of the tenant's data, without its secrets."""
        return export_tenant(self.caller.actor, self.caller.tenant_slug)


class UserPath(Input):
    user = Text(max_length=_LONGEST_NAME)

    def validate_user(self, name: str) -> str:
        """A name such as "Ann Lee" was stored as Ann-Lee."""
        return DIMENSIONS_BY_NAME["user"].as_value(name) or name


class User(TenantView):
    @endpoint(WRITERS, status=204)
    def delete(self) -> None:
        """Erase a user's name everywhere, for good.

        Their calls stay in the totals, with no user. The name is never stored again.
        """
        erase_user(self.caller.actor, validated(UserPath, {"user": self.kwargs["user"]})["user"])
