"""Settings: API keys."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.utils import timezone

from tenants.api.fields import validated
from tenants.errors import Missing
from tenants.keys import api as keys_api
from tenants.keys.models import KEY_NAME_LENGTH, Key
from tenants.keys.roles import AUDITORS, ROLE_DESCRIPTIONS, WORKSPACE_ROLES, outranks
from tenants.keys.services import mint_key, revoke_key, rotate_key
from tenants.web import formats
from tenants.web.base import filled
from tenants.web.forms import DAY_INPUT, Form, start_of
from tenants.web.onboarding import snippets
from tenants.web.settings import InSettings, Tab
from tenants.web.tables import Cell, Table, when


class Keys(Tab):
    roles, title, adds = AUDITORS, "Keys", ("Create a key", "new-key")
    intro = "A key is shown once, when it is created. Its last use is noted every ten minutes."

    def tables(self) -> dict[str, Table]:
        table = Table(
            self.title,
            ["Name", "Role", "Workspace", "Agent", "Created", "Expires", "Last used"],
            "No keys yet.",
            minor=(2, 3, 4, 5),
        )
        for key in Key.objects.select_related("workspace").order_by("-id"):
            actions = (
                self.actions(rotate=self.action("rotate-key", key.uid), revoke=self.action("revoke-key", key.uid))
                if self.can_write and not outranks(key.role, self.role)
                else {}
            )
            workspace = key.workspace.slug if key.workspace else None
            table.add(
                Cell(key.name, note="Expired" if key.expires_at and key.expires_at <= timezone.now() else ""),
                key.role,
                workspace,
                key.agent,
                when(key.created_at),
                when(key.expires_at),
                when(key.last_used_at, formats.ago),
                actions=actions,
            )
        return {"keys": table}


def _expiry() -> forms.DateField:
    return forms.DateField(label="Expires on", required=False, widget=DAY_INPUT, help_text="Empty for never.")


class NewKey(InSettings):
    title, submit = "Create a key", "Create"

    def form(self, data: Any) -> forms.Form:
        form = super().form(data)
        form.fields = {
            "name": forms.CharField(max_length=KEY_NAME_LENGTH, help_text="Where it will be used."),
            "role": forms.ChoiceField(
                choices=[each for each in ROLE_DESCRIPTIONS.items() if not outranks(each[0], self.role)]
            ),
            "workspace": forms.ChoiceField(
                choices=[(each.slug,) * 2 for each in self.workspaces],
                help_text="For an agent or a reporter. The other roles open the whole tenant.",
            ),
            "agent": forms.CharField(
                required=False, help_text="The one agent that it may speak for, or empty for any."
            ),
            "expires_at": _expiry(),
        }
        return form

    def act(self, data: dict[str, Any]) -> HttpResponse:
        is_for_agents = data["role"] in WORKSPACE_ROLES
        data["expires_at"] = start_of(data["expires_at"])
        fields = validated(keys_api.NewKey, filled(data | ({} if is_for_agents else {"workspace": None})))
        key = mint_key(self.actor, self.role, **fields).key
        examples = snippets(self.server_url, key) if data["role"] == "agent" and not data["agent"] else {}
        return self.reveal("Your new key", "Copy it now. It is shown only this once.", {"Key": key, **examples})


class _OneKey(InSettings):
    def prepare(self) -> None:
        if (key := Key.objects.filter(uid=self.kwargs["id"]).first()) is None:
            raise Missing("key")
        self.intro = self.intro.format(key.name)


class RotateKey(_OneKey):
    title, submit, intro = "Rotate a key", "Rotate", "“{}” gets a successor with the same rights."

    class form_class(Form):
        overlap_seconds = forms.ChoiceField(
            label="The old key works for",
            choices=[(86400, "A day"), (3600, "An hour"), (7 * 86400, "A week"), (0, "No time at all")],
        )
        expires_at = _expiry()

    def act(self, data: dict[str, Any]) -> HttpResponse:
        fields = validated(keys_api.KeyRotation, data | {"expires_at": start_of(data["expires_at"])})
        key = rotate_key(self.actor, self.role, self.kwargs["id"], **fields).key
        return self.reveal("Your new key", "Copy it now. It is shown only this once.", {"Key": key})


class RevokeKey(_OneKey):
    title, submit, is_dangerous = "Revoke a key", "Revoke", True
    intro = "Whatever uses “{}” is refused at once."

    def act(self, data: dict[str, Any]) -> HttpResponse:
        revoke_key(self.actor, self.role, self.kwargs["id"])
        return self.done("The key is revoked.")
