"""Advice is worked out for days of its own, and for all people at once. This scales it to some of its seat's calls."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import partial
from typing import Any

from diagnostics.advice.items import Item, best_among, ranked
from diagnostics.advice.models import Advice
from diagnostics.replay.seats import seat_key
from diagnostics.reports.summary import Breakdown
from diagnostics.storage.selection import Selection
from holacache_client.rules.capabilities import Capabilities
from tenants.capabilities.services import tenant_catalog


def best_advice(selection: Selection) -> list[Item]:
    """The best open item for each of the selected seats, the largest first."""
    rows = Advice.objects.filter(workspace__in=selection.workspaces, state="open", **selection.target_labels)
    return best_among(ranked(rows))


def savings_on(breakdown: Breakdown, items: list[Item]) -> Iterator[tuple[Item, Decimal]]:
    """Each item whose seat has calls in the breakdown, with its saving scaled to what those calls cost."""
    catalog = tenant_catalog()
    for item in items:
        if saving := _scaled(item, breakdown.where(partial(_is_about, item, catalog)).summary().input_cost_usd):
            yield item, saving


def savings_by(breakdown: Breakdown, items: list[Item], label: str) -> dict[str | None, Decimal]:
    """The same, summed for each value of a label."""
    catalog = tenant_catalog()
    savings: dict[str | None, Decimal] = defaultdict(Decimal)
    for item in items:
        for group in breakdown.where(partial(_is_about, item, catalog)).groups(label):
            savings[getattr(group, label)] += _scaled(item, group.input_cost_usd)
    return savings


def _scaled(item: Item, input_cost: str | None) -> Decimal:
    return Decimal(item.saving_usd) * Decimal(input_cost or 0) / Decimal(item.evidence.input_cost_usd)


def _is_about(item: Item, catalog: Capabilities, labels: Mapping[str, Any]) -> bool:
    """Whether a series has the item's seat, and its model under any name."""
    if any(labels[name] != getattr(item, name) for name in ("agent", "seat", "workspace", "provider")):
        return False
    return seat_key(item.target._replace(model=labels["model"]), catalog) == seat_key(item.target, catalog)
