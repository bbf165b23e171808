"""Errors as pages and as sentences. An API route gets a problem document instead."""

import re
from http import HTTPStatus

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string

from holacache_client.rules.errors import FieldError
from tenants.api import problems
from tenants.errors import Refused
from tenants.web.drafts import keep_draft

_API_PATHS = ("/api/", "/v1/", "/metrics", "/healthz", "/readyz")
# The fields whose names do not read well as they are.
_WORDS = {"id": "that", "first": "the first day", "last": "the last day", "ttl_seconds": "the TTL"}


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


def names_in(path: str) -> list[str]:
    """The names in a path such as `models.aliases[2]`, without its numbers."""
    return re.findall(r"[A-Za-z][\w-]*", path)


def _in_words(path: str) -> str:
    names = names_in(path)
    if not names:
        return ""
    return _WORDS.get(names[-1], names[-1].removesuffix("_seconds").replace("_", " "))


def sentence(field_error: FieldError, subject: str | None = None) -> str:
    """The error as a sentence, which starts with `subject` or else with the field's name."""
    if subject is None:
        subject = _in_words(field_error.field)
    text = f"{subject} {field_error.detail}".strip()
    return f"{text[:1].upper()}{text[1:]}."


def explanation_of(refusal: Refused | FieldError) -> str:
    return " ".join(sentence(field_error) for field_error in field_errors_of(refusal))


def title_of(status: int) -> str:
    return HTTPStatus(status).phrase.capitalize()


def error_page(request: HttpRequest, status: int, explanation: str) -> HttpResponse:
    page = {"title": title_of(status), "intro": explanation, "links": {"Go to the start": "/"}}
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
    # Signing in again, in any tab, outdates the token of every open form.
    comes_from_this_site = "Origin" in request.headers and reason.startswith("CSRF token")
    if comes_from_this_site and request.path_info.startswith("/t/"):
        keep_draft(request)
        return redirect(request.get_full_path())
    fix = "Go back, reload it and try again. Behind a proxy, the server needs HOLACACHE_PUBLIC_URL."
    return error_page(request, 403, f"The form has expired, or came from another site. {fix}")
