"""Middleware that checks the host of every request.

Django checks it only when something asks for it, which most routes never do.
"""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.core.exceptions import DisallowedHost, MiddlewareNotUsed
from django.http import HttpRequest

from holacache_client.rules.errors import FieldError
from tenants.api.problems import problem_for
from tenants.errors import Refused

# Health probes call the server by its IP address, not by its name.
_OPEN_TO_ANY_HOST = ("/healthz", "/readyz")


def only_allowed_hosts(get_response: Callable[[HttpRequest], Any]) -> Callable[[HttpRequest], Any]:
    if "*" in settings.ALLOWED_HOSTS:
        raise MiddlewareNotUsed

    def middleware(request: HttpRequest) -> Any:
        try:
            if request.path not in _OPEN_TO_ANY_HOST:
                request.get_host()
        except DisallowedHost:
            return problem_for(Refused(FieldError("Host", "is not among the server's HOLACACHE_ALLOWED_HOSTS")))
        return get_response(request)

    return middleware
