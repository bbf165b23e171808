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
from tenants.api.problems import DATABASE_AWAY, problem_for
from tenants.errors import Refused
from tenants.web.errors import error_page, is_page, sentence

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


class PageMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        self._plain = get_response
        self._with_session: Callable[[HttpRequest], Any] = SessionMiddleware(
            AuthenticationMiddleware(MessageMiddleware(get_response))
        )

    def __call__(self, request: HttpRequest) -> Any:
        if not is_page(request):
            return self._plain(request)
        with timezone.override(_zone(request)):
            response = self._with_session(request)
        response["Content-Security-Policy"], response["Cache-Control"] = _CONTENT_SECURITY_POLICY, "no-store"
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not is_page(request):
            return None
        if isinstance(error, Refused | FieldError):
            field_errors = getattr(error, "field_errors", [error])
            return error_page(request, getattr(error, "status", 400), " ".join(map(sentence, field_errors)))
        return problem_for(error) if isinstance(error, DATABASE_AWAY) else None


def _zone(request: HttpRequest) -> tzinfo:
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(request.COOKIES["holacache_zone"])
    return UTC
