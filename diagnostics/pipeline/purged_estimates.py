"""Version 0.1.0 gave failed, cancelled and unknown calls no price. Once purged, only their rollups can get one."""

from collections.abc import Iterator
from typing import TypeVar

from django.db.models import QuerySet

from diagnostics.pipeline.lines import RollupKey, RollupTotals
from diagnostics.pipeline.rollup_changes import RollupChanges, in_each_span, save_label_rows, sum_rows
from diagnostics.pricing.book import PriceBook
from diagnostics.storage.calls import from_micros
from diagnostics.storage.models.events import WorkspaceCursor
from diagnostics.storage.models.labels import LabelRollup
from diagnostics.storage.models.rollups import HOUR, RENEWAL_OUTCOMES, Rollup
from diagnostics.storage.selection import Selection
from diagnostics.storage.store import EventStore
from holacache_client.rules.dimensions import REPORT_ONLY_NAMES
from holacache_client.rules.events import RATED_OUTCOMES
from tenants.capabilities.services import tenant_catalog

_Row = TypeVar("_Row", Rollup, LabelRollup)


def price_purged_estimates(store: EventStore, provider: str) -> None:
    """Call it once the job has been over all of the provider's raw events, so that only purged tokens are left."""
    purged_until = WorkspaceCursor.objects.get(workspace=store.workspace).purged_until
    if purged_until is None:
        return
    selection = Selection([store.workspace], {"provider": provider}, end=purged_until + 1)
    book = PriceBook(store.workspace.tenant_id, tenant_catalog(), saves_shipped=True)

    changes = RollupChanges()
    for rollup, key, tokens in _differences(selection.narrow(Rollup.objects.all()), book):
        changes.put_in(rollup.time, rollup.series_id, key, tokens)
    changes.save(store)

    label_changes = []
    label_rollups = selection.narrow(LabelRollup.objects.filter(dimension__in=REPORT_ONLY_NAMES))
    for row, key, tokens in _differences(label_rollups, book):
        label_changes += in_each_span(row.dimension, row.time, (row.series_id, row.team_id, row.label_id, *key), tokens)
    save_label_rows(store, sum_rows(label_changes))


def _differences(rollups: QuerySet[_Row], book: PriceBook) -> Iterator[tuple[_Row, RollupKey, list[int]]]:
    """Two for each hour that can be priced: its tokens leave the key with no price, and join the key with one."""
    hours = rollups.filter(span=HOUR, price_id=0).exclude(outcome__in=(*RATED_OUTCOMES, *RENEWAL_OUTCOMES))
    for rollup in hours.exclude(uncached=0, cache_read=0, cache_write=0, output=0).select_related("series"):
        price = book.in_force(rollup.series.provider, rollup.series.model, from_micros(rollup.time), None, None)
        if price is None or not price.price.per_million.has_write_rates([rollup.write_ttl]):
            continue
        key = RollupKey(*(getattr(rollup, name) for name in RollupKey._fields))
        # The count of calls stays where it is, since it includes raw events that have no tokens.
        tokens = RollupTotals(0, 0, rollup.uncached, rollup.cache_read, rollup.cache_write, rollup.output)
        yield rollup, key, [-count for count in tokens]
        yield rollup, key._replace(price_id=price.id or 0), list(tokens)
