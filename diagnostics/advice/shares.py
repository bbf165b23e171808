"""Advice is worked out for days of its own, and for all people at once. This scales it to some of its seat's calls."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from diagnostics.advice.items import Item, best_of_each_seat
from diagnostics.advice.models import Advice
from diagnostics.replay.seats import seat_key
from diagnostics.reports.summary import Breakdown
from diagnostics.storage.selection import Selection
from holacache_client.rules.dimensions import PolicyTarget
from tenants.capabilities.services import tenant_catalog


def best_advice(selection: Selection, most: int | None = None) -> list[Item]:
    """The best open item for each of the selected seats, the largest first."""
    rows = Advice.objects.filter(workspace__in=selection.workspaces, **selection.target_labels)
    return best_of_each_seat(rows, most)


def savings_on(breakdown: Breakdown, items: list[Item]) -> Iterator[tuple[Item, Decimal]]:
    """Each item whose seat has calls in the breakdown, with its saving scaled to what those calls cost."""
    for item, calls in _with_calls(items, breakdown):
        if saving := _scaled(item, calls.summary().input_cost_usd):
            yield item, saving


def savings_by(breakdown: Breakdown, items: list[Item], label: str) -> dict[str | None, Decimal]:
    """The same, summed for each value of a label."""
    savings: dict[str | None, Decimal] = defaultdict(Decimal)
    for item, calls in _with_calls(items, breakdown):
        for group in calls.groups(label):
            savings[getattr(group, label)] += _scaled(item, group.input_cost_usd)
    return savings


def _scaled(item: Item, input_cost: str | None) -> Decimal:
    return Decimal(item.saving_usd) * Decimal(input_cost or 0) / Decimal(item.evidence.input_cost_usd)


def _with_calls(items: list[Item], breakdown: Breakdown) -> Iterator[tuple[Item, Breakdown]]:
    """Each item, with the calls of its seat to its model under any name."""
    catalog = tenant_catalog()
    advised = {(item.agent, item.seat) for item in items}

    def seat_of(labels: Mapping[str, Any]) -> Hashable:
        if (labels["agent"], labels["seat"]) not in advised:
            # To look up the model of every series would be slow.
            return None
        target = PolicyTarget(*(labels[name] for name in PolicyTarget._fields))
        return labels["workspace"], seat_key(target, catalog)

    by_seat = breakdown.parts(seat_of)
    for item in items:
        yield item, by_seat[item.workspace, seat_key(item.target, catalog)]
