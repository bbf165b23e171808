"""The root URLs: pages, probes, OTLP and the API."""

from django.urls import include, path
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerView

from diagnostics.monitoring.api import OperatorMetrics
from diagnostics.otlp import api as otlp
from tenants.api import health, problems
from tenants.web import errors

urlpatterns = [
    # Routes are tried in order, and most requests are polls and events.
    path("api/v1/", include("tenants.urls")),
    path("api/v1/", include("diagnostics.urls")),
    path("", include("tenants.members.urls")),
    path("t/<str:tenant>/", include("diagnostics.dashboard.urls")),
    path("healthz", health.Liveness.as_view()),
    path("readyz", health.Readiness.as_view()),
    path("metrics", OperatorMetrics.as_view()),
    path("v1/traces", otlp.Traces.as_view()),
    path("v1/logs", otlp.Logs.as_view()),
    path("api/v1/openapi.json", SpectacularJSONAPIView.as_view(), name="api-schema"),
    path("api/v1/docs", SpectacularSwaggerView.as_view(url_name="api-schema"), name="api-docs"),
]

handler400 = problems.bad_request
handler404 = errors.no_such_route
handler500 = errors.server_error
