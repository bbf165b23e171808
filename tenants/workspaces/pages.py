"""Settings: the tenant's workspaces."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect

from tenants.keys.roles import OWNERS
from tenants.web.forms import Form
from tenants.web.settings import InSettings, Tab
from tenants.web.tables import Cell, Table, count, when
from tenants.workspaces.services import check_slug, create_workspace, raise_privacy_revision


class Workspaces(Tab):
    title, adds = "Workspaces", ("Add a workspace", "new-workspace")
    intro = "A workspace is an environment or a team. It has its own keys and policy, and shares no cache with another."

    def tables(self) -> dict[str, Table]:
        table = Table(
            self.title,
            ["Workspace", "Created", "Revision", "Privacy revision"],
            "None. Add one to go on.",
            minor=(1, 2),
        )
        for each in self.workspaces:
            name = Cell(each.slug, url=self.url("overview", workspace=each.slug))
            actions = self.actions(end_all_reuse=self.action("end-reuse", workspace=each.slug))
            actions |= {"Delete": self.action("delete-workspace", workspace=each.slug)} if self.role in OWNERS else {}
            table.add(name, when(each.created_at), count(each.revision), count(each.privacy_revision), actions=actions)
        return {"workspaces": table}


class NewWorkspace(InSettings):
    title, submit = "Add a workspace", "Add"

    class form_class(Form):
        slug = forms.CharField(label="Name", help_text="Lower-case letters, digits, - and _.")

    def act(self, data: dict[str, Any]) -> HttpResponse:
        check_slug("slug", slug := data["slug"].lower())
        create_workspace(self.actor, slug)
        return redirect(self.url("overview", workspace=slug))


class EndReuse(InSettings):
    submit, is_dangerous = "End all reuse", True
    intro = "Agents will never again read what they have cached so far. Each session pays for one new write."

    def prepare(self) -> None:
        self.title = f"End all reuse in {self.workspace.slug}"

    def act(self, data: dict[str, Any]) -> HttpResponse:
        raise_privacy_revision(self.actor, self.workspace)
        return self.done("The privacy revision is raised.")
