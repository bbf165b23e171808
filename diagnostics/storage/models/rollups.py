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

# The `outcome` of renewals' rollups. The second is for those that failed, were cancelled or have no cache counts.
RENEWAL = "keep_alive"
UNRATED_RENEWAL = "keep_alive_unrated"
RENEWAL_OUTCOMES = (RENEWAL, UNRATED_RENEWAL)

KEY = ("price_id", "tier", "outcome", "bypass_reason", "reason", "write_ttl")


class TokenSums(SeriesOwned):
    """Whole tokens, summed from `time` on. The key holds the price, so money is never summed."""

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

    class Meta:
        abstract = True


class Rollup(TokenSums):
    """The sums of `span` seconds. A row with a negative span sums all series of the workspace, and has the series 0."""

    pk = models.CompositePrimaryKey("workspace", "span", "time", "series", *KEY)
    span = models.IntegerField()


class LongRun(WorkspaceOwned):
    """A run with too many calls to sum for each request."""

    name = models.TextField()
    # None of its summed calls is later.
    last_time = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "name"], name="long_run_name")]
        indexes = [models.Index(fields=["workspace", "last_time"], name="long_run_time")]


class RunRollup(TokenSums):
    """The sums of one hour of a long run. Unlike a `Rollup`, it goes when its raw events do."""

    pk = models.CompositePrimaryKey("workspace", "long_run_id", "time", "series", *KEY)
    long_run_id = models.BigIntegerField()


class ReprocessRequest(WorkspaceOwned):
    """A provider's events from `since` on need another look, because a price, capability or consent has changed."""

    provider = models.TextField()
    since = models.BigIntegerField()
    # Of the events at exactly that time, those up to this `seq` have had it.
    after_seq = models.BigIntegerField(null=True)
    # Whether a new release asked for it. Until it ends, long runs may lack some of their sums.
    is_upgrade = models.BooleanField(null=True)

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
