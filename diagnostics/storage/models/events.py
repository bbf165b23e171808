"""The large tables. They have no foreign key constraints, which would cost a look-up for each row on ingest."""

from typing import ClassVar, Self

from django.db import models
from django.db.models import Q
from django_scopes import ScopedManager

from diagnostics.database import Bytewise, IndexKey
from holacache_client.rules.dimensions import PolicyTarget
from tenants.workspaces.models import Workspace

# The values of an event's `todo`, which says what the job still owes it.
# It is in no rollup yet.
NEW = 1
# It is in the rollups, but with results that may be outdated.
STALE = 2

# Raise it with any change to the list prices, or to the rules of the job, that should reach the stored events.
RULES_VERSION = 4
# An event's `long_run_id` if its run has too few calls to have sums of its own.
SHORT_RUN = 0


class WorkspaceOwned(models.Model):
    """A row of one workspace. It can be queried only while the workspace's tenant is in scope."""

    workspace = models.ForeignKey(Workspace, models.DO_NOTHING, "+", db_constraint=False, db_index=False)

    objects: ClassVar[models.Manager[Self]] = ScopedManager(tenant="workspace__tenant")

    class Meta:
        abstract = True


class WorkspaceCursor(WorkspaceOwned):
    """A workspace's event counter. Whoever writes the workspace's events or rollups locks this row first."""

    last_seq = models.BigIntegerField()
    # Whether the next sweep should start the job for this workspace.
    has_work = models.BooleanField()
    # The latest time of any purged event. Up to its hour, the rollups hold more than the raw events do.
    purged_until = models.BigIntegerField(null=True)
    # What a purge that is under way has deleted. It is in the ledger once the purge ends.
    purged_events = models.BigIntegerField(db_default=0)
    purged_rollups = models.BigIntegerField(db_default=0)
    # The `RULES_VERSION` under which the job last went over the workspace's events.
    rules_version = models.IntegerField(db_default=0)
    # Drawn anew whenever a `Label` is added, erased or deleted. While it holds, a process may remember their ids.
    labels_stamp = models.BigIntegerField(null=True)

    class Meta:
        db_table = "diagnostics_stream"
        constraints = [models.UniqueConstraint(fields=["workspace"], name="stream_workspace")]


class _Undeleted(models.Manager["Series"]):
    def get_queryset(self) -> models.QuerySet["Series"]:
        return super().get_queryset().filter(erased_until_seq=None)


class Series(WorkspaceOwned):
    """One combination of agent, seat, provider and model."""

    # From `series_name`.
    name = models.TextField()
    agent = models.TextField(null=True)
    seat = models.TextField(null=True)
    provider = models.TextField()
    model = models.TextField()
    # Of its latest call, and of the latest that had an invalidation reason. The job keeps these.
    last_time = models.BigIntegerField(null=True)
    last_outcome = models.TextField(null=True)
    last_bypass_reason = models.TextField(null=True)
    last_policy_revision = models.IntegerField(null=True)
    last_prefix_tokens = models.IntegerField(null=True)
    last_reason_time = models.BigIntegerField(null=True)
    last_reason = models.TextField(null=True)
    # Set once it is deleted, which hides it from every report. Its events up to this `seq` are gone.
    erased_until_seq = models.BigIntegerField(null=True)

    objects: ClassVar[models.Manager[Self]] = ScopedManager(tenant="workspace__tenant", _manager_class=_Undeleted)
    with_deleted: ClassVar[models.Manager[Self]] = ScopedManager(tenant="workspace__tenant")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "name"], name="series_name")]
        indexes = [
            models.Index(fields=["workspace"], name="series_deleted", condition=Q(erased_until_seq__isnull=False))
        ]

    @property
    def target(self) -> PolicyTarget:
        return PolicyTarget(self.agent, self.seat, self.provider, self.model)

    @classmethod
    def deleted_in(cls, workspaces: list[Workspace]) -> models.QuerySet["Series"]:
        """The series that are hidden, and still being erased."""
        return cls.with_deleted.filter(workspace__in=workspaces, erased_until_seq__isnull=False)


class SeriesOwned(WorkspaceOwned):
    """A row of one series, at one time."""

    series = models.ForeignKey(Series, models.DO_NOTHING, "+", db_constraint=False, db_index=False)
    # Microseconds since 1970.
    time = models.BigIntegerField()

    class Meta:
        abstract = True


