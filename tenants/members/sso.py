"""django-allauth runs the OpenID Connect exchange, and this decides whose account it opens."""

import logging
from typing import Any

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.providers.openid_connect import views
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path

from tenants.members.services import EMAIL_LENGTH, sign_in, user_for_identity
from tenants.web.errors import error_page

logger = logging.getLogger(__name__)


class Adapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        email = _verified_email(sociallogin)
        user = user_for_identity(settings.OIDC_ISSUER, sociallogin.account.uid, email)
        sign_in(request, user, "sso")
        # Otherwise allauth would go on to its own sign-up and account pages.
        raise ImmediateHttpResponse(redirect(sociallogin.get_redirect_url(request) or "home"))

    def on_authentication_error(self, request: HttpRequest, provider: Any, **details: Any) -> None:
        if error := details.get("exception"):
            # Only its type is logged, since its message may hold a token.
            logger.error("Single sign-on failed (%s). Check the HOLACACHE_OIDC_ settings.", type(error).__name__)
        raise ImmediateHttpResponse(error_page(request, 403, "Single sign-on did not finish. Start again."))


def _verified_email(sociallogin: Any) -> str | None:
    """The first address that the provider has verified, and that is short enough to be a username."""
    for address in sociallogin.email_addresses:
        if address.verified and len(address.email) <= EMAIL_LENGTH:
            return str(address.email)
    return None


def _start(request: HttpRequest, provider_id: str) -> HttpResponse:
    """Send the browser to the sign-on provider."""
    try:
        response: HttpResponse = views.login(request, provider_id)
    except (OSError, KeyError):
        return error_page(request, 502, "The sign-on provider cannot be reached, or HOLACACHE_OIDC_ISSUER is wrong.")
    return response


urlpatterns = [
    path("sso/start", _start, {"provider_id": "sso"}, name="openid_connect_login"),
    path("sso/callback", views.callback, {"provider_id": "sso"}, name="openid_connect_callback"),
]
