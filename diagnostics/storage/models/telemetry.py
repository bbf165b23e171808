"""What the OTLP receiver keeps besides events."""

from django.db import models

from diagnostics.storage.models.events import WorkspaceOwned


class UnusedRecords(WorkspaceOwned):
    """How many records of one day looked like model calls, and could not be used. It holds no attribute's value."""

    day = models.DateField()
    # The name of the library that made them: their instrumentation scope.
    source = models.TextField()
    # A key of `otlp.unused.FIXES`.
    cause = models.TextField()
    records = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "day", "source", "cause"], name="unused_records")]


class CodexConversation(WorkspaceOwned):
    """Codex names its provider only as a conversation starts, and the calls come in later exports."""

    session = models.TextField()
    provider_name = models.TextField()
    day = models.DateField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "session"], name="codex_conversation")]
