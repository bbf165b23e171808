"""Settings: giving and revoking consent."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from holacache_client.rules.bundle import LiveConsent
from holacache_client.rules.capabilities import Capabilities, Capability
from holacache_client.rules.durations import parse_duration
from tenants.api.fields import validated
from tenants.capabilities.services import tenant_catalog
from tenants.consent import api as consent_api
from tenants.consent.models import Consent
from tenants.consent.reach import consent_problem, provider_problem
from tenants.consent.services import (
    ConsentRecord,
    end_of,
    find_consent,
    grant_consent,
    live_terms,
    record_of,
    revoke_consent,
    unrevoked_consents,
)
from tenants.web import formats
from tenants.web.actions import without_blanks
from tenants.web.choices import workspace_choices
from tenants.web.forms import DAY_INPUT, Form, set_choices, start_of
from tenants.web.settings import InSettings, Tab
from tenants.web.tables import Cell, Table, when

# The retention limits that the form always offers: 5 minutes, an hour and a day.
_USUAL_LIMITS_SECONDS = (300, 3600, 86400)
# The form's value for a consent with no limit on retention.
_NO_LIMIT = "any"


class Consents(Tab):
    title = "Consents"
    adds = ("Give consent", "new-consent")
    intro = "holacache asks a provider to cache only under a consent that covers how long a prefix may be kept."

    def tables(self) -> dict[str, Table]:
        headings = ["State", "Provider", "Workspace", "Model", "Retention", "Given", "Ends", "Approved by"]
        table = Table(
            self.title, headings, "No consents yet, so no agent asks for caching.", hidden_on_phone=(2, 3, 5, 6, 7)
        )
        catalog = tenant_catalog()
        for consent in Consent.objects.select_related("workspace").order_by("-id"):
            self._add_row(table, record_of(consent), catalog)
        return {"consents": table}

    def _add_row(self, table: Table, consent: ConsentRecord, catalog: Capabilities) -> None:
        if consent.state == "live":
            tone = "good"
            actions = self.actions(revoke=self.action("revoke-consent", consent.id))
        else:
            tone = "plain"
            actions = {}
        state = Cell(consent.state, consent.state.capitalize(), tone=tone)
        if consent.warning:
            state = Cell(consent.state, "Covers nothing", tone="warn")
            self.intro += f" {consent.warning}"
        elif consent.state == "live":
            state.note = consent_problem(catalog, consent) or ""
        table.add(
            state,
            Cell(consent.provider, url=consent.notice_url or ""),
            Cell(consent.workspace, consent.workspace or "all"),
            Cell(consent.model, consent.model or "all"),
            _retention_cell(consent.max_retention_seconds),
            when(consent.recorded_at),
            when(end_of(consent)),
            consent.approved_by,
            actions=actions,
        )


def _retention_cell(limit: int | None) -> Cell:
    if limit is None:
        return Cell(None, "any")
    return Cell(limit, formats.duration(limit))


class ConsentForm(Form):
    max_retention_seconds = forms.ChoiceField(
        label="The provider may keep a prefix for",
        help_text="After its last use. It starts at what the default TTL needs.",
    )
    workspace = forms.ChoiceField(required=False)
    model = forms.CharField(required=False, help_text="Empty for all of the provider's models.")
    approved_by = forms.CharField(required=False)
    notice_url = forms.CharField(
        label="Notice", required=False, help_text="The address of the terms that were agreed to."
    )
    expires_at = forms.DateField(label="Lapses on", required=False, widget=DAY_INPUT)


class ProviderForm(Form):
    provider = forms.CharField(help_text="The host, such as anthropic, openai, google or bedrock.")


class NewConsent(InSettings):
    """A form in two steps. The provider comes first, because the notice and the retention follow from it."""

    title = "Give consent"
    submit = "Continue"
    intro = "A cached prompt stays with the provider. Read what it says about that before you agree."

    def prepare(self) -> None:
        self.provider = self.request.GET.get("provider", "").lower()
        if self.provider:
            self.title = f"Give consent for {self.provider}"
            self.submit = "Give consent"
            if problem := provider_problem(tenant_catalog(), self.provider):
                self.warnings = [problem]

    def form(self, data: Any) -> forms.Form:
        if not self.provider:
            return ProviderForm(data)
        capabilities = self._capabilities()
        notice_url = _first_policy_url(capabilities)
        if notice_url:
            self.links = {f"Read {self.provider}'s caching policy": notice_url}

        longest_retention = max((capability.retention(None) or 0 for capability in capabilities), default=0)
        suggested = {"notice_url": notice_url, "max_retention_seconds": str(longest_retention or _NO_LIMIT)}
        initial = suggested | self.request.GET.dict()
        form = ConsentForm(data, initial=initial)
        set_choices(form, "max_retention_seconds", _retention_choices(parse_duration(initial["max_retention_seconds"])))
        set_choices(form, "workspace", [("", "All"), *workspace_choices(self.workspaces)])
        return form

    def _capabilities(self) -> list[Capability]:
        """Those of the model that the query names, or else of all the provider's models that can cache."""
        catalog = tenant_catalog()
        if named := catalog.find(self.provider, self.request.GET.get("model", "")):
            return [named]
        return [row for row in catalog.rows if row.provider == self.provider and row.can_cache]

    def act(self, data: dict[str, Any]) -> HttpResponse:
        if not self.provider:
            return redirect(self.here(provider=data["provider"]))
        terms = without_blanks(data | {"expires_at": start_of(data["expires_at"]), "provider": self.provider})
        if terms["max_retention_seconds"] == _NO_LIMIT:
            terms["max_retention_seconds"] = None
        fields = validated(consent_api.NewConsent, terms)
        left_empty = dict.fromkeys(ConsentForm.base_fields)
        if unrevoked_consents(None).filter(**(left_empty | fields)).exists():
            # With two, revoking one would leave the calls covered.
            return self.done("That very consent is on record already, so no second one was made.")
        consent = grant_consent(self.actor, **fields)
        problem = consent_problem(tenant_catalog(), consent)
        return self.done("The consent is recorded. Agents have it with their next poll.", [problem] if problem else [])


