"""Errors as RFC 9457 problem documents. They name the field and the cause, and never repeat the value."""

import logging
from http import HTTPStatus

import msgspec
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse

from holacache_client.rules.errors import FieldError
from tenants.errors import RETRY_AFTER_SECONDS, Refused, TooMany

# What Django raises when the database cannot be reached or used.
DATABASE_ERRORS = (OperationalError, InterfaceError)
PROBLEM_TYPE = "application/problem+json"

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
    errors = [Complaint.of(field_error) for field_error in field_errors]
    document = Problem("about:blank", HTTPStatus(status).phrase, status, detail, errors)
    response = HttpResponse(msgspec.json.encode(document), PROBLEM_TYPE, status)
    if status == HTTPStatus.UNAUTHORIZED:
        response["WWW-Authenticate"] = "Bearer"
    # Django may log only a 500. It would otherwise log a 503 with its path, which the sender chose.
    response._has_been_logged = status != HTTPStatus.INTERNAL_SERVER_ERROR  # type: ignore[attr-defined]
    return response


def problem_for(error: Exception) -> HttpResponse:
    """The response to a refusal, or to one of the `DATABASE_ERRORS`."""
    if isinstance(error, Refused):
        response = problem(error.status, str(error), *error.field_errors)
        if isinstance(error, TooMany):
            response["Retry-After"] = error.retry_after
        return response
    first_line, _, _ = str(error).partition("\n")
    logger.error("The database is away: %s", first_line)
    response = problem(503, "The database is not available. Try again shortly.")
    response["Retry-After"] = RETRY_AFTER_SECONDS
    return response


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return problem(400, "The request's host, headers or query cannot be read.")


def no_such_route(request: HttpRequest, exception: Exception) -> HttpResponse:
    return problem(404, "There is no such route. Routes have no trailing slash; /api/v1/docs lists them.")


def server_error(request: HttpRequest) -> HttpResponse:
    return problem(500, "The server failed. Its log has the cause.")
