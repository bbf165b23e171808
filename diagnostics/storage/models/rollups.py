"""The sums that reports are read from, and the job's own bookkeeping."""

from django.db import models

from diagnostics.storage.models.events import SeriesOwned, WorkspaceOwned

# In seconds.
HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY
SPANS = (WEEK, DAY, HOUR)
# With the negative spans, which mark a workspace's totals. See `Rollup`.
EVERY_SPAN = (*SPANS, -WEEK, -DAY, -HOUR)


class Rollup(SeriesOwned):
    """Whole tokens, summed over the `span` seconds from `time`. The key holds the price, so money is never summed.

    A row with a negative span sums all series of the workspace, and has the series 0.
    """

    pk = models.CompositePrimaryKey(
        "workspace", "span", "time", "series", "price_id", "tier", "outcome", "bypass_reason", "reason", "write_ttl"
    )
    span = models.IntegerField()
    # A key cannot hold a null, so 0 and "" stand for none.
    price_id = models.BigIntegerField()
    tier = models.SmallIntegerField()
    outcome = models.TextField()
    bypass_reason = models.TextField()
    reason = models.TextField()
    write_ttl = models.IntegerField()

    calls = models.BigIntegerField()
    unpriced = models.BigIntegerField()
    uncached = models.BigIntegerField()
    cache_read = models.BigIntegerField()
    cache_write = models.BigIntegerField()
    output = models.BigIntegerField()
    lost_uncached = models.BigIntegerField()
    lost_written = models.BigIntegerField()


class ReprocessRequest(WorkspaceOwned):
    """A provider's events from `since` on need another look, because a price, capability or consent has changed."""

    provider = models.TextField()
    since = models.BigIntegerField()

    class Meta:
        db_table = "diagnostics_rework"
        constraints = [models.UniqueConstraint(fields=["workspace", "provider"], name="rework_provider")]


class SetAside(WorkspaceOwned):
    """An event that made the job raise."""

    seq = models.BigIntegerField()
    # Its columns by name, or None for one that is still stored and counted, with results that may be outdated.
    row = models.JSONField(null=True)
    call_id = models.TextField()
    # The exception's type alone, since its message may quote the event.
    error = models.TextField()
    created_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "seq"], name="set_aside_seq")]
