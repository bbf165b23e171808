"""The pages for resetting and changing a password."""

import logging
from typing import Any, cast

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth import views as auth_views
from django.contrib.auth.mixins import LoginRequiredMixin
from django.contrib.auth.models import User
from django.core.mail import send_mail
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse, reverse_lazy

from holacache_client.rules.errors import FieldError
from tenants.members import services
from tenants.members.pages.accounts import (
    NEW_PASSWORD_HELP,
    AccountPage,
    EmailForm,
    current_password_field,
    new_password_field,
    require_passwords,
)
from tenants.members.throttle import end_lockout
from tenants.web.errors import error_page
from tenants.web.forms import Form

logger = logging.getLogger(__name__)


class PasswordChangeForm(Form):
    old_password = current_password_field("Current password")
    new_password = new_password_field()


class ChangePassword(LoginRequiredMixin, AccountPage):
    title = "Change your password"
    intro = "This signs you out everywhere else."
    form_class = PasswordChangeForm
    links = {"Cancel": "/"}

    def prepare(self) -> None:
        require_passwords()

    def act(self, data: dict[str, Any]) -> HttpResponse:
        user = cast(User, self.request.user)
        throttle = self.throttle("sign-in", user.email)
        if not user.check_password(data["old_password"]):
            raise FieldError("old_password", "is wrong")
        throttle.forgive()
        user.set_password(data["new_password"])
        user.save(update_fields=["password"])
        update_session_auth_hash(self.request, user)
        messages.success(self.request, "Your password is changed.")
        return redirect("home")


class ForgotPassword(AccountPage):
    title = "Reset your password"

    def prepare(self) -> None:
        require_passwords()
        self.links = {"Back to sign-in": reverse("sign-in")}
        if settings.SENDS_EMAIL:
            self.submit = "Email me a link"
            self.form_class = EmailForm
        else:
            self.submit = ""
            self.intro = (
                "This server sends no email. Ask whoever runs it for a link from: holacache reset-password EMAIL"
            )

    def act(self, data: dict[str, Any]) -> HttpResponse:
        if not data:
            # This server sends no email, so the form has no fields.
            return redirect("sign-in")
        self.throttle("reset", data["email"])
        if user := services.find_user(data["email"]):
            _send_reset_link(user)
        messages.success(self.request, "If that address has an account, a link is on its way.")
        return redirect("sign-in")


def _send_reset_link(user: User) -> None:
    link = settings.PUBLIC_URL + services.password_reset_path(user)
    text = f"Choose a new password within an hour:\n\n{link}\n\nIf you did not ask for this, ignore it.\n"
    try:
        send_mail("Your holacache password", text, from_email=None, recipient_list=[user.email])
    except OSError as error:
        # This is only logged, because the page must not show whether the address has an account.
        logger.error("No password email was sent (%s). Check HOLACACHE_EMAIL_URL.", type(error).__name__)


class NewPassword(auth_views.PasswordResetConfirmView):
    """A password reset link."""

    template_name = "tenants/web/account.html"
    post_reset_login = True
    success_url = reverse_lazy("home")

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        require_passwords()
        return super().dispatch(request, *args, **kwargs)

    def form_valid(self, form: Any) -> HttpResponse:
        end_lockout("sign-in", form.user.username)
        services.record_sign_in(form.user, "password reset")
        return super().form_valid(form)

    def render_to_response(self, context: dict[str, Any], **options: Any) -> HttpResponse:
        if not context["validlink"]:
            return error_page(self.request, 404, "This link has been used or has expired. Ask for a new one.")
        form = context["form"]
        form.label_suffix = ""
        form.fields["new_password1"].help_text = NEW_PASSWORD_HELP
        page = {"title": "Choose a new password", "submit": "Save"}
        return super().render_to_response(context | {"page": page})
