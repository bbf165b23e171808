"""The routes that Prometheus scrapes."""

import os
from collections.abc import Iterable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from django.conf import settings
from django.http import HttpResponse
from django.utils.crypto import constant_time_compare
from drf_spectacular.utils import extend_schema
from prometheus_client import REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from rest_framework.request import Request

from diagnostics.monitoring.figures import job_metrics, tenant_metrics
from holacache_client.rules.errors import FieldError
from tenants.api.problems import DATABASE_ERRORS
from tenants.api.views import ApiView, TenantView, endpoint
from tenants.errors import Unauthenticated
from tenants.keys.roles import READERS

_LOOPBACK_ADDRESSES = ("127.0.0.1", "::1")


# A response in Prometheus's text format.
class Exposition(HttpResponse):
    media_type = "text/plain"

    def __init__(self, metrics: Iterable[Metric]) -> None:
        # `generate_latest` takes anything that has a `collect`.
        collector: Any = SimpleNamespace(collect=lambda: metrics)
        super().__init__(generate_latest(collector), "text/plain; version=0.0.4; charset=utf-8")


class OperatorMetrics(ApiView):
    @extend_schema(exclude=True)
    def get(self, request: Request) -> Exposition:
        """Read the server's own metrics."""
        if not _is_operator(request):
            field_error = FieldError("Authorization", "must be 'Bearer' and the server's HOLACACHE_METRICS_TOKEN")
            raise Unauthenticated(field_error)
        counters = _counter_collector()
        stored: list[Metric] = []
        # The counters matter most when the database is away.
        with suppress(*DATABASE_ERRORS):
            stored = list(job_metrics())
        is_up = GaugeMetricFamily("holacache_database_up", "1 if the database answers.", bool(stored))
        return Exposition([*counters.collect(), *stored, is_up])


class TenantMetrics(TenantView):
    @endpoint(READERS)
    def get(self) -> Exposition:
        """Read calls, tokens and savings in Prometheus's text format."""
        return Exposition(tenant_metrics())


def _is_operator(request: Request) -> bool:
    """With a metrics token set, whoever has it. Without, whoever is on this machine."""
    if settings.METRICS_TOKEN:
        authorization = request.headers.get("Authorization", "")
        return constant_time_compare(authorization, f"Bearer {settings.METRICS_TOKEN}")
    if settings.PUBLIC_URL:
        # Behind a proxy, everyone seems to be on this machine.
        return False
    return request.META.get("REMOTE_ADDR") in _LOOPBACK_ADDRESSES


def _counter_collector() -> Any:
    """Collects the counters of all the server's processes if they share a folder, and otherwise this one's."""
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        return MultiProcessCollector(None)  # type: ignore[no-untyped-call]
    return REGISTRY
