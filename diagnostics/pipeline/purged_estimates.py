"""Version 0.1.0 gave failed, cancelled and unknown calls no price. Once purged, only their rollups can get one."""

from diagnostics.pipeline.lines import RollupKey, RollupTotals
from diagnostics.pipeline.rollup_changes import RollupChanges
from diagnostics.pricing.book import PriceBook
from diagnostics.storage.calls import from_micros
from diagnostics.storage.models.events import WorkspaceCursor
from diagnostics.storage.models.rollups import HOUR, RENEWAL_OUTCOMES, Rollup
from diagnostics.storage.selection import Selection
from diagnostics.storage.store import EventStore
from holacache_client.rules.events import RATED_OUTCOMES
from tenants.capabilities.services import tenant_catalog


def price_purged_estimates(store: EventStore, provider: str) -> None:
    """Call it once the job has been over all of the provider's raw events, so that only purged tokens are left."""
    purged_until = WorkspaceCursor.objects.get(workspace=store.workspace).purged_until
    if purged_until is None:
        return
    selection = Selection([store.workspace], {"provider": provider}, end=purged_until + 1)
    rollups = selection.narrow(Rollup.objects.filter(span=HOUR, price_id=0))
    rollups = rollups.exclude(outcome__in=(*RATED_OUTCOMES, *RENEWAL_OUTCOMES))
    book = PriceBook(store.workspace.tenant_id, tenant_catalog(), saves_shipped=True)
    changes = RollupChanges()
    for rollup in rollups.exclude(uncached=0, cache_read=0, cache_write=0, output=0).select_related("series"):
        price = book.in_force(provider, rollup.series.model, from_micros(rollup.time), None, None)
        if price is None or not price.price.per_million.has_write_rates([rollup.write_ttl]):
            continue
        key = RollupKey(*(getattr(rollup, name) for name in RollupKey._fields))
        # The count of calls stays where it is, since it includes raw events that have no tokens.
        tokens = RollupTotals(0, 0, rollup.uncached, rollup.cache_read, rollup.cache_write, rollup.output)
        changes.take_out(rollup.time, rollup.series_id, key, tokens)
        changes.put_in(rollup.time, rollup.series_id, key._replace(price_id=price.id or 0), tokens)
    changes.save(store)
