"""Errors as pages and as sentences. An API route gets a problem document instead."""

from http import HTTPStatus

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from holacache_client.rules.errors import FieldError
from tenants.api import problems
from tenants.errors import Refused

_API_PATHS = ("/api/", "/v1/", "/metrics", "/healthz", "/readyz")


def is_page(request: HttpRequest) -> bool:
    return not request.path_info.startswith(_API_PATHS)


def field_errors_of(refusal: Refused | FieldError) -> tuple[FieldError, ...]:
    if isinstance(refusal, Refused):
        return refusal.field_errors
    return (refusal,)


def status_of(refusal: Refused | FieldError) -> int:
    if isinstance(refusal, Refused):
        return refusal.status
    return HTTPStatus.BAD_REQUEST


def sentence(field_error: FieldError, subject: str | None = None) -> str:
    """The error as a sentence, which starts with `subject` or else with the field's name."""
    if subject is None:
        subject = field_error.field
    text = f"{subject} {field_error.detail}".strip()
    return f"{text[:1].upper()}{text[1:]}."


def error_page(request: HttpRequest, status: int, explanation: str) -> HttpResponse:
    page = {"title": HTTPStatus(status).phrase.capitalize(), "intro": explanation, "links": {"Go to the start": "/"}}
    return render(request, "tenants/web/account.html", {"page": page}, status=status)


def no_such_route(request: HttpRequest, exception: Exception) -> HttpResponse:
    if is_page(request):
        return error_page(request, 404, "There is no such page.")
    return problems.no_such_route(request, exception)


def server_error(request: HttpRequest) -> HttpResponse:
    if not is_page(request):
        return problems.server_error(request)
    # It is rendered with no request, so that it needs neither the session nor the database.
    page = {"title": "The server failed", "intro": "Its log has the cause.", "links": {"Go to the start": "/"}}
    return HttpResponse(render_to_string("tenants/web/account.html", {"page": page}), status=500)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    fix = "Go back, reload it and try again. Behind a proxy, the server needs HOLACACHE_PUBLIC_URL."
    return error_page(request, 403, f"The form has expired, or came from another site. {fix}")
