"""The routes that list and create workspaces, and raise a privacy revision."""

from tenants.api.fields import Checked, Flag, Input
from tenants.api.pagination import Page, PageQuery, paginate
from tenants.api.views import TenantView, endpoint
from tenants.keys.roles import READERS, WRITERS
from tenants.workspaces.models import SLUG_LENGTH, Workspace
from tenants.workspaces.services import (
    WorkspaceInfo,
    check_slug,
    create_workspace,
    raise_privacy_revision,
    set_record_emails,
)

_EMAILS_HELP = "Whether the attribute `user.email` of OTLP names a call's user."


class NewWorkspace(Input):
    slug = Checked(check_slug, SLUG_LENGTH)
    record_emails = Flag(default=False, help_text=_EMAILS_HELP)


class WorkspaceChange(Input):
    record_emails = Flag(help_text=_EMAILS_HELP)


class Workspaces(TenantView):
    @endpoint(READERS, query=PageQuery)
    def get(self) -> Page[WorkspaceInfo]:
        """List workspaces."""
        return paginate(self, Workspace.objects.all(), WorkspaceInfo.of)

    @endpoint(WRITERS, body=NewWorkspace, status=201, refusals=(409,))
    def post(self) -> WorkspaceInfo:
        """Create a workspace."""
        workspace = create_workspace(self.caller.actor, self.body["slug"])
        set_record_emails(self.caller.actor, workspace, self.body["record_emails"])
        return WorkspaceInfo.of(workspace)


class OneWorkspace(TenantView):
    @endpoint(WRITERS, body=WorkspaceChange)
    def put(self) -> WorkspaceInfo:
        """Choose whether a workspace records email addresses."""
        workspace = self.named_workspace()
        set_record_emails(self.caller.actor, workspace, self.body["record_emails"])
        return WorkspaceInfo.of(workspace)


class PrivacyRevision(TenantView):
    @endpoint(WRITERS)
    def post(self) -> WorkspaceInfo:
        """Raise the privacy revision.

        Every reuse key in the workspace changes, so nothing that was cached before is read again.
        """
        workspace = self.named_workspace()
        raise_privacy_revision(self.caller.actor, workspace)
        return WorkspaceInfo.of(workspace)
