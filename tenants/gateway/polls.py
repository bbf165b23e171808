"""A poll that finds nothing new is most of all traffic. It passes only the middleware that has a bearing on it."""

from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from django.core.exceptions import MiddlewareNotUsed
from django.core.handlers.wsgi import WSGIRequest
from django.urls import resolve

from holacache.counters import count_requests
from holacache.logs import with_request_id
from tenants.api.hosts import only_allowed_hosts
from tenants.bundle.api import answer_if_unchanged
from tenants.gateway.wsgi import Answer, run_django

PATH = "/api/v1/policy"
_ROUTE = resolve(PATH)


class _NeedsDjango(Exception):
    pass


def _not_modified(request: Any) -> Any:
    request.resolver_match = _ROUTE
    response = answer_if_unchanged(request)
    if response is None or response.status_code != HTTPStatus.NOT_MODIFIED:
        raise _NeedsDjango
    return response


def _with_middleware(handler: Callable[[Any], Any]) -> Callable[[Any], Any]:
    with suppress(MiddlewareNotUsed):
        handler = only_allowed_hosts(handler)
    return with_request_id(count_requests(handler))


_handle = _with_middleware(_not_modified)


def run_poll(environ: dict[str, Any]) -> Answer:
    try:
        return Answer.of(_handle(WSGIRequest(environ)))
    except _NeedsDjango:
        return run_django(environ)
