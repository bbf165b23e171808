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
from tenants.api.bodies import MAX_BODY_BYTES, decode_json, discard_body, read_body
from tenants.api.fields import Input, validated
from tenants.api.problems import DATABASE_AWAY, PROBLEM_TYPE, Problem, problem, problem_for
from tenants.api.schema import schema_of
from tenants.errors import Forbidden, Missing, Refused, TooLarge, TooMany
from tenants.keys.callers import Caller, identify
from tenants.keys.limits import spend
from tenants.workspaces.models import Workspace
from tenants.workspaces.services import find_workspace

Handler = Callable[..., Any]
_PROBLEM = schema_of(Problem)


class ApiView(APIView):
    http_method_names = ["get", "head", "post", "put", "delete"]
    parser_classes = [JSONParser]
    renderer_classes = [JSONRenderer]

    caller: Caller
    query: dict[str, Any]
    body: Any

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # JSON is all there is, whatever Accept says.
        return super().perform_content_negotiation(request, force=True)

    def admit(self, roles: Sequence[str]) -> None:
        self.caller = identify(self.request.headers.get("Authorization", ""))
        spend(self.caller.key_id)
        # Before the role, so that a stranger cannot tell another tenant from a missing one.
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
        if isinstance(exc, TooLarge | TooMany):
            discard_body(self.request._request)
        if isinstance(exc, (Refused, *DATABASE_AWAY)):
            return problem_for(exc)
        raise exc


class AgentView(ApiView):
    """A route for the keys of one workspace."""

    def own_workspace(self) -> Workspace:
        """With its ids alone, which saves a query."""
        return Workspace(id=self.caller.workspace_id, tenant_id=self.caller.tenant_id)


class TenantView(ApiView):
    """A route under /tenants/{tenant}."""

    def named_workspace(self) -> Workspace:
        return find_workspace(self.kwargs["workspace"])

    def optional_workspace(self) -> Workspace | None:
        return self.named_workspace() if "workspace" in self.kwargs else None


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
                # An empty parameter, as a blank form field sends it, is an absent one.
                given = {name: max(values) for name, values in request.query_params.lists() if any(values)}
                if repeated := [name for name in given if len(request.query_params.getlist(name)) > 1]:
                    validated(query or Input, given)
                    raise Refused(FieldError(repeated[0], "can be given only once"))
                view.query = validated(query or Input, given)
                if body is not None and not reads_own_body:
                    text = read_body(request._request, MAX_BODY_BYTES)
                    view.body = (
                        decode_json(text) if isinstance(body, dict) else validated(body, decode_json(text or b"{}"))
                    )
                result = handler(view)
                return result if isinstance(result, HttpResponseBase) else json_response(result, status)

        summary, _, details = inspect.cleandoc(handler.__doc__ or "").partition("\n\n")
        returned = get_type_hints(handler)["return"]
        responses: dict[Any, Any] = {}
        if hasattr(returned, "media_type"):
            responses[status, returned.media_type] = OpenApiResponse(bytes, HTTPStatus(status).phrase)
        else:
            success = None if returned is type(None) else answer or schema_of(returned)
            responses[status] = OpenApiResponse(success, HTTPStatus(status).phrase)
        if not_modified:
            responses[304] = OpenApiResponse(description="Not Modified")
        for code in sorted({400, 401, 403, 404, 429, 503, *refusals, *((413, 415) if body else ())}):
            responses[code, PROBLEM_TYPE] = OpenApiResponse(_PROBLEM, HTTPStatus(code).phrase)
        documented: Handler = extend_schema(
            summary=summary.removesuffix("."),
            description=f"{details}\n\nRoles: {', '.join(roles)}.".strip(),
            tags=[handler.__module__.split(".")[1]],
            auth=[{"key": []}],  # type: ignore[list-item]
            parameters=[*([query] if query else []), *headers],
            request={"application/json": body} if body else None,
            responses=responses,
        )(guarded)
        return documented

    return decorate
