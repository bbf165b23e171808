from django.db import models

from diagnostics.storage.models.events import WorkspaceOwned


class Verdict(models.IntegerChoices):
    BEFORE_ENROLMENT = 1, "before_enrolment"
    COVERED = 2, "covered"
    UNVERIFIABLE = 3, "unverifiable"
    VIOLATION = 4, "violations"
    # So soon after a revocation that an agent which was cut off from the server could not have known.
    VIOLATION_WITHIN_LEASE = 5, "violations"
    UNREQUESTED = 6, "unrequested"


class Finding(WorkspaceOwned):
    """The calls of one class in the hour from `time`. It holds its own labels, so that it outlives their series."""

    pk = models.CompositePrimaryKey("workspace", "time", "agent", "seat", "provider", "model", "verdict", "retention")
    time = models.BigIntegerField()
    # A key cannot hold a null, so "" stands for no label, and -1 for a retention that is not known.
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


UNKNOWN_RETENTION = -1
