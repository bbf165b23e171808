"""The pages that belong to no tenant: signing in, setting up, joining and creating a tenant."""

from typing import Any, cast

from django import forms
from django.conf import settings
from django.contrib.auth import authenticate, password_validation
from django.contrib.auth.mixins import LoginRequiredMixin
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse
from django.views import View
from django_scopes import scopes_disabled

from holacache_client.rules.errors import FieldError
from tenants.errors import Conflict, Forbidden, Refused
from tenants.members import services
from tenants.members.throttle import WINDOW, Throttle, network_address_of
from tenants.web.errors import error_page
from tenants.web.forms import Form, FormMixin
from tenants.workspaces.enrolment import ensure_workspace
from tenants.workspaces.models import SLUG_LENGTH, Tenant

NEW_PASSWORD_HELP = "At least 10 characters."


class Throttled(Refused):
    status = 429

    def __init__(self) -> None:
        super().__init__(FieldError("", f"Too many attempts. Try again in {WINDOW.seconds // 60} minutes"))


class EmailForm(Form):
    email = forms.EmailField(
        max_length=services.EMAIL_LENGTH, widget=forms.EmailInput({"autocomplete": "username", "autofocus": True})
    )


def current_password_field(label: str) -> forms.CharField:
    return forms.CharField(label=label, strip=False, widget=forms.PasswordInput({"autocomplete": "current-password"}))


def new_password_field() -> forms.CharField:
    return forms.CharField(
        strip=False,
        help_text=NEW_PASSWORD_HELP,
        validators=[password_validation.validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )


class SignInForm(EmailForm):
    password = current_password_field("Password")


class AccountForm(EmailForm):
    password = new_password_field()


class TenantForm(Form):
    tenant = forms.CharField(max_length=SLUG_LENGTH, help_text="Your organisation, such as acme.")
    workspace = forms.CharField(max_length=SLUG_LENGTH, initial="prod", help_text="An environment or a team in it.")


class AccountPage(FormMixin, View):
    """A form that is shown outside the frame of any tenant."""

    template = "tenants/web/account.html"
    sso_url = ""

    def offer_sign_in_methods(self, form_class: type[Form], next_url: str) -> None:
        """Offer single sign-on, the password form, or both, as the server is set up."""
        if settings.OIDC_ISSUER:
            self.sso_url = reverse("openid_connect_login", query={"next": next_url})
        if settings.PASSWORDS:
            self.form_class = form_class
        else:
            # With no button, the form is not shown.
            self.submit = ""

    def account(self, data: dict[str, Any]) -> User:
        """The user who is signed in, or else a new account made from the form."""
        if self.request.user.is_authenticated:
            return self.request.user
        require_passwords()
        return services.create_user(data["email"], data["password"])

    def throttle(self, purpose: str, email: str) -> Throttle:
        """Count this attempt, and refuse it if there have been too many."""
        throttle = Throttle(purpose, services.normal_email(email), network_address_of(self.request))
        if not throttle.admits():
            raise Throttled
        return throttle


def require_passwords() -> None:
    if not settings.PASSWORDS:
        raise Forbidden(FieldError("", "Passwords are turned off here. Use single sign-on"))


class Home(LoginRequiredMixin, View):
    """Sends a user to the tenant that they last opened, or else to their first."""

    def get(self, request: HttpRequest) -> HttpResponse:
        user = cast(User, request.user)
        slugs_by_id = {member.tenant_id: member.tenant.slug for member in services.memberships(user)}
        last_opened_id = request.session.get("tenant")
        if last_opened_id in slugs_by_id:
            return redirect("overview", slugs_by_id[last_opened_id])
        if slugs_by_id:
            return redirect("overview", min(slugs_by_id.values()))
        if user.is_superuser:
            return redirect("new-tenant")
        return error_page(request, 403, "You belong to no tenant. Ask an owner for an invitation.")


class SignIn(AccountPage):
    title = "Sign in"
    submit = "Sign in"

    def prepare(self) -> None:
        self.offer_sign_in_methods(SignInForm, self.return_url())
        if settings.PASSWORDS:
            self.links = {"Forgot your password?": reverse("forgot-password")}
        if services.operator() is None:
            self.intro = "Nobody has an account yet. Open the one-time link that holacache serve printed."

    def act(self, data: dict[str, Any]) -> HttpResponse:
        require_passwords()
        throttle = self.throttle("sign-in", data["email"])
        user = authenticate(self.request, username=services.normal_email(data["email"]), password=data["password"])
        if user is None:
            raise Refused(FieldError("", "The email or the password is wrong"))
        throttle.forgive()
        services.sign_in(self.request, user, "password")
        return redirect(self.return_url())


class SetUp(AccountPage):
    """The one-time link that creates the installation's first user."""

    title = "Welcome to holacache"
    submit = "Create the owner"
    intro = "This account will own the tenants that are here already, and can create more."

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if not services.may_set_up(kwargs["token"]):
            fix = "Until there is an owner, each start of the server prints a new one."
            return error_page(request, 404, f"This link has been used or has expired. {fix}")
        if not request.user.is_authenticated:
            self.offer_sign_in_methods(AccountForm, request.path)
        return super().dispatch(request, *args, **kwargs)

    def act(self, data: dict[str, Any]) -> HttpResponse:
        with transaction.atomic():
            user = self.account(data)
            services.make_operator(user)
        services.sign_in(self.request, user, "set-up link")
        return redirect("home")


class Join(AccountPage):
    """An invitation's link."""

    submit = "Join"

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        invitation = services.open_invitation(kwargs["token"])
        if invitation is None:
            return error_page(request, 404, "This invitation has been used or has expired. Ask an owner for a new one.")
        self.invitation = invitation
        self.title = f"Join {invitation.tenant.slug}"
        self.intro = f"You are invited with the role {invitation.role}."
        if not request.user.is_authenticated:
            self.offer_sign_in_methods(AccountForm, request.path)
            if settings.PASSWORDS:
                self.links = {"I have an account already": reverse("sign-in", query={"next": request.path})}
        return super().dispatch(request, *args, **kwargs)

    def act(self, data: dict[str, Any]) -> HttpResponse:
        with transaction.atomic():
            user = self.account(data)
            services.accept_invitation(self.invitation, user)
        # A sign-in goes into the ledger of each of the user's tenants, and the others must not learn of this.
        if not self.request.user.is_authenticated:
            services.sign_in(self.request, user, "invitation")
        return redirect("overview", self.invitation.tenant.slug)


class NewTenant(LoginRequiredMixin, AccountPage):
    title = "Create a tenant"
    submit = "Create"
    form_class = TenantForm

    def prepare(self) -> None:
        if not cast(User, self.request.user).is_superuser:
            raise Forbidden(FieldError("", "Only the installation's first owner creates tenants"))

    def act(self, data: dict[str, Any]) -> HttpResponse:
        slug = data["tenant"].lower()
        with scopes_disabled():
            if Tenant.objects.filter(slug=slug).exists():
                raise Conflict(FieldError("tenant", "is taken"))
        ensure_workspace(slug, data["workspace"].lower(), f"user:{self.request.user.get_username()}")
        return redirect("overview", slug)
