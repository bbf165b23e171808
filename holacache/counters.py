"""What the web processes count. No label names a tenant, or holds text that a sender chose."""

import time
from collections.abc import Callable, Iterable
from functools import cache

from django.http import HttpRequest, HttpResponseBase
from prometheus_client import Counter, Histogram

from holacache.logs import route_of
from holacache_client.rules.events import SentEvent

_METHODS = frozenset(["GET", "HEAD", "POST", "PUT", "DELETE"])
_REQUESTS = Counter("holacache_http_requests", "Requests answered.", ["route", "method", "status"])
_DURATIONS = Histogram(
    "holacache_http_request_duration_seconds",
    "Time until the answer began.",
    ["route"],
    buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10),
)
_INGESTED = Counter("holacache_ingested_events", "Events that were accepted, or repeats.", ["way", "result"])
_REJECTED = Counter("holacache_rejected_events", "Events that were rejected, by the field at fault.", ["way", "field"])
_SHED = Counter("holacache_dropped_requests", "Requests that were dropped to protect the others.", ["cause"])


def count_shed(cause: str) -> None:
    _SHED.labels(cause).inc()


def count_ingest(way: str, accepted: int, duplicates: int, rejected_fields: Iterable[str]) -> None:
    """Count the events of one batch. `way` is how they arrived: "events" or "otlp"."""
    _INGESTED.labels(way, "accepted").inc(accepted)
    _INGESTED.labels(way, "duplicate").inc(duplicates)
    # Adding 0 creates the series, so that it exists before the first rejection.
    _REJECTED.labels(way, "other").inc(0)
    for path in rejected_fields:
        field = path.partition(".")[0].partition("[")[0]
        if field not in SentEvent.__struct_fields__:
            field = "other"
        _REJECTED.labels(way, field).inc()


@cache
def _series(route: str, method: str, status: int) -> tuple[Counter, Histogram]:
    """The two metrics of such a request. Cached, to save looking their labels up each time."""
    return _REQUESTS.labels(route, method, status), _DURATIONS.labels(route)


def count_requests(
    get_response: Callable[[HttpRequest], HttpResponseBase],
) -> Callable[[HttpRequest], HttpResponseBase]:
    """Middleware that counts and times every request."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        started = time.perf_counter()
        response = get_response(request)
        method = request.method if request.method in _METHODS else "other"
        requests, durations = _series(route_of(request), method, response.status_code)
        requests.inc()
        durations.observe(time.perf_counter() - started)
        return response

    return middleware
