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
from diagnostics.replay.pages import prediction_words
from holacache_client.rules.capabilities import Capability
from holacache_client.rules.documents import Document, check_document
from holacache_client.rules.errors import FieldError
from holacache_client.rules.settings import SETTINGS
from tenants.capabilities.services import tenant_catalog
from tenants.errors import Refused, Stale
from tenants.policy.edits import Place, settings_at, with_settings
from tenants.policy.services import current_policy, put_policy
from tenants.policy.warnings import policy_warnings
from tenants.policy.yaml_text import difference, from_yaml, to_yaml
from tenants.web.base import Action, filled
from tenants.web.forms import Form


class EditSettings(AboutPolicy, Action):
    predicts = True

    def find_place(self) -> Place:
        place = Place(*(self.request.GET.get(name) or None for name in Place._fields))
        if place.seat and not place.agent:
            raise FieldError("seat", "needs an agent")
        return place

    def prepare(self) -> None:
        self.place, self.policy = self.find_place(), current_policy(self.named_workspace)
        self.title = f"Caching for {' · '.join(filter(None, self.place)) or 'all agents'}"
        self.intro = f"In {self.layer_name}. What you leave empty is inherited."

    def capabilities(self) -> list[Capability]:
        provider, _, model = (self.place.target or "/*").partition("/")
        catalog = tenant_catalog()
        rows = (
            [row for row in catalog.rows if provider in ("", row.provider)]
            if model == "*"
            else [catalog.find(provider, model)]
        )
        return [row for row in rows if row]

    def form(self, data: Any) -> forms.Form:
        place = self.place
        agent_node = self.policy.document.get("agents", {}).get(place.agent, {})
        initial = settings_at(self.policy.document, place)
        initial |= {"based_on": self.policy.revision, "ambient": agent_node.get("ambient")}
        ttls = sorted({ttl for row in self.capabilities() for ttl in row.ttl_seconds})
        is_whole_agent = bool(place.agent) and not (place.seat or place.target)
        return SettingsForm(data, initial, ttls, offers_ambient=is_whole_agent)

    def act(self, data: dict[str, Any]) -> HttpResponse:
        settings = {name: value for name, value in data.items() if name in SETTINGS}
        document = with_settings(self.policy.document, self.place, settings)
        agents = document.get("agents", {})
        if data.get("ambient"):
            document.setdefault("agents", {}).setdefault(self.place.agent, {})["ambient"] = True
        elif "ambient" in data:
            agents.get(self.place.agent, {}).pop("ambient", None)
        if "predict" in self.request.POST:
            if field_errors := check_document(document, may_lock=True)[1]:
                raise Refused(*field_errors)
            self.prediction = prediction_words(self.named_workspace, document)
            return self._show(self.form(self.request.POST), 200)
        # The edit was made on the revision that was read above, so that one must be the form's too.
        is_current = data["based_on"] == str(self.policy.revision)
        try:
            saved = put_policy(self.actor, self.named_workspace, document, [data["based_on"]] if is_current else [])
        except Stale:
            raise Stale(
                FieldError(
                    "", "Someone else changed this policy after you opened the form. Open it again to see their change"
                )
            ) from None
        return self.done(f"Saved as revision {saved.revision}.", policy_warnings(self.named_workspace, saved.document))


class EditModel(EditSettings):
    section = "models"

    def find_place(self) -> Place:
        return Place(target="{provider}/{model}".format(**self.query(ModelName)))

    def prepare(self) -> None:
        super().prepare()
        self.intro += " An agent's own entry still overrides this, and the card lists those."


class EntryForm(Form):
    agent = forms.CharField(required=False, max_length=64, help_text="Empty for any agent.")
    seat = forms.CharField(required=False, max_length=64, help_text="One of that agent's seats, or empty for all.")
    target = forms.CharField(
        label="Model", required=False, max_length=321, help_text="provider/model or provider/*, or empty for any."
    )


class NewEntry(AboutPolicy, Action):
    title, intro, submit, form_class = "Add an entry", "Whom is it for?", "Continue", EntryForm

    def default_return_url(self) -> str:
        return self.url("policy", workspace=self.slug)

    def act(self, data: dict[str, Any]) -> HttpResponse:
        if data["seat"] and not data["agent"]:
            raise FieldError("agent", "is needed with a seat")
        if data["target"] and "/" not in data["target"]:
            raise FieldError("target", "must be provider/model or provider/*")
        return redirect(self.url("edit-settings", workspace=self.slug, **filled(data), next=self.return_url()))


class EditYaml(AboutPolicy, Action):
    """Saving takes two steps, and the second is offered only beside the difference that it will make."""

    title = "Edit as YAML"

    def default_return_url(self) -> str:
        return self.url("policy", workspace=self.slug)

    def get(self, request: HttpRequest, **path: Any) -> HttpResponse:
        policy, revision = current_policy(self.named_workspace), self.query(RevisionQuery).get("revision")
        if revision is None:
            return self._editor(to_yaml(policy.document), str(policy.revision))
        self.title, document = f"Roll back to revision {revision}", self.version(revision).document
        return self._review(to_yaml(document), document, str(policy.revision))

    def post(self, request: HttpRequest, **path: Any) -> HttpResponse:
        text, based_on = request.POST.get("text", "").replace("\r\n", "\n"), request.POST.get("based_on", "")
        document, field_errors = from_yaml(text, may_lock=self.named_workspace is None)
        if field_errors or request.POST.get("step") == "edit":
            return self._editor(text, based_on, field_errors=field_errors)
        if request.POST.get("step") == "save":
            with suppress(Stale):
                reviewed = request.POST.get("reviewed", based_on)
                saved = put_policy(self.actor, self.named_workspace, document, [reviewed])
                return self.done(f"Saved as revision {saved.revision}.")
        return self._review(text, document, based_on)

    def _review(self, text: str, document: Document, based_on: str) -> HttpResponse:
        policy, warnings = current_policy(self.named_workspace), policy_warnings(self.named_workspace, document)
        diff = difference(policy.document, document)
        review = {
            "diff": diff,
            "warnings": warnings,
            "prediction": diff and prediction_words(self.named_workspace, document),
        }
        return self._editor(text, based_on, is_review=True, reviewed=policy.revision, **review)

    def _editor(self, text: str, based_on: str, **context: Any) -> HttpResponse:
        policy = current_policy(self.named_workspace)
        if based_on != str(policy.revision):
            started = self.version(int(based_on)).document if re.fullmatch(r"[1-9][0-9]{0,9}", based_on) else {}
            context |= {"is_stale": True, "their_change": difference(started, policy.document)}
        return render(
            self.request,
            "diagnostics/dashboard/yaml.html",
            {"page": self, "text": text, "based_on": based_on, **context},
        )
