"""Settings: members and invitations."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone

from tenants.errors import Missing
from tenants.keys.roles import AUDITORS, OWNERS, ROLE_DESCRIPTIONS, TENANT_ROLES
from tenants.members import services as members
from tenants.members.models import Invitation, Member
from tenants.web import formats
from tenants.web.forms import Form
from tenants.web.settings import InSettings, Tab
from tenants.web.tables import Table, when


class Members(Tab):
    roles, title, adds = AUDITORS, "Members", ("Invite someone", "invite")
    intro = (
        "Viewers read. Auditors also see keys, members and the ledger. Admins change things, and owners manage members."
    )

    def may_add(self) -> bool:
        return self.role in OWNERS

    def tables(self) -> dict[str, Table]:
        members = Table(self.title, ["Email", "Role", "Joined", "Last sign-in"], minor=(2, 3))
        for each in Member.objects.select_related("user").order_by("id"):
            actions = self.actions(change=self.action("edit-member", each.id))
            members.add(
                each.user.email,
                each.role,
                when(each.created_at),
                when(each.user.last_login, formats.ago),
                actions=actions,
            )
        invitations = Table("Open invitations", ["For", "Role", "By", "Expires"], "None.", minor=(2,))
        for row in Invitation.objects.filter(expires_at__gt=timezone.now()).order_by("id"):
            invitations.add(
                row.note,
                row.role,
                row.inviter.removeprefix("user:"),
                when(row.expires_at),
                actions=self.actions(withdraw=self.action("withdraw", row.id)),
            )
        return {"members": members, "invitations": invitations}


_MEMBER_ROLES = [(role, ROLE_DESCRIPTIONS[role]) for role in TENANT_ROLES]


class Invite(InSettings):
    roles, title, submit = OWNERS, "Invite someone", "Create the link"

    class form_class(Form):
        note = forms.CharField(label="For", max_length=100, help_text="A name or an address, for your own list.")
        role = forms.ChoiceField(choices=_MEMBER_ROLES)

    def act(self, data: dict[str, Any]) -> HttpResponse:
        link = self.server_url + reverse("join", args=[members.invite(self.actor, **data)])
        intro = f"It works once, within {members.INVITATION_LIFE.days} days, for whoever has it. It is shown only now."
        return self.reveal("Send this link", intro, {"Invitation": link})


class Withdraw(InSettings):
    roles, title, submit, is_dangerous = OWNERS, "Withdraw an invitation", "Withdraw", True

    def prepare(self) -> None:
        if (invitation := Invitation.objects.filter(id=self.kwargs["id"]).first()) is None:
            raise Missing("invitation")
        self.intro = f"The link for “{invitation.note}” stops working."

    def act(self, data: dict[str, Any]) -> HttpResponse:
        members.withdraw_invitation(self.actor, self.kwargs["id"])
        return self.done("The invitation is withdrawn.")


class EditMember(InSettings):
    roles = OWNERS

    def prepare(self) -> None:
        self.member = members.find_member(self.kwargs["id"])
        self.title = self.member.user.email

    def form(self, data: Any) -> forms.Form:
        form = Form(data, initial={"role": self.member.role})
        form.fields["role"] = forms.ChoiceField(choices=[*_MEMBER_ROLES, ("none", "None: remove from this tenant")])
        return form

    def act(self, data: dict[str, Any]) -> HttpResponse:
        members.set_role(self.actor, self.member.id, None if data["role"] == "none" else data["role"])
        return redirect("home") if self.member.user == self.request.user else self.done("The change holds at once.")
