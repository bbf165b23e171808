"""The base of every route: who is calling, whether they may, and the tenant's scope around the handler."""

import inspect
import re
from collections.abc import Callable, Sequence
from functools import wraps
from http import HTTPStatus
from typing import Any, get_type_hints

import msgspec
from django.http import HttpResponse, HttpResponseBase
from django_scopes import scope
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from rest_framework.exceptions import MethodNotAllowed
from rest_framework.parsers import JSONParser
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.views import APIView

from holacache_client.rules.errors import FieldError
from tenants.api.bodies import MAX_BODY_BYTES, decode_json, read_body
from tenants.api.fields import Input, validated
from tenants.api.problems import DATABASE_ERRORS, problem, problem_for
from tenants.api.schema import refusal_responses, success_response
from tenants.errors import Forbidden, Missing, Refused
from tenants.keys.callers import Caller, identify
from tenants.keys.limits import enforce_rate_limit
from tenants.workspaces.models import Workspace
from tenants.workspaces.services import find_workspace

Handler = Callable[..., Any]


# It has no docstring, because the OpenAPI schema would show that for each route with no description of its own.
class ApiView(APIView):
    http_method_names = ["get", "head", "post", "put", "delete"]
    parser_classes = [JSONParser]
    renderer_classes = [JSONRenderer]
    # The gateway receives no more of a body than this.
    max_body_bytes = MAX_BODY_BYTES

    # `endpoint` sets these before the handler runs.
    caller: Caller
    query: dict[str, Any]
    body: Any

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # JSON is all there is, whatever Accept says.
        return super().perform_content_negotiation(request, force=True)

    def admit(self, roles: Sequence[str]) -> None:
        """Identify the caller. Refuse one who is over the rate limit, of another tenant, or in none of `roles`."""
        self.caller = identify(self.request.headers.get("Authorization", ""))
        enforce_rate_limit(self.caller.key_id)
        # The tenant is checked before the role, so that nobody can tell another tenant from a missing one.
        if self.kwargs.get("tenant", self.caller.tenant_slug) != self.caller.tenant_slug:
            raise Missing("tenant")
        if self.caller.role not in roles:
            needed = " or ".join(roles)
            raise Forbidden(
                FieldError("Authorization", f"holds a key of the role {self.caller.role}; this needs {needed}")
            )

    def handle_exception(self, exc: Exception) -> Any:
        if isinstance(exc, MethodNotAllowed):
            return problem(405, f"This route takes only {', '.join(self.allowed_methods)}.")
        if isinstance(exc, (Refused, *DATABASE_ERRORS)):
            return problem_for(exc)
        raise exc


class AgentView(ApiView):
    """A route for the keys of one workspace."""

    def own_workspace(self) -> Workspace:
        """The key's workspace with only its ids filled in, which saves a query."""
        return Workspace(id=self.caller.workspace_id, tenant_id=self.caller.tenant_id)


class TenantView(ApiView):
    """A route under /tenants/{tenant}."""

    def named_workspace(self) -> Workspace:
        return find_workspace(self.kwargs["workspace"])

    def optional_workspace(self) -> Workspace | None:
        if "workspace" not in self.kwargs:
            return None
        return self.named_workspace()


def entity_tags(header: str) -> list[str]:
    """The tags in If-Match or If-None-Match. Weak ones count, since proxies that compress weaken them."""
    return re.findall(r'[^",\s]+', header.replace("W/", ""))


def json_response(answer: object, status: int = 200) -> HttpResponse:
    content = b"" if status == HTTPStatus.NO_CONTENT else msgspec.json.encode(answer)
    return HttpResponse(content, "application/json", status, headers={"Cache-Control": "no-store"})


def endpoint(
    roles: Sequence[str],
    *,
    query: type[Input] | None = None,
    body: type[Input] | dict[str, Any] | None = None,
    reads_own_body: bool = False,
    answer: dict[str, Any] | None = None,
    status: int = 200,
    refusals: Sequence[int] = (),
    headers: Sequence[OpenApiParameter] = (),
    not_modified: bool = False,
) -> Callable[[Handler], Handler]:
    """Guards a handler and documents it, from one declaration, so that the two cannot drift apart.

    The handler finds its checked input in `self.query` and `self.body`. A `body` given as a JSON Schema is only
    parsed. The answer's schema comes from the return annotation unless `answer` gives one.
    """

    def decorate(handler: Handler) -> Handler:
        @wraps(handler)
        def guarded(view: ApiView, request: Request, **path: Any) -> HttpResponseBase:
            view.admit(roles)
            with scope(tenant=view.caller.tenant_id):
                view.query = _checked_query(request, query or Input)
                if body is not None and not reads_own_body:
                    view.body = _checked_body(request, body)
                result = handler(view)
                if isinstance(result, HttpResponseBase):
                    return result
                return json_response(result, status)

        responses = success_response(status, get_type_hints(handler)["return"], answer)
        if not_modified:
            responses[HTTPStatus.NOT_MODIFIED.value] = OpenApiResponse(description="Not Modified")
        responses |= refusal_responses(refusals, takes_body=bool(body))

        parameters: list[Any] = list(headers)
        if query:
            parameters.insert(0, query)
        request_schema = None
        if body:
            request_schema = {"application/json": body}
        summary, _, details = inspect.cleandoc(handler.__doc__ or "").partition("\n\n")
        # A route's tag is its feature's folder: `keys` for tenants.keys.api.
        feature = handler.__module__.split(".")[1]

        documented: Handler = extend_schema(
            summary=summary.removesuffix("."),
            description=f"{details}\n\nRoles: {', '.join(roles)}.".strip(),
            tags=[feature],
            auth=[{"key": []}],  # type: ignore[list-item]
            parameters=parameters,
            request=request_schema,
            responses=responses,
        )(guarded)
        return documented

    return decorate


def _checked_query(request: Request, input_class: type[Input]) -> dict[str, Any]:
    given = {}
    repeated = []
    for name, values in request.query_params.lists():
        # An empty parameter, as a blank form field sends it, counts as absent.
        if not any(values):
            continue
        # Of several values, `max` picks one that is not empty.
        given[name] = max(values)
        if len(values) > 1:
            repeated.append(name)
    # This comes first, so that the refusal below repeats no name but that of a known parameter.
    checked = validated(input_class, given)
    if repeated:
        raise Refused(FieldError(repeated[0], "can be given only once"))
    return checked


def _checked_body(request: Request, declared: type[Input] | dict[str, Any]) -> Any:
    content = read_body(request._request, MAX_BODY_BYTES)
    if isinstance(declared, dict):
        # A JSON Schema only documents the body. The handler checks it.
        return decode_json(content)
    return validated(declared, decode_json(content or b"{}"))
