"""Who is looking, whether they may, and the tenant's scope around the page."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views import View
from django_scopes import scope

from holacache_client.rules.errors import FieldError
from tenants.api.fields import Input, validated
from tenants.errors import Forbidden, Missing
from tenants.keys.roles import AUDITORS, READERS, WRITERS
from tenants.members.services import actor_for, memberships
from tenants.web.forms import FormMixin
from tenants.web.tables import Table
from tenants.workspaces.models import Workspace

_SECTIONS = {
    "overview": "Overview",
    "advice": "Advice",
    "models": "Models",
    "runs": "Runs",
    "policy": "Policy",
    "fleet": "Fleet",
    "compliance": "Compliance",
    "settings": "Settings",
}


class InTenant(View):
    roles: Sequence[str] = READERS
    # The entry in the navigation, which is also the name of its route.
    section = ""
    title = ""

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if not request.user.is_authenticated:
            if request.headers.get("HX-Request"):
                return HttpResponse(headers={"HX-Refresh": "true"})
            return redirect_to_login(request.get_full_path())
        self.memberships = memberships(request.user)
        member = next((each for each in self.memberships if each.tenant.slug == kwargs["tenant"]), None)
        if member is None:
            raise Missing("tenant")
        if member.role not in self.roles:
            raise Forbidden(FieldError("", f"Your role is {member.role}, and this needs {' or '.join(self.roles)}"))
        self.tenant, self.role, self.can_write = member.tenant, member.role, member.role in WRITERS
        self.actor = actor_for(request.user, member.tenant_id)
        if request.session.get("tenant") != self.tenant.id:
            request.session["tenant"] = self.tenant.id
        with scope(tenant=member.tenant_id):
            if self.section not in ("settings", "compliance") and not self.workspaces:
                return redirect(self.url("settings"))
            return super().dispatch(request, *args, **kwargs)

    def url(self, route: str, *path: object, **query: object) -> str:
        given = {name: str(value) for name, value in query.items() if value is not None}
        return reverse(route, args=[self.tenant.slug, *path], query=given)

    def action(self, route: str, *path: object, **query: object) -> str:
        """The URL of a form that comes back to this page."""
        return self.url(route, *path, **query, next=self.request.get_full_path())

    def here(self, **changes: object) -> str:
        """This page, with its query changed. None takes a parameter out."""
        query = {name: str(value) for name, value in (self.request.GET.dict() | changes).items() if value}
        return reverse(self.request.resolver_match.view_name, kwargs=self.kwargs, query=query)  # type: ignore[union-attr]

    def query(self, shape: type[Input]) -> dict[str, Any]:
        known = shape().fields
        return validated(shape, {name: value for name, value in self.request.GET.items() if value and name in known})

    @cached_property
    def workspaces(self) -> list[Workspace]:
        return list(Workspace.objects.order_by("id"))

    @cached_property
    def named_workspace(self) -> Workspace | None:
        slug = self.request.GET.get("workspace")
        found = next((workspace for workspace in self.workspaces if workspace.slug == slug), None)
        if slug and found is None:
            raise Missing("workspace")
        return found

    @property
    def workspace(self) -> Workspace:
        if not self.workspaces:
            raise Missing("workspace")
        return self.named_workspace or self.workspaces[0]

    @property
    def navigation(self) -> list[tuple[str, str, bool]]:
        kept = self.named_workspace and self.named_workspace.slug
        return [
            (label, self.url(name, workspace=None if name == "settings" else kept), name == self.section)
            for name, label in _SECTIONS.items()
            if name != "compliance" or self.role in AUDITORS
        ]

    @property
    def server_url(self) -> str:
        return settings.PUBLIC_URL or self.request.build_absolute_uri("/").rstrip("/")

    @property
    def zone(self) -> str:
        return timezone.get_current_timezone_name()


class Page(InTenant):
    template = ""

    def context(self) -> dict[str, Any]:
        """Any table in it downloads with `?csv=` and its name."""
        raise NotImplementedError

    def get(self, request: HttpRequest, **path: Any) -> HttpResponse:
        context = self.context()
        tables = {name: table for name, table in context.items() if isinstance(table, Table)}
        for name, table in tables.items():
            table.name = name
            table.shown = None if request.GET.get("all") == name else table.shown
        if wanted := request.GET.get("csv"):
            if wanted not in tables:
                raise Missing("table")
            return tables[wanted].as_csv()
        return render(request, self.template, {"page": self, **context})


class Action(FormMixin, InTenant):
    roles = WRITERS

    def default_return_url(self) -> str:
        return self.url(self.section)

    def done(self, message: str, warnings: Sequence[FieldError] = ()) -> HttpResponse:
        messages.success(self.request, message)
        for warning in warnings:
            messages.warning(self.request, f"{warning.field} {warning.detail}.")
        return redirect(self.return_url())

    def reveal(self, title: str, intro: str, secrets: dict[str, str]) -> HttpResponse:
        """Shown in the answer to the form itself, so that the secret is stored nowhere, not even in the session."""
        self.title, self.intro = title, intro
        return render(self.request, "tenants/web/reveal.html", {"page": self, "secrets": secrets})


def filled(data: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in data.items() if value not in (None, "")}
