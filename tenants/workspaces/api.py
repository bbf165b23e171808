"""The routes that list and create workspaces, and raise a privacy revision."""

from tenants.api.fields import Checked, Input
from tenants.api.pagination import Page, PageQuery, paginate
from tenants.api.views import TenantView, endpoint
from tenants.keys.roles import READERS, WRITERS
from tenants.workspaces.models import SLUG_LENGTH, Workspace
from tenants.workspaces.services import WorkspaceInfo, check_slug, create_workspace, raise_privacy_revision


class NewWorkspace(Input):
    slug = Checked(check_slug, SLUG_LENGTH)


class Workspaces(TenantView):
    @endpoint(READERS, query=PageQuery)
    def get(self) -> Page[WorkspaceInfo]:
        """List workspaces."""
        return paginate(self, Workspace.objects.all(), WorkspaceInfo.of)

    @endpoint(WRITERS, body=NewWorkspace, status=201, refusals=(409,))
    def post(self) -> WorkspaceInfo:
        """Create a workspace."""
        return WorkspaceInfo.of(create_workspace(self.caller.actor, self.body["slug"]))


class PrivacyRevision(TenantView):
    @endpoint(WRITERS)
    def post(self) -> WorkspaceInfo:
        """Raise the privacy revision.

        Every reuse key in the workspace changes, so nothing that was cached before is read again.
        """
        workspace = self.named_workspace()
        raise_privacy_revision(self.caller.actor, workspace)
        return WorkspaceInfo.of(workspace)
