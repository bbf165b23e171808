"""Settings: giving and revoking consent."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect

from holacache_client.rules.durations import parse_duration
from tenants.api.fields import validated
from tenants.capabilities.services import tenant_catalog
from tenants.consent import api as consent_api
from tenants.consent.models import Consent
from tenants.consent.services import find_consent, grant_consent, record_of, revoke_consent
from tenants.web import formats
from tenants.web.base import filled
from tenants.web.forms import DAY_INPUT, Form, offer, start_of
from tenants.web.settings import InSettings, Tab
from tenants.web.tables import Cell, Table, when


class Consents(Tab):
    title, adds = "Consents", ("Give consent", "new-consent")
    intro = "holacache asks a provider to cache only under a consent that covers how long a prefix may be kept."

    def tables(self) -> dict[str, Table]:
        headings = ["State", "Provider", "Workspace", "Model", "Retention", "Given", "Ends", "Approved by"]
        table = Table(self.title, headings, "No consents yet, so no agent asks for caching.", minor=(2, 3, 5, 6, 7))
        for each in map(record_of, Consent.objects.select_related("workspace").order_by("-id")):
            limit = each.max_retention_seconds
            table.add(
                Cell(each.state, each.state.capitalize(), tone="good" if each.state == "live" else "plain"),
                Cell(each.provider, url=each.notice_url or ""),
                *(Cell(name, name or "all") for name in (each.workspace, each.model)),
                Cell(limit, "any" if limit is None else formats.duration(limit)),
                when(each.recorded_at),
                when(each.revoked_at or each.expires_at),
                each.approved_by,
                actions=self.actions(revoke=self.action("revoke-consent", each.id)) if each.state == "live" else {},
            )
        return {"consents": table}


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
    """The provider is chosen first, because its notice and the retention that it needs follow from it."""

    title, submit = "Give consent", "Continue"
    intro = "A cached prompt stays with the provider. Read what it says about that before you agree."

    def prepare(self) -> None:
        self.provider = self.request.GET.get("provider", "").lower()
        if self.provider:
            self.title, self.submit = f"Give consent for {self.provider}", "Give consent"

    def form(self, data: Any) -> forms.Form:
        if not self.provider:
            return ProviderForm(data)
        catalog = tenant_catalog()
        named = catalog.find(self.provider, self.request.GET.get("model", ""))
        rows = [named] if named else [row for row in catalog.rows if row.provider == self.provider and row.can_cache]
        notice = next((row.policy_url for row in rows if row.policy_url), None)
        self.links = {f"Read {self.provider}'s caching policy": notice} if notice else {}
        longest = max((row.retention(None) or 0 for row in rows), default=0)
        asked = {"max_retention_seconds": str(longest or "any")} | self.request.GET.dict()
        form = ConsentForm(data, initial={"notice_url": notice} | asked)
        needed = parse_duration(asked.get("max_retention_seconds"))
        limits = [
            (seconds, f"Up to {formats.duration(seconds)}") for seconds in sorted({300, 3600, 86400, needed or 300})
        ]
        offer(form, "max_retention_seconds", [("", "Choose"), *limits, ("any", "Any time, even if not known")])
        offer(form, "workspace", [("", "All"), *((each.slug, each.slug) for each in self.workspaces)])
        return form

    def act(self, data: dict[str, Any]) -> HttpResponse:
        if not self.provider:
            return redirect(self.here(provider=data["provider"]))
        limit = None if data["max_retention_seconds"] == "any" else data["max_retention_seconds"]
        terms = filled(data | {"expires_at": start_of(data["expires_at"]), "provider": self.provider})
        grant_consent(self.actor, **validated(consent_api.NewConsent, terms | {"max_retention_seconds": limit}))
        return self.done("The consent is recorded. Agents have it with their next poll.")


class RevokeConsent(InSettings):
    title, submit, is_dangerous = "Revoke a consent", "Revoke", True

    def prepare(self) -> None:
        provider = find_consent(self.kwargs["id"]).provider
        self.intro = (
            f"Unless another consent covers them, agents stop asking {provider} to cache with their next poll."
            " What it holds already stays until its retention ends."
        )

    def act(self, data: dict[str, Any]) -> HttpResponse:
        revoke_consent(self.actor, self.kwargs["id"])
        return self.done("The consent is revoked.")
