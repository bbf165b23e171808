"""One JSON object a line, with the request's id. No path and no exception's message gets in: they may hold secrets."""

import json
import logging
import re
import secrets
import time
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

_request_id = ContextVar[str | None]("request_id", default=None)
_is_valid_request_id = re.compile(r"[0-9a-fA-F-]{16,64}").fullmatch
_access_log = logging.getLogger("holacache.access")


def route_of(request: Any) -> str:
    """The URL pattern that a request matched. Its path is not safe to log, since it can hold a one-time link."""
    if not request.resolver_match:
        return "other"
    return f"/{request.resolver_match.route}"


def with_request_id(get_response: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Middleware that gives each request an id, the sender's if that is valid, and writes the access log."""

    def middleware(request: Any) -> Any:
        started = time.perf_counter()
        request_id = request.META.get("HTTP_X_REQUEST_ID", "")
        if not _is_valid_request_id(request_id):
            request_id = secrets.token_hex(16)
        # Never reset: Django logs a failure after the middleware has returned.
        _request_id.set(request_id)
        response = get_response(request)
        response["X-Request-ID"] = request_id
        if _access_log.isEnabledFor(logging.INFO):
            duration_ms = round((time.perf_counter() - started) * 1000, 1)
            details = {"request": request, "status_code": response.status_code, "duration_ms": duration_ms}
            _access_log.info("request", extra=details)
        return response

    return middleware


class JsonFormatter(logging.Formatter):
    """Formats a record as one line of JSON, without the fields that it lacks."""

    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            "request_id": _request_id.get(),
            "status": getattr(record, "status_code", None),
            "duration_ms": getattr(record, "duration_ms", None),
        }
        request = getattr(record, "request", None)
        if hasattr(request, "resolver_match"):
            # Django's own message names the path.
            entry["message"] = "request"
            entry["route"] = route_of(request)
        _, error, _ = record.exc_info or (None, None, None)
        if error:
            frames = traceback.extract_tb(error.__traceback__)
            entry["error"] = type(error).__name__
            entry["traceback"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
            # Celery puts the exception's text into its message.
            entry["message"] = entry["message"].partition(" raised unexpected")[0]
        return json.dumps({name: value for name, value in entry.items() if value is not None})
