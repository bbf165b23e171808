"""Metrics that are read from the database at each scrape."""

from collections import defaultdict
from collections.abc import Iterator

from django.db.models import Count, Min, Q
from django.utils import timezone
from django_scopes import scopes_disabled
from prometheus_client.core import GaugeMetricFamily, Metric

from diagnostics.pricing.book import stored_prices
from diagnostics.reports.figures import Tally
from diagnostics.reports.summary import tallies_by_series
from diagnostics.storage.models.events import NEW, EventRow, Series, WorkspaceCursor
from diagnostics.storage.models.rollups import SetAside
from diagnostics.storage.selection import Selection
from tenants.database import snapshot

MAX_SERIES = 500
_LABELS = ["workspace", "agent", "provider", "model"]
# No label can hold brackets.
_OTHER = ("(other)",) * len(_LABELS)


def job_metrics() -> Iterator[Metric]:
    pending, oldest = 0, (now := timezone.now().timestamp())
    with scopes_disabled():
        set_aside = SetAside.objects.count()
        for workspace_id in WorkspaceCursor.objects.filter(has_work=True).values_list("workspace", flat=True):
            waiting = EventRow.objects.filter(workspace=workspace_id, todo__isnull=False)
            found = waiting.aggregate(events=Count("seq"), oldest=Min("received", filter=Q(todo=NEW)))
            pending, oldest = pending + found["events"], min(oldest, found["oldest"] or now)
    yield GaugeMetricFamily("holacache_set_aside_events", "Events that made the job fail.", set_aside)
    yield GaugeMetricFamily("holacache_pending_events", "Events that wait for the job.", pending)
    yield GaugeMetricFamily("holacache_job_lag_seconds", "How long the oldest new event has waited.", now - oldest)


def tenant_metrics() -> list[Metric]:
    """Gauges, since a merge, a new price or a purge can lower them, and Prometheus would take that for a reset."""
    grouped: dict[tuple[str, ...], list[Tally]] = defaultdict(list)
    with snapshot():
        tallies, prices = tallies_by_series(Selection.of({})), stored_prices()
        # The oldest keep their own series, so that none moves into the rest and back.
        for series_id, *names in Series.objects.order_by("id").values_list("id", "workspace__slug", *_LABELS[1:]):
            if series_id in tallies:
                key = tuple(name or "" for name in names)
                grouped[key if key in grouped or len(grouped) < MAX_SERIES else _OTHER].append(tallies[series_id])
    calls = GaugeMetricFamily("holacache_calls", "Model calls so far.", labels=[*_LABELS, "outcome"])
    tokens = GaugeMetricFamily("holacache_tokens", "Tokens so far.", labels=[*_LABELS, "kind"])
    cost = GaugeMetricFamily("holacache_input_cost_usd", "What the priced input has cost.", labels=_LABELS)
    savings = GaugeMetricFamily("holacache_savings_usd", "Savings so far, net of write premiums.", labels=_LABELS)
    unpriced = GaugeMetricFamily("holacache_unpriced_calls", "Calls that have no price.", labels=_LABELS)
    for key, parts in grouped.items():
        figures = Tally.of(parts).figures(prices)
        for outcome, count in figures["outcomes"].items():
            calls.add_metric([*key, outcome], count)
        for kind in figures["tokens"].__struct_fields__:
            tokens.add_metric([*key, kind], getattr(figures["tokens"], kind))
        for family, name in ((cost, "input_cost_usd"), (savings, "savings_usd"), (unpriced, "unpriced_calls")):
            if figures[name] is not None:
                family.add_metric(key, float(figures[name]))
    return [calls, tokens, cost, savings, unpriced]