class EventRow(SeriesOwned):
    """One stored call. It is read and written as a `Call`, which says what the columns mean."""

    pk = models.CompositePrimaryKey("workspace", "seq")
    seq = models.BigIntegerField()
    received = models.BigIntegerField()
    call_id = models.TextField()
    provider_request_id = models.TextField(null=True)
    run = models.TextField(null=True)
    session = models.TextField(null=True)
    chain = models.BigIntegerField(null=True)
    renewed_chain = models.BigIntegerField(null=True)
    outcome = models.TextField()
    source = models.TextField()
    service_tier = models.TextField(null=True)
    requested = models.BooleanField(null=True)
    ttl_seconds = models.IntegerField(null=True)
    prefix_tokens = models.IntegerField(null=True)
    latency_ms = models.IntegerField(null=True)
    policy_revision = models.IntegerField(null=True)
    bypass_reason = models.TextField(null=True)
    stated_reason = models.TextField(null=True)
    principal = models.TextField(null=True)
    reuse_key = models.TextField(null=True)
    segments = models.TextField(null=True)
    packed = models.BinaryField(null=True)
    base_distance = models.IntegerField(null=True)
    inference_geo = models.TextField(null=True)
    billed = models.BooleanField(null=True)
    first_read_tokens = models.IntegerField(null=True)
    held_tokens = models.IntegerField(null=True)
    reported_cost_micros = models.IntegerField(null=True)
    original = models.BooleanField(null=True)
    purpose = models.TextField(null=True)
    can_keep_alive = models.BooleanField(null=True)
    team_id = models.IntegerField(null=True)
    user_id = models.IntegerField(null=True)
    release_id = models.IntegerField(null=True)
    uncached = models.IntegerField(null=True)
    cache_read = models.IntegerField(null=True)
    cache_write = models.IntegerField(null=True)
    output = models.IntegerField(null=True)
    write_split = models.TextField(null=True)
    borrowed = models.TextField(null=True)
    todo = models.SmallIntegerField(null=True)
    price_id = models.BigIntegerField(null=True)
    tier = models.SmallIntegerField(null=True)
    reason = models.TextField(null=True)
    lost = models.BigIntegerField(null=True)
    last_write_ttl = models.IntegerField(null=True)
    renewed_time = models.BigIntegerField(null=True)
    verdict = models.SmallIntegerField(null=True)
    retention = models.IntegerField(null=True)
    cost_gap_micros = models.BigIntegerField(null=True)
    long_run_id = models.BigIntegerField(null=True)
    is_crowded = models.BooleanField(null=True)
    is_loss_final = models.BooleanField(null=True)
    cold_start = models.TextField(null=True)

    class Meta:
        db_table = "diagnostics_event"
        indexes = [
            models.Index(fields=["workspace", "time"], name="event_time"),
            models.Index(fields=["workspace", "time"], name="event_todo", condition=Q(todo__isnull=False)),
            models.Index(fields=["workspace", "chain", "time"], name="event_chain", condition=Q(chain__isnull=False)),
            models.Index(
                fields=["workspace", "renewed_chain", "time"],
                name="event_renewal",
                condition=Q(renewed_chain__isnull=False),
            ),
            models.Index("workspace", IndexKey("run"), "time", name="event_run", condition=Q(run__isnull=False)),
            models.Index(
                fields=["workspace", "time"], name="event_cost_gap", condition=Q(cost_gap_micros__isnull=False)
            ),
            models.Index(fields=["workspace", "time"], name="event_short_run", condition=Q(long_run_id=SHORT_RUN)),
            models.Index(
                "workspace",
                "chain",
                "time",
                Bytewise("call_id"),
                name="event_crowded",
                condition=Q(is_crowded__isnull=False),
            ),
            models.Index(
                "workspace",
                "series",
                "time",
                Bytewise("call_id"),
                name="event_cold_start",
                condition=Q(cold_start__isnull=False),
            ),
        ]


class SessionTail(WorkspaceOwned):
    """The segments of a session's latest event, against which the next is packed. It can be dropped at any time."""

    # A hash of the series and the session.
    session_key = models.BigIntegerField()
    seq = models.BigIntegerField()
    content = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "session_key"], name="tail_session")]


class Receipt(WorkspaceOwned):
    """Makes a call count once: a hash of one of its ids, kept even after the event is gone."""

    pk = models.CompositePrimaryKey("workspace", "digest")
    digest = models.BinaryField()
    seq = models.BigIntegerField()


class PurgedMonth(WorkspaceOwned):
    """The events that arrived in one month, and have been purged. It tells when their receipts expire."""

    # Its first day.
    month = models.DateField()
    last_seq = models.BigIntegerField()
    # The latest time of any of those calls.
    last_time = models.BigIntegerField()
    # Set once its receipts have expired. Those whose digests start with a lower byte than this are deleted.
    next_first_byte = models.IntegerField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "month"], name="purged_month")]
