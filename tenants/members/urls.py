"""The routes of the pages that belong to no tenant."""

from django.conf import settings
from django.contrib.auth.views import LogoutView
from django.urls import URLPattern, URLResolver, include, path

from tenants.members.pages import accounts, passwords

urlpatterns: list[URLPattern | URLResolver] = [
    path("", accounts.Home.as_view(), name="home"),
    path("sign-in", accounts.SignIn.as_view(), name="sign-in"),
    path("sign-out", LogoutView.as_view(), name="sign-out"),
    path("set-up/<str:token>", accounts.SetUp.as_view()),
    path("join/<str:token>", accounts.Join.as_view(), name="join"),
    path("forgot-password", passwords.ForgotPassword.as_view(), name="forgot-password"),
    path("new-password/<str:uidb64>/<str:token>", passwords.NewPassword.as_view(), name="new-password"),
    path("change-password", passwords.ChangePassword.as_view(), name="change-password"),
    path("new-tenant", accounts.NewTenant.as_view(), name="new-tenant"),
]
if settings.OIDC_ISSUER:
    urlpatterns.append(path("", include("tenants.members.sso")))
