"""Settings: API keys."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.utils import timezone

from tenants.api.fields import validated
from tenants.bundle.services import build_bundle
from tenants.keys import api as keys_api
from tenants.keys.models import KEY_NAME_LENGTH, Key
from tenants.keys.names import ActorNames
from tenants.keys.roles import AUDITORS, TENANT_ROLES, WORKSPACE_ROLES, outranks
from tenants.keys.services import KeyInfo, find_key, mint_key, revoke_key, rotate_key
from tenants.web import formats
from tenants.web.actions import without_blanks
from tenants.web.choices import role_choices, workspace_choices
from tenants.web.forms import DAY_INPUT, Form, start_of
from tenants.web.onboarding import snippets
from tenants.web.settings import InSettings, Tab
from tenants.web.tables import Cell, Table, when

# In seconds. The first is the default.
_OVERLAP_CHOICES = [(86400, "A day"), (3600, "An hour"), (7 * 86400, "A week"), (0, "No time at all")]
_REPEAT_MESSAGE = "That form had made its key already, so it made no second one. If you have no copy, rotate it."


class Keys(Tab):
    roles = AUDITORS
    title = "Keys"
    adds = ("Create a key", "new-key")
    intro = "A key is shown once, when it is created. Its last use is noted every ten minutes."

    def tables(self) -> dict[str, Table]:
        table = Table(
            self.title,
            ["Name", "Role", "Workspace", "Bound to", "Created", "Made by", "Expires", "Last used"],
            "No keys yet.",
            hidden_on_phone=(2, 3, 4, 5, 6),
        )
        names = ActorNames()
        for key in Key.objects.select_related("workspace").order_by("-id"):
            table.add(
                _name_cell(key),
                key.role,
                KeyInfo.of(key).workspace,
                " · ".join(filter(None, (key.agent, key.team, key.user))) or None,
                when(key.created_at),
                names.of(key.created_by or "").removeprefix("user:") or None,
                when(key.expires_at),
                when(key.last_used_at, formats.ago),
                actions=self._actions_for(key),
            )
        return {"keys": table}

    def _actions_for(self, key: Key) -> dict[str, str]:
        if not self.can_write or outranks(key.role, self.role):
            return {}
        return self.actions(rotate=self.action("rotate-key", key.uid), revoke=self.action("revoke-key", key.uid))


def _name_cell(key: Key) -> Cell:
    if key.expires_at and key.expires_at <= timezone.now():
        return Cell(key.name, note="Expired")
    return Cell(key.name)


def _expiry_field(help_text: str) -> forms.DateField:
    return forms.DateField(label="Expires on", required=False, widget=DAY_INPUT, help_text=help_text)


class NewKey(InSettings):
    title = "Create a key"
    submit = "Create"
    repeat_message = _REPEAT_MESSAGE

    def form(self, data: Any) -> forms.Form:
        allowed_roles = [role for role in WORKSPACE_ROLES + TENANT_ROLES if not outranks(role, self.role)]
        form = super().form(data)
        form.fields = {
            "name": forms.CharField(max_length=KEY_NAME_LENGTH, help_text="Where it will be used."),
            "role": forms.ChoiceField(choices=role_choices(allowed_roles)),
            "workspace": forms.ChoiceField(
                required=False,
                choices=workspace_choices(self.workspaces),
                help_text="For an agent or a reporter. The other roles open the whole tenant.",
            ),
            "agent": forms.CharField(
                required=False, help_text="The one agent that it may speak for, or empty for any."
            ),
            "team": forms.CharField(required=False, help_text="The team of every call that it sends."),
            "user": forms.CharField(required=False, help_text="The user of every call that it sends."),
            "expires_at": _expiry_field("Empty for never."),
        }
        return form

    def act(self, data: dict[str, Any]) -> HttpResponse:
        data["expires_at"] = start_of(data["expires_at"])
        if data["role"] not in WORKSPACE_ROLES:
            # The form always sends a workspace, but a tenant role may not have one.
            data["workspace"] = None
        fields = validated(keys_api.NewKey, without_blanks(data))
        key = mint_key(self.actor, self.role, **fields).key
        examples = {}
        # The examples name an agent of their own, so they need a key that may speak for any.
        if data["role"] == "agent" and not data["agent"]:
            examples = snippets(self.server_url, build_bundle(fields["workspace"].id).bundle, key)
        return self.reveal("Your new key", "Copy it now. It is shown only this once.", {"Key": key, **examples})


class RotationForm(Form):
    overlap_seconds = forms.ChoiceField(label="The old key works for", choices=_OVERLAP_CHOICES)
    expires_at = _expiry_field("Empty keeps the expiry that is stated above.")


class RotateKey(InSettings):
    title = "Rotate a key"
    submit = "Rotate"
    repeat_message = _REPEAT_MESSAGE
    form_class = RotationForm

    def prepare(self) -> None:
        key = find_key(self.kwargs["id"])
        self.intro = f"“{key.name}” gets a successor with the same rights."
        if key.expires_at:
            self.intro += f" It keeps the expiry of {formats.moment(key.expires_at)}."
            self.intro += " If that comes before the old key is to stop, it gets the old key's lifetime anew."
        else:
            self.intro += " It never expires."

    def act(self, data: dict[str, Any]) -> HttpResponse:
        fields = validated(keys_api.KeyRotation, without_blanks(data | {"expires_at": start_of(data["expires_at"])}))
        key = rotate_key(self.actor, self.role, self.kwargs["id"], **fields).key
        return self.reveal("Your new key", "Copy it now. It is shown only this once.", {"Key": key})


class RevokeKey(InSettings):
    title = "Revoke a key"
    submit = "Revoke"
    is_dangerous = True

    def prepare(self) -> None:
        key = find_key(self.kwargs["id"])
        self.intro = f"Whatever uses “{key.name}” is refused at once."

    def act(self, data: dict[str, Any]) -> HttpResponse:
        revoke_key(self.actor, self.role, self.kwargs["id"])
        return self.done("The key is revoked.")
