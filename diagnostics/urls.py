"""The API routes of the diagnostics app."""

from django.urls import include, path

from diagnostics.advice import api as advice
from diagnostics.alerts import api as alerts
from diagnostics.alerts import budgets_api
from diagnostics.autopilot import api as autopilot
from diagnostics.catalog.api import capabilities, discounts, prices
from diagnostics.compliance import api as compliance
from diagnostics.ingest import api as ingest
from diagnostics.monitoring import api as monitoring
from diagnostics.pipeline import api as pipeline
from diagnostics.reconciliation import api as reconciliation
from diagnostics.replay import api as replay
from diagnostics.reports import api as reports
from diagnostics.retention import api as retention

_tenant_routes = [
    path("summary", reports.Summaries.as_view()),
    path("timeseries", reports.Timeseries.as_view()),
    path("events", reports.EventList.as_view()),
    path("set-aside", pipeline.SetAsideEvents.as_view()),
    path("runs", reports.RunList.as_view()),
    path("metrics", monitoring.TenantMetrics.as_view()),
    path("compliance", compliance.Classes.as_view()),
    path("compliance/evidence", compliance.Evidence.as_view()),
    path("replays", replay.Replays.as_view()),
    path("replays/<uuid:id>", replay.OneReplay.as_view()),
    path("advice", advice.AllAdvice.as_view()),
    path("advice/refresh", advice.AdviceRefresh.as_view()),
    path("advice/ttl-costs", advice.TtlCostList.as_view()),
    path("advice/<uuid:id>", advice.OneAdvice.as_view()),
    path("advice/<uuid:id>/apply", advice.Application.as_view()),
    path("advice/<uuid:id>/undo", advice.Undoing.as_view()),
    path("workspaces/<str:workspace>/autopilot", autopilot.Switch.as_view()),
    path("workspaces/<str:workspace>/autopilot/steps", autopilot.StepList.as_view()),
    path("alerts", alerts.Alerts.as_view()),
    path("alert-channels", alerts.Channels.as_view()),
    path("alert-channels/<uuid:id>", alerts.OneChannel.as_view()),
    path("alert-channels/<uuid:id>/test", alerts.ChannelTest.as_view()),
    path("alert-deliveries", alerts.Deliveries.as_view()),
    path("budgets", budgets_api.Budgets.as_view()),
    path("budgets/<uuid:id>", budgets_api.OneBudget.as_view()),
    path("discounts", discounts.Discounts.as_view()),
    path("reconciliation", reconciliation.Reconciliation.as_view()),
    path("provider-usage", reconciliation.ProviderUsageImport.as_view()),
    path("users/<str:user>", retention.User.as_view()),
    path("export", retention.TenantExport.as_view()),
    path("workspaces/<str:workspace>", retention.WholeWorkspace.as_view()),
    path("models", capabilities.Models.as_view()),
    path("workspaces/<str:workspace>/models", capabilities.WorkspaceModels.as_view()),
    path("prices", prices.Prices.as_view()),
    path("prices/<uuid:id>", prices.OnePrice.as_view()),
]

urlpatterns = [
    path("events", ingest.Events.as_view()),
    path("runs/<str:run>", reports.OneRun.as_view()),
    path("tenants/<str:tenant>", retention.WholeTenant.as_view()),
    path("tenants/<str:tenant>/", include(_tenant_routes)),
]
