"""The base classes of a tenant's pages: who is looking, whether they may, and the tenant's scope."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views import View
from django_scopes import scope

from holacache_client.rules.dimensions import DIMENSION_NAMES
from holacache_client.rules.errors import FieldError
from tenants.api.fields import Input, WholeNumber, validated
from tenants.errors import Forbidden, Missing, Refused
from tenants.keys.roles import AUDITORS, READERS, WRITERS
from tenants.members.models import Member
from tenants.members.services import actor_for, memberships
from tenants.web.drafts import keep_draft
from tenants.web.errors import explanation_of, field_errors_of, sentence, status_of, title_of
from tenants.web.tables import Table
from tenants.workspaces.models import Workspace

# The navigation bar: each section's route and label.
_SECTIONS = {
    "overview": "Overview",
    "spend": "Spend",
    "advice": "Advice",
    "models": "Models",
    "runs": "Runs",
    "policy": "Policy",
    "fleet": "Fleet",
    "compliance": "Compliance",
    "settings": "Settings",
}
_SECTIONS_THAT_NEED_NO_WORKSPACE = ("settings", "compliance")
# The query parameters that follow the user from one page about calls to the next, and those pages' sections.
_FILTERS = ("workspace", *DIMENSION_NAMES, "period", "month", "day", "first", "last")
_SECTIONS_WITH_FILTERS = ("overview", "spend", "advice", "runs", "compliance")
# The filters by the cause of a loss or a bypass, which fewer sections have.
_REASONS = ("reason", "bypass")
_SECTIONS_WITH_REASONS = ("overview", "runs")


class NavLink(NamedTuple):
    """An entry in the navigation bar or in a row of tabs."""

    label: str
    url: str
    is_current: bool


class TenantPage(View):
    """A view under /t/{tenant}, for the members who have one of `roles`. Templates know it as `page`."""

    roles: Sequence[str] = READERS
    # The entry in the navigation, which is also the name of its route.
    section = ""
    title = ""
    # Whether its query is a choice of calls, which the navigation should keep.
    passes_filters_on = False

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if not request.user.is_authenticated:
            return _ask_to_sign_in(request)
        self.memberships = memberships(request.user)
        member = _membership_in(kwargs["tenant"], self.memberships)
        self.tenant = member.tenant
        self.role = member.role
        self.can_write = member.role in WRITERS
        self.actor = actor_for(request.user, member.tenant_id)
        # The home page goes back to this tenant. It is set only on a change, since setting it saves the session.
        if request.session.get("tenant") != self.tenant.id:
            request.session["tenant"] = self.tenant.id

        with scope(tenant=member.tenant_id):
            try:
                self._check_role()
                if self.section not in _SECTIONS_THAT_NEED_NO_WORKSPACE and not self.workspaces:
                    return redirect(self.url("settings"))
                return super().dispatch(request, *args, **kwargs)
            except (Refused, FieldError) as refusal:
                return self._refusal_page(refusal)

    def _check_role(self) -> None:
        if self.role not in self.roles:
            needed = " or ".join(self.roles)
            raise Forbidden(FieldError("", f"Your role is {self.role}, and this needs {needed}"))

    def _refusal_page(self, refusal: Refused | FieldError) -> HttpResponse:
        """The cause, in the tenant's frame. The navigation leaves out the query, which may be that cause."""
        status = status_of(refusal)
        self.title = title_of(status)
        self.request.GET = QueryDict()
        context = {"page": self, "explanation": explanation_of(refusal)}
        return render(self.request, "tenants/web/refusal.html", context, status=status)

    def url(self, route: str, *path: object, **query: object) -> str:
        """The URL of one of this tenant's pages. A query parameter of None is left out."""
        given = {name: str(value) for name, value in query.items() if value is not None}
        return reverse(route, args=[self.tenant.slug, *path], query=given)

    def action(self, route: str, *path: object, **query: object) -> str:
        """The URL of a form that comes back to this page."""
        return self.url(route, *path, **query, next=self.request.get_full_path())

    def here(self, **changes: object) -> str:
        """This page, with its query changed. None takes a parameter out."""
        changed = self.request.GET.dict() | changes
        query = {name: str(value) for name, value in changed.items() if value}
        route = self.request.resolver_match.view_name  # type: ignore[union-attr]
        return reverse(route, kwargs=self.kwargs, query=query)

    def query(self, input_class: type[Input]) -> dict[str, Any]:
        """The checked query parameters. Unlike the API, a page ignores the ones that it does not know."""
        known = input_class().fields
        given = {name: value for name, value in self.request.GET.items() if value and name in known}
        return validated(input_class, given)

    @cached_property
    def workspaces(self) -> list[Workspace]:
        return list(Workspace.objects.order_by("id"))

    @cached_property
    def named_workspace(self) -> Workspace | None:
        """The workspace that `?workspace=` names, if it names one."""
        slug = self.request.GET.get("workspace")
        if not slug:
            return None
        for workspace in self.workspaces:
            if workspace.slug == slug:
                return workspace
        raise Missing("workspace")

    @property
    def workspace(self) -> Workspace:
        """The named workspace, or else the tenant's first."""
        if not self.workspaces:
            raise Missing("workspace")
        return self.named_workspace or self.workspaces[0]

    @property
    def kept_filters(self) -> dict[str, str]:
        """The filters and the period in this page's query."""
        return {name: self.request.GET[name] for name in _FILTERS if self.request.GET.get(name)}

    @property
    def navigation(self) -> list[NavLink]:
        """The sections that this member may open. Each keeps what it can of this page's filters."""
        filters = self.kept_filters
        if filters.get("workspace") not in [workspace.slug for workspace in self.workspaces]:
            filters.pop("workspace", None)
        links = []
        for route, label in _SECTIONS.items():
            if route == "compliance" and self.role not in AUDITORS:
                continue
            url = self.url(route, **self._query_for(route, filters))
            links.append(NavLink(label, url, is_current=route == self.section))
        return links

    def _query_for(self, section: str, filters: dict[str, str]) -> dict[str, str | None]:
        """The part of this page's query that the link to a section keeps."""
        if section == "settings":
            return {}
        if section not in _SECTIONS_WITH_FILTERS or not self.passes_filters_on:
            return {"workspace": filters.get("workspace")}
        query: dict[str, str | None] = dict(filters)
        if section in _SECTIONS_WITH_REASONS:
            query |= {name: self.request.GET.get(name) or None for name in _REASONS}
        return query

    @property
    def server_url(self) -> str:
        return settings.PUBLIC_URL or self.request.build_absolute_uri("/").rstrip("/")

    @property
    def has_password(self) -> bool:
        return bool(settings.PASSWORDS) and cast(User, self.request.user).has_usable_password()

    @property
    def zone(self) -> str:
        return timezone.get_current_timezone_name()


