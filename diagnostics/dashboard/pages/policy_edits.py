"""The forms for one entry of a policy."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect

from diagnostics.catalog.api.capabilities import ModelName
from diagnostics.dashboard.pages.policy import AboutPolicy
from diagnostics.dashboard.pages.policy_editor import PolicyEditor
from diagnostics.dashboard.pages.settings_form import SettingsForm
from diagnostics.replay.pages import prediction_sentences
from holacache_client.rules.capabilities import Capability
from holacache_client.rules.documents import Document, check_document
from holacache_client.rules.errors import FieldError
from holacache_client.rules.labels import MODEL_LENGTH, NAME_LENGTH
from holacache_client.rules.settings import SETTINGS
from tenants.capabilities.services import tenant_catalog
from tenants.errors import Refused, Stale
from tenants.policy.edits import Place, settings_at, with_settings_alone
from tenants.policy.services import current_policy
from tenants.policy.yaml_text import difference
from tenants.web.actions import Action, without_blanks
from tenants.web.forms import Form

# The longest `provider/model`.
_TARGET_LENGTH = NAME_LENGTH + len("/") + MODEL_LENGTH


class EditSettings(PolicyEditor):
    """The form for the settings at one place in a policy: its defaults, or an agent, a seat or a model."""

    predicts = True
    their_change: Sequence[str] = ()

    def find_place(self) -> Place:
        return self.place_in_query()

    def prepare(self) -> None:
        self.place = self.find_place()
        self.policy = current_policy(self.named_workspace)
        self.title = f"Caching for {self.place.words}"
        self.intro = f"In {self.layer_name}. What you leave empty is inherited."

    def capabilities(self) -> list[Capability]:
        """The catalog's rows for the models that this place covers."""
        catalog = tenant_catalog()
        if not self.place.target:
            return list(catalog.rows)
        provider, _, model = self.place.target.partition("/")
        if model == "*":
            return [row for row in catalog.rows if provider in ("", row.provider)]
        if row := catalog.find(provider, model):
            return [row]
        return []

    def _values_in(self, document: Document) -> dict[str, Any]:
        """What the form's fields hold for this document. None is inherited."""
        agent_node = document.get("agents", {}).get(self.place.agent, {})
        values = dict.fromkeys(SETTINGS) | settings_at(document, self.place)
        values["ambient"] = agent_node.get("ambient", False)
        return values

    def form(self, data: Any) -> forms.Form:
        opened = self.opened_policy() if data is None else self.policy
        return self._form(data, self._values_in(opened.document) | {"based_on": opened.revision})

    def _form(self, data: Any, initial: dict[str, Any]) -> SettingsForm:
        place = self.place
        ttls: set[int] = set()
        for capability in self.capabilities():
            ttls.update(capability.ttl_seconds)
        is_whole_agent = bool(place.agent) and not (place.seat or place.target)
        form = SettingsForm(data, initial, sorted(ttls), offers_ambient=is_whole_agent)
        if not any(place) and self.is_first_policy() and not self.their_change:
            form.suggest_sharing()
        return form

    def act(self, data: dict[str, Any]) -> HttpResponse:
        document = self._edited_document(data)
        if "predict" in self.request.POST:
            return self._predict(document)
        if data["based_on"] == str(self.policy.revision):
            with suppress(Stale):
                return self.save(document, self.policy)
            self.policy = current_policy(self.named_workspace)
        elif document == self.policy.document:
            return self.done("The policy already says that, so nothing changed.")
        return self._show_both_changes(data)

    def _edited_document(self, data: dict[str, Any]) -> Document:
        settings = {name: value for name, value in data.items() if name in SETTINGS}
        document = with_settings_alone(self.policy.document, self.place, settings)
        if data.get("ambient"):
            agents = document.setdefault("agents", {})
            agents.setdefault(self.place.agent, {})["ambient"] = True
        elif "ambient" in data:
            agent_node = document.get("agents", {}).get(self.place.agent, {})
            agent_node.pop("ambient", None)
        return document

    def _predict(self, document: Document) -> HttpResponse:
        """Show the form again, with what the change would have done to recent calls."""
        _, field_errors = check_document(document, may_lock=True)
        if field_errors:
            raise Refused(*field_errors)
        self.prediction = prediction_sentences(self.named_workspace, document)
        return self.show(self.form(self.request.POST))

    def _show_both_changes(self, data: dict[str, Any]) -> HttpResponse:
        """Show the form for the current revision, with the fields that this user changed laid over it."""
        opened = self.policy_named(data["based_on"]).document
        old_values = self._values_in(opened)
        own_changes = {name: data[name] for name in old_values if name in data and data[name] != old_values[name]}
        self.their_change = difference(opened, self.policy.document)
        self.warnings = [
            "Not saved yet. Someone else changed this policy after you opened the form, as shown here."
            " The form now has your changes on top of theirs. Check it, and save again."
        ]
        initial = self._values_in(self.policy.document) | own_changes | {"based_on": self.policy.revision}
        return self.show(self._form(None, initial))


class EditModel(EditSettings):
    """The same form for one model, as its card opens it."""

    section = "models"

    def find_place(self) -> Place:
        name = self.query(ModelName)
        return Place(target=f"{name['provider']}/{name['model']}")

    def prepare(self) -> None:
        super().prepare()
        self.intro += " An agent's own entry still overrides this, and the card lists those."


class EntryForm(Form):
    agent = forms.CharField(required=False, max_length=NAME_LENGTH, help_text="Empty for any agent.")
    seat = forms.CharField(
        required=False, max_length=NAME_LENGTH, help_text="One of that agent's seats, or empty for all."
    )
    target = forms.CharField(
        label="Model",
        required=False,
        max_length=_TARGET_LENGTH,
        help_text="provider/model or provider/*, or empty for any.",
    )


class NewEntry(AboutPolicy, Action):
    """Asks whom a new entry is for, and goes on to the form for its settings."""

    title = "Add an entry"
    intro = "Whom is it for?"
    submit = "Continue"
    form_class = EntryForm

    def default_return_url(self) -> str:
        return self.url("policy", workspace=self.slug)

    def act(self, data: dict[str, Any]) -> HttpResponse:
        if data["seat"] and not data["agent"]:
            raise FieldError("agent", "is needed with a seat")
        if data["target"] and "/" not in data["target"]:
            raise FieldError("target", "must be provider/model or provider/*")
        return redirect(self.url("edit-settings", workspace=self.slug, **without_blanks(data), next=self.return_url()))
