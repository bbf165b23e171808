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
from diagnostics.otlp.calls import call_in_log, call_in_span
from diagnostics.otlp.records import MAX_EXPORT_BYTES, Record
from diagnostics.otlp.services import receive
from holacache_client.rules.errors import FieldError
from holacache_client.rules.events import Event
from tenants.api.bodies import decode_json, read_body
from tenants.api.views import AgentView, Handler
from tenants.errors import Unsupported
from tenants.keys.roles import SENDERS

PROTOBUF, JSON = "application/x-protobuf", "application/json"
_SCHEMAS = {PROTOBUF: {"type": "string", "format": "binary"}, JSON: {"type": "object"}}


def _documented(summary: str) -> Callable[[Handler], Handler]:
    return extend_schema(
        summary=summary,
        description="OTLP/HTTP, optionally gzipped. An error is a google.rpc.Status.\n\nRoles: agent, reporter.",
        tags=["otlp"],
        auth=[{"key": []}],  # type: ignore[list-item]
        request=_SCHEMAS,
        responses={
            (status, media_type): OpenApiResponse(schema, HTTPStatus(status).phrase)
            for status in (200, 400, 401, 403, 404, 413, 415, 429, 503)
            for media_type, schema in _SCHEMAS.items()
        },
    )


class _Receiver(AgentView):
    def take(
        self, readers: dict[str, Callable[[bytes], Iterable[Record]]], call_in: Callable[[Record], Event | None]
    ) -> tuple[int, str]:
        """How many model calls were rejected, and why."""
        self.admit(SENDERS)
        body = read_body(self.request._request, MAX_EXPORT_BYTES)
        if self._media_type() not in readers:
            raise Unsupported(FieldError("Content-Type", f"must be {PROTOBUF} or {JSON}"))
        with scope(tenant=self.caller.tenant_id):
            causes = receive(self.own_workspace(), readers[self._media_type()](body), call_in, self.caller.agent)
        return causes.total(), "; ".join(f"{cause} ({count})" for cause, count in causes.items())

    def answer(self, message: Message, status: int = 200) -> HttpResponse:
        if self._media_type() == PROTOBUF:
            return HttpResponse(message.SerializeToString(), PROTOBUF, status)
        return HttpResponse(MessageToJson(message, indent=None), JSON, status)

    def handle_exception(self, exc: Exception) -> Any:
        # Its status and headers stand.
        response: HttpResponse = super().handle_exception(exc)
        status = self.answer(Status(message=decode_json(response.content)["detail"]))
        response.content, response["Content-Type"] = status.content, status["Content-Type"]
        return response

    def _media_type(self) -> str:
        return self.request._request.content_type or ""


class Traces(_Receiver):
    @_documented("Report the model calls among OpenTelemetry spans")
    def post(self, request: Request) -> HttpResponse:
        rejected, causes = self.take({PROTOBUF: protobuf.read_spans, JSON: json.read_spans}, call_in_span)
        partial: Any = {"rejected_spans": rejected, "error_message": causes} if rejected else None
        return self.answer(ExportTraceServiceResponse(partial_success=partial))


class Logs(_Receiver):
    @_documented("Report the model calls among OpenTelemetry log records")
    def post(self, request: Request) -> HttpResponse:
        rejected, causes = self.take({PROTOBUF: protobuf.read_logs, JSON: json.read_logs}, call_in_log)
        partial: Any = {"rejected_log_records": rejected, "error_message": causes} if rejected else None
        return self.answer(ExportLogsServiceResponse(partial_success=partial))
