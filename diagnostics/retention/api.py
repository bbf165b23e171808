"""The routes that export a tenant, and that delete a tenant or a workspace."""

from diagnostics.retention.deletion import delete_tenant, delete_workspace
from diagnostics.retention.export import export_tenant
from tenants.api.downloads import Archive
from tenants.api.views import TenantView, endpoint
from tenants.keys.roles import OWNERS


class WholeTenant(TenantView):
    @endpoint(OWNERS, status=204)
    def delete(self) -> None:
        """Delete the tenant, with all of its data and its ledger, for good."""
        delete_tenant(self.caller.actor)


class WholeWorkspace(TenantView):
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
