"""Settings: the tenant's workspaces."""

from typing import Any

from django import forms
from django.http import HttpResponse

from tenants.keys.roles import OWNERS
from tenants.web.forms import Form
from tenants.web.settings import InSettings, Tab
from tenants.web.tables import Cell, Table, count, when
from tenants.workspaces.services import check_slug, create_workspace, raise_privacy_revision, set_record_emails


class Workspaces(Tab):
    title = "Workspaces"
    adds = ("Add a workspace", "new-workspace")
    intro = "A workspace is an environment or a team. It has its own keys and policy, and shares no cache with another."

    def tables(self) -> dict[str, Table]:
        table = Table(
            self.title,
            ["Workspace", "Created", "Revision", "Privacy revision", "Emails"],
            "None. Add one to go on.",
            hidden_on_phone=(1, 2, 4),
        )
        for workspace in self.workspaces:
            table.add(
                Cell(workspace.slug, url=self.url("overview", workspace=workspace.slug)),
                when(workspace.created_at),
                count(workspace.revision),
                count(workspace.privacy_revision),
                "Recorded" if workspace.record_emails else "Dropped",
                actions=self._actions_for(workspace.slug),
            )
        return {"workspaces": table}

    def _actions_for(self, slug: str) -> dict[str, str]:
        actions = self.actions(
            emails=self.action("record-emails", workspace=slug), end_all_reuse=self.action("end-reuse", workspace=slug)
        )
        if self.role in OWNERS:
            actions["Delete"] = self.action("delete-workspace", workspace=slug)
        return actions


class WorkspaceForm(Form):
    slug = forms.CharField(label="Name", help_text="Lower-case letters, digits, - and _.")


class NewWorkspace(InSettings):
    title = "Add a workspace"
    submit = "Add"
    form_class = WorkspaceForm

    def act(self, data: dict[str, Any]) -> HttpResponse:
        slug = data["slug"].lower()
        check_slug("slug", slug)
        create_workspace(self.actor, slug)
        return self.done("The workspace is added.", url=self.url("overview", workspace=slug))


class EndReuse(InSettings):
    submit = "End all reuse"
    is_dangerous = True
    intro = "Agents will never again read what they have cached so far. Each session pays for one new write."

    def prepare(self) -> None:
        self.title = f"End all reuse in {self.workspace.slug}"

    def act(self, data: dict[str, Any]) -> HttpResponse:
        raise_privacy_revision(self.actor, self.workspace)
        return self.done("The privacy revision is raised.")


class EmailsForm(Form):
    record_emails = forms.BooleanField(label="Record email addresses", required=False)


class RecordEmails(InSettings):
    intro = (
        "Claude Code's telemetry has each person's email address. It is dropped, unless you choose to record it as the"
        " call's user. Turning this off keeps the addresses that are stored: erase those under Data."
    )

    def prepare(self) -> None:
        self.title = f"Email addresses in {self.workspace.slug}"

    def form(self, data: Any) -> forms.Form:
        return EmailsForm(data, initial={"record_emails": self.workspace.record_emails})

    def act(self, data: dict[str, Any]) -> HttpResponse:
        set_record_emails(self.actor, self.workspace, data["record_emails"])
        return self.done("The choice is saved.")
