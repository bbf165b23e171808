"""The OTLP/HTTP routes for traces and logs. Each answers in the encoding that it was sent."""

from collections import Counter
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any

from django.http import HttpResponse
from django_scopes import scope
from drf_spectacular.utils import OpenApiResponse, extend_schema
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from rest_framework.request import Request

from diagnostics.otlp import json, protobuf
from diagnostics.otlp.calls import LogCalls, call_in_span
from diagnostics.otlp.records import MAX_EXPORT_BYTES, Record
from diagnostics.otlp.services import receive
from holacache_client.rules.errors import FieldError
from holacache_client.rules.events import Event
from tenants.api.bodies import decode_json, read_body
from tenants.api.views import AgentView, Handler
from tenants.errors import Unsupported
from tenants.keys.roles import SENDERS
from tenants.workspaces.models import Workspace

PROTOBUF = "application/x-protobuf"
JSON = "application/json"
_SCHEMAS = {PROTOBUF: {"type": "string", "format": "binary"}, JSON: {"type": "object"}}
_STATUSES = (200, 400, 401, 403, 404, 413, 415, 429, 503)

# Decodes the body of an export.
_Reader = Callable[[bytes], Iterable[Record]]


def _documented(summary: str) -> Callable[[Handler], Handler]:
    """Describes a route in the OpenAPI schema."""
    responses = {}
    for status in _STATUSES:
        for media_type, schema in _SCHEMAS.items():
            responses[status, media_type] = OpenApiResponse(schema, HTTPStatus(status).phrase)
    return extend_schema(
        summary=summary,
        description="OTLP/HTTP, optionally gzipped. An error is a google.rpc.Status.\n\nRoles: agent, reporter.",
        tags=["otlp"],
        auth=[{"key": []}],  # type: ignore[list-item]
        request=_SCHEMAS,
        responses=responses,
    )


class _Receiver(AgentView):
    """What the two routes share."""

    max_body_bytes = MAX_EXPORT_BYTES

    def call_finder(self, workspace: Workspace) -> Callable[[Record], Event | None]:
        raise NotImplementedError

    def receive_export(self, readers: dict[str, _Reader]) -> Counter[str]:
        """Store the request's model calls. Returns how many were rejected for each cause."""
        self.admit(SENDERS)
        body = read_body(self.request._request, self.max_body_bytes)
        read_records = readers.get(self._media_type())
        if read_records is None:
            raise Unsupported(FieldError("Content-Type", f"must be {PROTOBUF} or {JSON}"))
        with scope(tenant=self.caller.tenant_id):
            workspace = self.own_workspace()
            return receive(workspace, read_records(body), self.call_finder(workspace), self.caller.bound_labels)

    def answer(self, message: Message, status: int = 200) -> HttpResponse:
        if self._media_type() == PROTOBUF:
            return HttpResponse(message.SerializeToString(), PROTOBUF, status)
        return HttpResponse(MessageToJson(message, indent=None), JSON, status)

    def handle_exception(self, exc: Exception) -> Any:
        """Turn the API's usual error into the `Status` message that OTLP asks for. Its code and headers stay."""
        response: HttpResponse = super().handle_exception(exc)
        detail = decode_json(response.content)["detail"]
        encoded = self.answer(Status(message=detail))
        response.content = encoded.content
        response["Content-Type"] = encoded["Content-Type"]
        return response

    def _media_type(self) -> str:
        return self.request._request.content_type or ""


class Traces(_Receiver):
    def call_finder(self, workspace: Workspace) -> Callable[[Record], Event | None]:
        return call_in_span

    @_documented("Report the model calls among OpenTelemetry spans")
    def post(self, request: Request) -> HttpResponse:
        rejections = self.receive_export({PROTOBUF: protobuf.read_spans, JSON: json.read_spans})
        response = ExportTraceServiceResponse()
        if rejections:
            response.partial_success.rejected_spans = rejections.total()
            response.partial_success.error_message = _error_message(rejections)
        return self.answer(response)


class Logs(_Receiver):
    def call_finder(self, workspace: Workspace) -> Callable[[Record], Event | None]:
        return LogCalls(workspace).call_in

    @_documented("Report the model calls among OpenTelemetry log records")
    def post(self, request: Request) -> HttpResponse:
        rejections = self.receive_export({PROTOBUF: protobuf.read_logs, JSON: json.read_logs})
        response = ExportLogsServiceResponse()
        if rejections:
            response.partial_success.rejected_log_records = rejections.total()
            response.partial_success.error_message = _error_message(rejections)
        return self.answer(response)


def _error_message(rejections: Counter[str]) -> str:
    return "; ".join(f"{cause} ({count})" for cause, count in rejections.items())
