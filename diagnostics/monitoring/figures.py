"""Metrics that are read from the database at each scrape."""

from collections import defaultdict
from collections.abc import Iterator

from django.db.models import Count, Min, Q
from django.utils import timezone
from django_scopes import scopes_disabled
from msgspec.structs import asdict
from prometheus_client.core import GaugeMetricFamily, Metric

from diagnostics.pricing.book import stored_prices
from diagnostics.reports.figures import Tally
from diagnostics.reports.summary import tallies_by_series
from diagnostics.storage.models.events import NEW, EventRow, Series, WorkspaceCursor
from diagnostics.storage.models.rollups import SetAside
from diagnostics.storage.selection import Selection
from tenants.database import snapshot
from tenants.workspaces import schedule

# A choice, which bounds what one tenant adds to Prometheus. Further label sets are summed as `_OTHER`.
MAX_SERIES = 500
_DIMENSIONS = ["agent", "provider", "model"]
_LABELS = ["workspace", *_DIMENSIONS]
# No real label can hold brackets.
_OTHER = ("(other)",) * len(_LABELS)
# The fields of `Figures` that each have a gauge of the same name.
_HELP_BY_FIGURE = {
    "cost_usd": "What the priced calls have cost.",
    "output_cost_usd": "What their output has cost.",
    "estimated_cost_usd": "The cost of failed, cancelled and unknown calls.",
    "input_cost_usd": "What the priced input has cost.",
    "savings_usd": "Savings so far, net of write premiums.",
    "unpriced_calls": "Calls that have no price.",
}


def job_metrics() -> Iterator[Metric]:
    """How far behind the job is, over all tenants."""
    now = timezone.now().timestamp()
    pending = 0
    oldest = now
    with scopes_disabled():
        set_aside = SetAside.objects.count()
        for workspace_id in WorkspaceCursor.objects.filter(has_work=True).values_list("workspace", flat=True):
            waiting = EventRow.objects.filter(workspace=workspace_id, todo__isnull=False)
            backlog = waiting.aggregate(events=Count("seq"), oldest=Min("received", filter=Q(todo=NEW)))
            pending += backlog["events"]
            oldest = min(oldest, backlog["oldest"] or now)
    yield GaugeMetricFamily("holacache_set_aside_events", "Events that made the job fail.", set_aside)
    yield GaugeMetricFamily("holacache_pending_events", "Events that wait for the job.", pending)
    yield GaugeMetricFamily("holacache_job_lag_seconds", "How long the oldest new event has waited.", now - oldest)
    tenants, longest_wait = schedule.backlog()
    yield GaugeMetricFamily("holacache_due_tenants", "Tenants that wait for their alerts, advice and purge.", tenants)
    yield GaugeMetricFamily(
        "holacache_check_lag_seconds", "How long the first of those has waited.", longest_wait.total_seconds()
    )


def tenant_metrics() -> list[Metric]:
    """The figures so far of the tenant in scope.

    They are gauges, since a merge, a new price or a purge can lower them, and Prometheus would take that for a reset.
    """
    with snapshot():
        tallies_by_labels = _tallies_by_labels()
        prices = stored_prices()
    calls = GaugeMetricFamily("holacache_calls", "Model calls so far.", labels=[*_LABELS, "outcome"])
    tokens = GaugeMetricFamily("holacache_tokens", "Tokens so far.", labels=[*_LABELS, "kind"])
    renewals = GaugeMetricFamily("holacache_keep_alive_calls", "Renewals of cache entries so far.", labels=_LABELS)
    renewal_cost = GaugeMetricFamily("holacache_keep_alive_cost_usd", "What they have cost.", labels=_LABELS)
    gauges_by_figure = {
        name: GaugeMetricFamily(f"holacache_{name}", help_text, labels=_LABELS)
        for name, help_text in _HELP_BY_FIGURE.items()
    }
    for labels, tallies in tallies_by_labels.items():
        figures = Tally.of(tallies).figures(prices)
        for outcome, count in figures["outcomes"].items():
            calls.add_metric([*labels, outcome], count)
        for token_kind, count in asdict(figures["tokens"]).items():
            tokens.add_metric([*labels, token_kind], count)
        for name, gauge in gauges_by_figure.items():
            if figures[name] is not None:
                gauge.add_metric(labels, float(figures[name]))
        keep_alive = figures["keep_alive"]
        if keep_alive.calls:
            renewals.add_metric(labels, keep_alive.calls)
        if keep_alive.calls and keep_alive.cost_usd is not None:
            renewal_cost.add_metric(labels, float(keep_alive.cost_usd))
    return [calls, tokens, *gauges_by_figure.values(), renewals, renewal_cost]


def _tallies_by_labels() -> dict[tuple[str, ...], list[Tally]]:
    """The tallies of the tenant's series, by the values of `_LABELS`."""
    tallies = tallies_by_series(Selection.of({}))
    grouped: dict[tuple[str, ...], list[Tally]] = defaultdict(list)
    # The oldest keep their own labels, so that none moves into `_OTHER` and back.
    oldest_first = Series.objects.order_by("id").values_list("id", "workspace__slug", *_DIMENSIONS)
    for series_id, *values in oldest_first:
        if series_id not in tallies:
            continue
        labels = tuple(value or "" for value in values)
        if labels not in grouped and len(grouped) >= MAX_SERIES:
            labels = _OTHER
        grouped[labels].append(tallies[series_id])
    return grouped
