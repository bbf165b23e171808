"""What the compliance report is read from: the calls that used a cache, summed by hour and verdict."""

from django.db import models
from django.db.models import Q

from diagnostics.storage.models.events import WorkspaceOwned

UNKNOWN_RETENTION = -1


class Verdict(models.IntegerChoices):
    """How a call's use of the cache stands to the consents. The label is its class in the compliance report."""

    BEFORE_ENROLMENT = 1, "before_enrolment"
    COVERED = 2, "covered"
    # There was a consent, but the call's retention or model is not known.
    UNVERIFIABLE = 3, "unverifiable"
    VIOLATION = 4, "violations"
    # So soon after a revocation that an agent which was cut off from the server could not have known.
    VIOLATION_WITHIN_LEASE = 5, "violations"
    # No consent covered it, but the provider cached without being asked to.
    UNREQUESTED = 6, "unrequested"
    # The same as 3 to 5, for renewals. Their retention counts from their session's last real call.
    UNVERIFIABLE_RENEWAL = 7, "unverifiable"
    RENEWAL_VIOLATION = 8, "violations"
    RENEWAL_VIOLATION_WITHIN_LEASE = 9, "violations"


# What each verdict that needs attention becomes for a renewal.
RENEWAL_VERDICTS: dict[int, int] = {
    Verdict.UNVERIFIABLE: Verdict.UNVERIFIABLE_RENEWAL.value,
    Verdict.VIOLATION: Verdict.RENEWAL_VIOLATION.value,
    Verdict.VIOLATION_WITHIN_LEASE: Verdict.RENEWAL_VIOLATION_WITHIN_LEASE.value,
}
# Not a list, since SQLite would not see that a query's list of parameters is the one in the index.
IS_VIOLATION = Q(*[("verdict", value) for value, label in Verdict.choices if label == "violations"], _connector=Q.OR)


class Finding(WorkspaceOwned):
    """The calls of one verdict in the hour from `time`. It holds its own labels, so that it outlives their series."""

    pk = models.CompositePrimaryKey("workspace", "time", "agent", "seat", "provider", "model", "verdict", "retention")
    time = models.BigIntegerField()
    # A key cannot hold a null, so "" stands for no label, and `UNKNOWN_RETENTION` for a retention that is not known.
    agent = models.TextField()
    seat = models.TextField()
    provider = models.TextField()
    model = models.TextField()
    verdict = models.SmallIntegerField()
    retention = models.IntegerField()

    calls = models.BigIntegerField()
    tokens = models.BigIntegerField()
    first_time = models.BigIntegerField()
    last_time = models.BigIntegerField()

    class Meta:
        indexes = [models.Index(fields=["workspace", "time"], name="finding_violation", condition=IS_VIOLATION)]