def _first_policy_url(capabilities: list[Capability]) -> str | None:
    for capability in capabilities:
        if capability.policy_url:
            return capability.policy_url
    return None


def _retention_choices(initial_seconds: int | None) -> list[tuple[object, str]]:
    """The usual limits, and the one that the form starts at."""
    limits = set(_USUAL_LIMITS_SECONDS)
    if initial_seconds:
        limits.add(initial_seconds)
    limit_choices = [(seconds, f"Up to {formats.duration(seconds)}") for seconds in sorted(limits)]
    return [("", "Choose"), *limit_choices, (_NO_LIMIT, "Any time, even if not known")]


def _reach_words(consent: LiveConsent) -> str:
    workspace = f"the workspace {consent.workspace}" if consent.workspace else "all workspaces"
    return f"{consent.model or 'all models'} of {consent.provider}, in {workspace}"


class RevokeConsent(InSettings):
    title = "Revoke a consent"
    submit = "Revoke"
    is_dangerous = True

    def prepare(self) -> None:
        consent = record_of(find_consent(self.kwargs["id"]))
        self.intro = (
            f"This is the consent for {_reach_words(consent)}. Unless another consent covers them, agents stop asking"
            f" {consent.provider} to cache with their next poll. What it holds already stays until its retention ends."
        )
        others = [other for other in live_terms(None, timezone.now()) if other.id != consent.id]
        self.warnings = [
            f"Another consent stays in force: {_reach_words(other)}."
            for other in others
            if other.provider == consent.provider
        ]

    def act(self, data: dict[str, Any]) -> HttpResponse:
        revoke_consent(self.actor, self.kwargs["id"])
        return self.done("The consent is revoked.")
