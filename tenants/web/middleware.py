"""Sessions and the viewer's time zone, for pages alone. Polls and ingest should not pay for them."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from django.contrib.auth.middleware import AuthenticationMiddleware
from django.contrib.messages.middleware import MessageMiddleware
from django.contrib.sessions.middleware import SessionMiddleware
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from holacache_client.rules.errors import FieldError
from tenants.api.problems import DATABASE_ERRORS, problem_for
from tenants.errors import Refused
from tenants.web.errors import error_page, explanation_of, is_page, status_of

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


class PageMiddleware:
    """Gives pages a session, a time zone, security headers and error pages. API requests pass straight through."""

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        self._without_session = get_response
        self._with_session: Callable[[HttpRequest], Any] = SessionMiddleware(
            AuthenticationMiddleware(MessageMiddleware(get_response))
        )

    def __call__(self, request: HttpRequest) -> Any:
        if not is_page(request):
            return self._without_session(request)
        with timezone.override(_viewer_zone(request)):
            response = self._with_session(request)
        response["Content-Security-Policy"] = _CONTENT_SECURITY_POLICY
        response["Cache-Control"] = "no-store"
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not is_page(request):
            return None
        if isinstance(error, Refused | FieldError):
            return error_page(request, status_of(error), explanation_of(error))
        if isinstance(error, DATABASE_ERRORS):
            return problem_for(error)
        return None


def _viewer_zone(request: HttpRequest) -> tzinfo:
    """The time zone in the cookie that page.js sets. It is UTC if that is absent or unknown."""
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(request.COOKIES["holacache_zone"])
    return UTC
