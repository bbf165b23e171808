"""OTLP exports, written as JSON and sent in either encoding."""

import base64
import itertools
import json

from django.test import Client
from google.protobuf import json_format
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from tests.clock import START

PROTOBUF, JSON = "application/x-protobuf", "application/json"
MESSAGES = {
    "traces": (traces.ExportTraceServiceRequest, traces.ExportTraceServiceResponse),
    "logs": (logs.ExportLogsServiceRequest, logs.ExportLogsServiceResponse),
}
NANOS = int(START.timestamp()) * 10**9
CHAT = {
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": "anthropic",
    "gen_ai.request.model": "claude-sonnet-4-6",
    "gen_ai.usage.input_tokens": 9000,
    "gen_ai.usage.cache_read.input_tokens": 7000,
    "gen_ai.usage.cache_write.input_tokens": 1500,
}
_ids = itertools.count(1)


def attributes(values):
    kinds = {str: "stringValue", int: "intValue", float: "doubleValue", bool: "boolValue"}
    return [
        {"key": key, "value": {kinds[type(value)]: str(value) if type(value) is int else value}}
        for key, value in values.items()
        if value is not None
    ]


def span(values, parent=None, **fields):
    times = {"startTimeUnixNano": str(NANOS), "endTimeUnixNano": NANOS + 2 * 10**9}
    ids = {"traceId": "AB" * 16, "spanId": f"{next(_ids):016X}"}
    if parent:
        ids["parentSpanId"] = parent["spanId"]
    return {"name": "call", **ids, **times, "attributes": attributes(values)} | fields


def log(values, **fields):
    return {"timeUnixNano": str(NANOS), "attributes": attributes(values)} | fields


def export(signal, records, resource=None):
    groups, scopes, inner = ("resourceSpans", "scopeSpans", "spans")
    if signal == "logs":
        groups, scopes, inner = ("resourceLogs", "scopeLogs", "logRecords")
    return {groups: [{"resource": {"attributes": attributes(resource or {})}, scopes: [{inner: records}]}]}


def encoded(signal, document, media_type):
    if media_type == JSON:
        return json.dumps(document).encode()

    def with_base64_ids(fields):
        ids = {name: text for name, text in fields.items() if name in ("traceId", "spanId", "parentSpanId")}
        return fields | {name: base64.b64encode(bytes.fromhex(text)).decode() for name, text in ids.items()}

    standard = json.loads(json.dumps(document), object_hook=with_base64_ids)
    return json_format.ParseDict(standard, MESSAGES[signal][0](), ignore_unknown_fields=True).SerializeToString()


class Exporter:
    def __init__(self, key, media_type):
        self.key, self.media_type = key, media_type

    def post(self, signal, body, **headers):
        """The status, and the answer as a dictionary."""
        headers = {"Authorization": f"Bearer {self.key}"} | headers
        response = Client().generic(
            "POST", f"/v1/{signal}", body, self.media_type, headers=headers, CONTENT_TYPE=self.media_type
        )
        assert response["Content-Type"] == self.media_type
        if self.media_type == JSON:
            return response.status_code, response.json()
        kind = MESSAGES[signal][1] if response.status_code == 200 else Status
        return response.status_code, json_format.MessageToDict(kind.FromString(response.content))

    def send(self, signal, *records, resource=None):
        status, answer = self.post(signal, encoded(signal, export(signal, records, resource), self.media_type))
        assert status == 200
        return answer
