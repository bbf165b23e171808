"""Settings: retention, the tenant's export, and deletions."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from msgspec.structs import asdict

from diagnostics.reports.pages.confirmations import what_goes
from diagnostics.reports.summary import summarise
from diagnostics.retention.api import UserPath
from diagnostics.retention.deletion import delete_tenant, delete_workspace
from diagnostics.retention.export import export_tenant
from diagnostics.retention.users import erase_user
from diagnostics.storage.selection import Selection
from holacache_client.rules.errors import FieldError
from tenants.api.fields import validated
from tenants.keys.roles import OWNERS
from tenants.retention.api import NewRetention
from tenants.retention.services import Retention, set_retention
from tenants.web.actions import without_blanks
from tenants.web.formats import counted
from tenants.web.forms import Form
from tenants.web.settings import InSettings, Tab
from tenants.web.tables import Table


class RetentionForm(Form):
    raw_event_days = forms.IntegerField(label="Days to keep raw events", help_text="Runs and replays need them.")
    rollup_months = forms.IntegerField(label="Months to keep rollups", help_text="Every figure comes from them.")
    receipt_months = forms.IntegerField(
        label="Months to keep receipts",
        required=False,
        help_text=(
            "They make a call count once, so calls from before the oldest receipt can no longer be imported."
            " Empty keeps them as long as rollups, and at least 25 months."
        ),
    )


class EditRetention(InSettings):
    title = "Retention"
    intro = (
        "What is past a shorter period is purged within minutes, for good. With raw events go their runs and replays."
        " With rollups go their cost and savings."
    )

    def form(self, data: Any) -> forms.Form:
        initial = asdict(Retention.of(self.tenant))
        # The field stays empty unless someone has chosen a period.
        initial["receipt_months"] = self.tenant.receipt_months
        return RetentionForm(data, initial=initial)

    def act(self, data: dict[str, Any]) -> HttpResponse:
        periods = validated(NewRetention, without_blanks(data))
        # An empty field goes back to the default.
        periods.setdefault("receipt_months", None)
        set_retention(self.actor, **periods)
        return self.done("The retention is saved.")


class ExportTenant(InSettings):
    roles = OWNERS
    title = "Export all data"
    submit = "Download"
    intro = "One zip file with the events, rollups, findings, policies, consents, members and the signed ledger."

    def act(self, data: dict[str, Any]) -> Any:
        return export_tenant(self.actor, self.tenant.slug)


class _Deletion(InSettings):
    """A page that deletes something once an owner has typed its name."""

    roles = OWNERS
    submit = "Delete for good"
    is_dangerous = True

    class form_class(Form):
        name = forms.CharField(label="Type its name to confirm")

    def confirm(self, data: dict[str, Any], slug: str) -> None:
        if data["name"] != slug:
            raise FieldError("", f"That is not {slug}")


class DeleteWorkspace(_Deletion):
    def prepare(self) -> None:
        self.title = f"Delete the workspace {self.workspace.slug}"
        self.intro = (
            "Its keys, policy, events, advice, budgets and alerts go, and its consents are revoked."
            f" {what_goes(summarise(Selection([self.workspace])))} Its compliance findings stay."
        )

    def act(self, data: dict[str, Any]) -> HttpResponse:
        self.confirm(data, self.workspace.slug)
        delete_workspace(self.actor, self.workspace.slug)
        return self.done("The workspace is deleted.")


class DeleteTenant(_Deletion):
    intro = (
        "Everything goes: workspaces, keys, members, policies, prices, events, figures, advice, alerts, consents,"
        " findings and the ledger. So does the account of any member who has no other tenant. Export it first."
    )

    def prepare(self) -> None:
        self.title = f"Delete the tenant {self.tenant.slug}"

    def act(self, data: dict[str, Any]) -> HttpResponse:
        self.confirm(data, self.tenant.slug)
        delete_tenant(self.actor)
        messages.success(self.request, "The tenant is deleted.")
        return redirect("home")


class EraseUser(InSettings):
    title = "Erase a user"
    submit = "Erase for good"
    is_dangerous = True
    intro = (
        "The name goes from every call and key, and is never stored again. Their budgets go, with their alerts."
        " Their calls stay in the totals, with no user."
    )

    class form_class(Form):
        user = forms.CharField()

    def act(self, data: dict[str, Any]) -> HttpResponse:
        if erase_user(self.actor, validated(UserPath, data)["user"]):
            return self.done("The user is erased.")
        return self.done("That name will not be stored.", ["No call had it. Check its spelling."])


class Data(Tab):
    title = "Data"
    adds = ("Change the retention", "edit-retention")
    intro = "holacache stores counts, ids and labels, and never a prompt or a reply."

    def tables(self) -> dict[str, Table]:
        retention = Retention.of(self.tenant)
        table = Table("How long it is kept", ["What", "For"])
        table.add("Raw events", f"{counted(retention.raw_event_days, 'day')} from arrival")
        table.add("Rollups", counted(retention.rollup_months, "month"))
        table.add("Receipts", f"{counted(retention.receipt_months, 'month')} from arrival")
        table.add("Consents, findings and the ledger", "As long as the tenant")
        table.add("Users' names", "As long as their rollups", actions=self.actions(erase=self.action("erase-user")))
        tenant_actions = {}
        if self.role in OWNERS:
            tenant_actions = {"Export": self.action("export-tenant"), "Delete": self.action("delete-tenant")}
        table.add("The tenant", "Until an owner deletes it", actions=tenant_actions)
        return {"retention": table}
