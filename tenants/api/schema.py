"""Puts msgspec's types into the OpenAPI schema, so that it is made from the types that the views return."""

import re
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import msgspec
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse

from tenants.api.problems import PROBLEM_TYPE, Problem

_REFERENCE = "#/components/schemas/{name}"
# The named schemas. They gather here as the views are imported, and `add_components` puts them into the document.
_components: dict[str, Any] = {}

_REFUSALS_OF_EVERY_ROUTE = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.UNAUTHORIZED,
    HTTPStatus.FORBIDDEN,
    HTTPStatus.NOT_FOUND,
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.SERVICE_UNAVAILABLE,
)
_REFUSALS_OF_A_BODY = (HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNSUPPORTED_MEDIA_TYPE)


class RouteSchema(AutoSchema):
    def get_operation_id(self) -> str:
        """An id made from the whole route, as in get_tenant_consents_id. Generated clients name methods by it."""
        route = self.path.removeprefix("/api/v1")
        route = route.replace("tenants/{tenant}", "tenant")
        route = route.replace("workspaces/{workspace}", "workspace")
        words = re.findall(r"[a-z]+", route)
        return "_".join([self.method.lower(), *words])


def schema_of(annotation: Any) -> dict[str, Any]:
    """The JSON Schema of a type. The Structs in it become named components."""
    (schema,), components = msgspec.json.schema_components([annotation], ref_template=_REFERENCE)
    _components.update(components)
    return schema


def named_schema(name: str, schema: dict[str, Any]) -> dict[str, Any]:
    """Add a schema to the components, and return a reference to it."""
    _components[name] = schema
    return {"$ref": _REFERENCE.format(name=name)}


def header(name: str, description: str) -> OpenApiParameter:
    return OpenApiParameter(name, str, OpenApiParameter.HEADER, description=description)


_PROBLEM_SCHEMA = schema_of(Problem)


def success_response(status: int, return_type: Any, schema: dict[str, Any] | None) -> dict[Any, OpenApiResponse]:
    """Document what a handler returns. A `schema` takes the place of the one that its return type gives."""
    phrase = HTTPStatus(status).phrase
    is_download = hasattr(return_type, "media_type")
    if is_download:
        return {(status, return_type.media_type): OpenApiResponse(bytes, phrase)}
    if return_type is type(None):
        return {status: OpenApiResponse(None, phrase)}
    return {status: OpenApiResponse(schema or schema_of(return_type), phrase)}


def refusal_responses(own_statuses: Sequence[int], takes_body: bool) -> dict[Any, OpenApiResponse]:
    """Document a route's problems: the usual ones, and its own."""
    statuses: set[int] = {*_REFUSALS_OF_EVERY_ROUTE, *own_statuses}
    if takes_body:
        statuses.update(_REFUSALS_OF_A_BODY)
    return {
        (int(status), PROBLEM_TYPE): OpenApiResponse(_PROBLEM_SCHEMA, HTTPStatus(status).phrase)
        for status in sorted(statuses)
    }


def add_components(result: dict[str, Any], **unused: Any) -> dict[str, Any]:
    """drf-spectacular's postprocessing hook, which merges our named schemas with its own."""
    schemas = result["components"].get("schemas", {}) | _components
    result["components"]["schemas"] = dict(sorted(schemas.items()))
    return result
