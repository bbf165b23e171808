"""Errors as RFC 9457 problem documents. They name the field and the cause, and never repeat the value."""

import logging
from http import HTTPStatus

import msgspec
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse

from holacache_client.rules.errors import FieldError
from tenants.errors import Refused, TooMany

DATABASE_AWAY = (OperationalError, InterfaceError)
PROBLEM_TYPE = "application/problem+json"
_RETRY_AFTER_SECONDS = 5

logger = logging.getLogger(__name__)


class Complaint(msgspec.Struct):
    field: str
    detail: str

    @classmethod
    def of(cls, field_error: FieldError) -> "Complaint":
        return cls(field_error.field, field_error.detail)


class Problem(msgspec.Struct):
    type: str
    title: str
    status: int
    detail: str
    errors: list[Complaint]


def problem(status: int, detail: str, *field_errors: FieldError) -> HttpResponse:
    document = Problem("about:blank", HTTPStatus(status).phrase, status, detail, list(map(Complaint.of, field_errors)))
    response = HttpResponse(msgspec.json.encode(document), PROBLEM_TYPE, status)
    if status == HTTPStatus.UNAUTHORIZED:
        response["WWW-Authenticate"] = "Bearer"
    # Django would log a 503 with its path, which the sender chose.
    response._has_been_logged = status != HTTPStatus.INTERNAL_SERVER_ERROR  # type: ignore[attr-defined]
    return response


def problem_for(error: Exception) -> HttpResponse:
    """For a refusal, or one of `DATABASE_AWAY`."""
    if isinstance(error, Refused):
        response = problem(error.status, str(error), *error.field_errors)
        if isinstance(error, TooMany):
            response["Retry-After"] = error.retry_after
        return response
    logger.error("The database is away: %s", str(error).partition("\n")[0])
    response = problem(503, "The database is not available. Try again shortly.")
    response["Retry-After"] = _RETRY_AFTER_SECONDS
    return response


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return problem(400, "The request's host, headers or query cannot be read.")


def no_such_route(request: HttpRequest, exception: Exception) -> HttpResponse:
    return problem(404, "There is no such route. Routes have no trailing slash; /api/v1/docs lists them.")


def server_error(request: HttpRequest) -> HttpResponse:
    return problem(500, "The server failed. Its log has the cause.")
