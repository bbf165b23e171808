"""Changing a policy. Every form carries the revision that it started from, so no edit overwrites another."""

import re
from contextlib import suppress
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from diagnostics.catalog.api.capabilities import ModelName
from diagnostics.dashboard.pages.policy import AboutPolicy, RevisionQuery
from diagnostics.dashboard.pages.settings_form import SettingsForm
from diagnostics.replay.pages import prediction_sentences
from diagnostics.storage.models.events import Series
from holacache_client.rules.capabilities import Capability
from holacache_client.rules.documents import Document, check_document
from holacache_client.rules.errors import FieldError
from holacache_client.rules.labels import MODEL_LENGTH, NAME_LENGTH
from holacache_client.rules.settings import SETTINGS
from tenants.capabilities.services import tenant_catalog
from tenants.errors import Refused, Stale
from tenants.policy.edits import Place, settings_at, with_settings
from tenants.policy.services import current_policy, put_policy
from tenants.policy.sharing import SHARING_CHOICES, chooses_sharing, turns_caching_on
from tenants.policy.warnings import policy_warnings
from tenants.policy.yaml_text import difference, from_yaml, to_yaml
from tenants.web.base import Action, without_blanks
from tenants.web.forms import Form
from tenants.workspaces.models import Workspace

# The longest `provider/model`.
_TARGET_LENGTH = NAME_LENGTH + len("/") + MODEL_LENGTH
_REVISION_PATTERN = r"[1-9][0-9]{0,9}"
_STALE_FORM = "Someone else changed this policy after you opened the form. Open it again to see their change"


def _is_first_policy(workspace: Workspace | None) -> bool:
    """Whether sharing is still to be chosen for this workspace or, with none given, for the tenant.

    Not once agents cache under a policy: an edit of some other setting must not widen their sharing unnoticed.
    """
    workspaces = [workspace] if workspace else list(Workspace.objects.all())
    documents = [current_policy(layer).document for layer in (None, *workspaces)]
    if chooses_sharing(*documents):
        return False
    return not turns_caching_on(*documents) or not Series.objects.filter(workspace__in=workspaces).exists()


class EditSettings(AboutPolicy, Action):
    """The form for the settings at one place in a policy: its defaults, or an agent, a seat or a model."""

    predicts = True

    def find_place(self) -> Place:
        query = self.request.GET
        place = Place(query.get("agent") or None, query.get("seat") or None, query.get("target") or None)
        if place.seat and not place.agent:
            raise FieldError("seat", "needs an agent")
        return place

    def prepare(self) -> None:
        self.place = self.find_place()
        self.policy = current_policy(self.named_workspace)
        place_words = " · ".join(name for name in self.place if name)
        self.title = f"Caching for {place_words or 'all agents'}"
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

    def form(self, data: Any) -> forms.Form:
        place = self.place
        agent_node = self.policy.document.get("agents", {}).get(place.agent, {})
        initial = settings_at(self.policy.document, place)
        initial |= {"based_on": self.policy.revision, "ambient": agent_node.get("ambient")}
        ttls: set[int] = set()
        for capability in self.capabilities():
            ttls.update(capability.ttl_seconds)
        is_whole_agent = bool(place.agent) and not (place.seat or place.target)
        form = SettingsForm(data, initial, sorted(ttls), offers_ambient=is_whole_agent)
        if not any(place) and _is_first_policy(self.named_workspace):
            form.suggest_sharing()
        return form

    def act(self, data: dict[str, Any]) -> HttpResponse:
        document = self._edited_document(data)
        if "predict" in self.request.POST:
            return self._predict(document)
        return self._save(document, data["based_on"])

    def _edited_document(self, data: dict[str, Any]) -> Document:
        settings = {name: value for name, value in data.items() if name in SETTINGS}
        document = with_settings(self.policy.document, self.place, settings)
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
        return self._show(self.form(self.request.POST), 200)

    def _save(self, document: Document, based_on: str) -> HttpResponse:
        # The edit was made on the revision that `prepare` read, so that one must be the form's too.
        # If it is not, no revision is accepted, and the save is refused as stale.
        accepted_revisions = []
        if based_on == str(self.policy.revision):
            accepted_revisions.append(based_on)
        try:
            saved = put_policy(self.actor, self.named_workspace, document, accepted_revisions)
        except Stale:
            raise Stale(FieldError("", _STALE_FORM)) from None
        warnings = policy_warnings(self.named_workspace, saved.document)
        return self.done(f"Saved as revision {saved.revision}.", warnings)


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


class EditYaml(AboutPolicy, Action):
    """The editor for a whole policy, which also rolls one back.

    Saving takes two steps, and the second is offered only beside the difference that it will make.
    """

    title = "Edit as YAML"

    def default_return_url(self) -> str:
        return self.url("policy", workspace=self.slug)

    def get(self, request: HttpRequest, **path: Any) -> HttpResponse:
        policy = current_policy(self.named_workspace)
        based_on = str(policy.revision)
        roll_back_to = self.query(RevisionQuery).get("revision")
        if roll_back_to is None:
            return self._editor(to_yaml(policy.document), based_on)
        document = self.version(roll_back_to).document
        self.title = f"Roll back to revision {roll_back_to}"
        return self._review(to_yaml(document), document, based_on)

    def post(self, request: HttpRequest, **path: Any) -> HttpResponse:
        text = request.POST.get("text", "").replace("\r\n", "\n")
        based_on = request.POST.get("based_on", "")
        step = request.POST.get("step")
        is_tenant_policy = self.named_workspace is None
        document, field_errors = from_yaml(text, may_lock=is_tenant_policy)
        if field_errors or step == "edit":
            return self._editor(text, based_on, field_errors=field_errors)
        if step == "save":
            # If someone else has saved since the review, it is shown again, against their version.
            with suppress(Stale):
                reviewed = request.POST.get("reviewed", based_on)
                saved = put_policy(self.actor, self.named_workspace, document, [reviewed])
                return self.done(f"Saved as revision {saved.revision}.")
        return self._review(text, document, based_on)

    def _review(self, text: str, document: Document, based_on: str) -> HttpResponse:
        """The second step: the difference from the current policy, and what it would have done to recent calls."""
        policy = current_policy(self.named_workspace)
        warnings = policy_warnings(self.named_workspace, document)
        diff = difference(policy.document, document)
        prediction = []
        if diff:
            prediction = prediction_sentences(self.named_workspace, document)
        return self._editor(
            text,
            based_on,
            is_review=True,
            reviewed=policy.revision,
            diff=diff,
            warnings=warnings,
            prediction=prediction,
        )

    def _editor(self, text: str, based_on: str, **context: Any) -> HttpResponse:
        """Render either step, with any change that someone else has made since the revision `based_on`."""
        context |= {"page": self, "text": text, "based_on": based_on}
        if _is_first_policy(self.named_workspace):
            context["sharing_choices"] = SHARING_CHOICES
        policy = current_policy(self.named_workspace)
        if based_on != str(policy.revision):
            context["is_stale"] = True
            context["their_change"] = difference(self._document_at(based_on), policy.document)
        return render(self.request, "diagnostics/dashboard/yaml.html", context)

    def _document_at(self, revision: str) -> Document:
        """The document of a revision that a form names. It is empty for 0, which means that none had been saved."""
        if not re.fullmatch(_REVISION_PATTERN, revision):
            return {}
        return self.version(int(revision)).document
