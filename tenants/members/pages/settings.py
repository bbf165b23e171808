"""Settings: members and invitations."""

from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone

from tenants.errors import Missing
from tenants.keys.roles import AUDITORS, OWNERS, TENANT_ROLES
from tenants.keys.services import revoke_key
from tenants.members import services
from tenants.members.models import NOTE_LENGTH, Invitation, Member
from tenants.web import formats
from tenants.web.choices import role_choices
from tenants.web.forms import Form
from tenants.web.settings import InSettings, Tab
from tenants.web.tables import Table, when

# The form's value for removing a member.
_NO_ROLE = "none"


class Members(Tab):
    roles = AUDITORS
    title = "Members"
    adds = ("Invite someone", "invite")
    intro = (
        "Viewers read. Auditors also see keys, members and the ledger. Admins change things, and owners manage members."
    )

    def may_add(self) -> bool:
        return self.role in OWNERS

    def tables(self) -> dict[str, Table]:
        return {"members": self._members_table(), "invitations": self._invitations_table()}

    def _members_table(self) -> Table:
        table = Table(self.title, ["Email", "Role", "Joined", "Last sign-in"], hidden_on_phone=(2, 3))
        for member in Member.objects.select_related("user").order_by("id"):
            table.add(
                member.user.email,
                member.role,
                when(member.created_at),
                when(member.user.last_login, formats.ago),
                actions=self.actions(change=self.action("edit-member", member.id)),
            )
        return table

    def _invitations_table(self) -> Table:
        table = Table("Open invitations", ["For", "Role", "By", "Expires"], "None.", hidden_on_phone=(2,))
        for invitation in Invitation.objects.filter(expires_at__gt=timezone.now()).order_by("id"):
            table.add(
                invitation.note,
                invitation.role,
                invitation.inviter.removeprefix("user:"),
                when(invitation.expires_at),
                actions=self.actions(withdraw=self.action("withdraw", invitation.id)),
            )
        return table


class InvitationForm(Form):
    note = forms.CharField(label="For", max_length=NOTE_LENGTH, help_text="A name or an address, for your own list.")
    role = forms.ChoiceField(choices=role_choices(TENANT_ROLES))


class Invite(InSettings):
    roles = OWNERS
    title = "Invite someone"
    submit = "Create the link"
    repeat_message = "That form had made its link already. If you have no copy, withdraw it and invite again."
    form_class = InvitationForm

    def act(self, data: dict[str, Any]) -> HttpResponse:
        token = services.invite(self.actor, data["note"], data["role"])
        link = self.server_url + reverse("join", args=[token])
        intro = f"It works once, within {services.INVITATION_LIFE.days} days, for whoever has it. It is shown only now."
        return self.reveal("Send this link", intro, {"Invitation": link})


class Withdraw(InSettings):
    roles = OWNERS
    title = "Withdraw an invitation"
    submit = "Withdraw"
    is_dangerous = True

    def prepare(self) -> None:
        invitation = Invitation.objects.filter(id=self.kwargs["id"]).first()
        if invitation is None:
            raise Missing("invitation")
        self.intro = f"The link for “{invitation.note}” stops working."

    def act(self, data: dict[str, Any]) -> HttpResponse:
        services.withdraw_invitation(self.actor, self.kwargs["id"])
        return self.done("The invitation is withdrawn.")


class MemberForm(Form):
    role = forms.ChoiceField(choices=[*role_choices(TENANT_ROLES), (_NO_ROLE, "None: remove from this tenant")])


class EditMember(InSettings):
    roles = OWNERS

    def prepare(self) -> None:
        self.member = services.find_member(self.kwargs["id"])
        self.title = self.member.user.email
        self.intro = "Unless they are an owner afterwards, their unused invitations are withdrawn."
        self.keys = list(services.keys_made_by(self.member))

    def form(self, data: Any) -> forms.Form:
        form = MemberForm(data, initial={"role": self.member.role})
        if self.keys:
            names = ", ".join(f"“{key.name}”" for key in self.keys)
            form.fields["revoke_keys"] = forms.BooleanField(
                label=f"Also revoke the {formats.counted(len(self.keys), 'key')} that they made",
                help_text=f"{names}. Otherwise these keep working, and they may have a copy.",
                required=False,
            )
        return form

    def act(self, data: dict[str, Any]) -> HttpResponse:
        role = data["role"]
        if role == _NO_ROLE:
            role = None
        with transaction.atomic():
            services.set_role(self.actor, self.member.id, role)
            if data.get("revoke_keys"):
                for key in self.keys:
                    revoke_key(self.actor, self.role, key.uid)
        if self.member.user == self.request.user:
            # Their new role may not open the page that they came from.
            return redirect("home")
        return self.done("The change holds at once.")