def _ask_to_sign_in(request: HttpRequest) -> HttpResponse:
    if request.headers.get("HX-Request"):
        # htmx would put the sign-in page inside the current one, so it is told to reload instead.
        return HttpResponse(headers={"HX-Refresh": "true"})
    if request.method == "POST":
        keep_draft(request)
    return redirect_to_login(request.get_full_path())


def _membership_in(tenant_slug: str, candidates: list[Member]) -> Member:
    for member in candidates:
        if member.tenant.slug == tenant_slug:
            return member
    raise Missing("tenant")


class _RowQuery(Input):
    row = WholeNumber(default=0)


class Page(TenantPage):
    """A page that only shows things."""

    template = ""
    # What was typed for the query parameters that had to be left out, by name.
    refused_query: dict[str, str] = {}
    # The query parameters that name what the page is about. It can be shown without any other.
    needed_query: tuple[str, ...] = ()

    def context(self) -> dict[str, Any]:
        """The template's context. Any table in it downloads with `?csv=NAME`, and is paged with `?all=NAME&row=N`."""
        raise NotImplementedError

    def get(self, request: HttpRequest, **path: Any) -> HttpResponse:
        try:
            return self._show()
        except (Refused, FieldError) as refusal:
            field_errors = field_errors_of(refusal)
            is_about_query = all(self._can_do_without(field_error.field) for field_error in field_errors)
            if not is_about_query or "csv" in request.GET:
                raise
            response = self._show_without(field_errors)
            response.status_code = status_of(refusal)
            return response

    def _can_do_without(self, name: str) -> bool:
        return name in self.request.GET and name not in self.needed_query

    def _show_without(self, field_errors: Sequence[FieldError]) -> HttpResponse:
        """Show the page without the parameters that were refused, and say why they are left out."""
        query = self.request.GET.copy()
        refused_query = dict(self.refused_query)
        for field_error in field_errors:
            refused_query[field_error.field] = self.request.GET[field_error.field]
            query.pop(field_error.field, None)
            messages.error(self.request, f"{sentence(field_error)} The page is shown without it.")
        self.request.GET = query  # type: ignore[assignment]
        view = type(self).as_view(refused_query=refused_query)
        return cast(HttpResponse, view(self.request, **self.kwargs))

    def _show(self) -> HttpResponse:
        request = self.request
        context = self.context()
        tables = {name: table for name, table in context.items() if isinstance(table, Table)}
        for name, table in tables.items():
            table.name = name
            if request.GET.get("all") == name:
                table.open_at(self.query(_RowQuery)["row"])
        if wanted := request.GET.get("csv"):
            if wanted not in tables:
                raise Missing("table")
            return tables[wanted].as_csv()
        return render(request, self.template, {"page": self, **context})
