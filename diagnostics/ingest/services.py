"""Checks the events of a request, and stores the good ones."""

from collections.abc import Sequence
from datetime import datetime

from django.db import transaction
from django.utils import timezone
from msgspec import Raw, Struct

from diagnostics.ingest.batch import Batch
from diagnostics.ingest.receipts import age_check
from diagnostics.storage.store import EventStore
from holacache.counters import count_ingest
from holacache_client.rules.attempts import calls_of_reply
from holacache_client.rules.errors import FieldError
from holacache_client.rules.events import Event, EventReader
from tenants.workspaces.models import Workspace

# A choice, which bounds how long SQLite's other writers wait for one transaction.
_MOST_IN_A_TRANSACTION = 2000


class Rejection(Struct):
    index: int
    field: str
    detail: str


class Ingested(Struct):
    accepted: int
    duplicates: int
    rejected: list[Rejection]


def ingest(
    workspace: Workspace, texts: Sequence[Raw | bytes], bound_agent: str | None = None, now: datetime | None = None
) -> Ingested:
    """Check each event's JSON and commit the good ones. A bad event is rejected alone.

    `bound_agent` is the agent that the sender's key is bound to, if it is bound to one.
    """
    now = now or timezone.now()
    read_event = EventReader(now).read_with_usage
    check_age = age_check(workspace)
    events: list[Event] = []
    side_calls: list[Event] = []
    rejected = []
    for index, text in enumerate(texts):
        try:
            event, claude_usage = read_event(text)
            if check_age:
                check_age(event)
            if bound_agent is not None:
                if event.agent not in (None, bound_agent):
                    raise FieldError("agent", "is not the agent that this key is bound to")
                event.agent = bound_agent
            if claude_usage is not None and claude_usage.says_more_than_counts:
                event, *its_side_calls = calls_of_reply(event, claude_usage)
                side_calls += its_side_calls
            events.append(event)
        except FieldError as field_error:
            rejected.append(Rejection(index, field_error.field, field_error.detail))
    accepted = store_events(workspace, events, bound_agent, now)
    # Apart from the rest, so that the answer's counts add up to the events that were sent.
    store_events(workspace, side_calls, bound_agent, now)
    duplicates = len(events) - accepted
    count_ingest("events", accepted, duplicates, [rejection.field for rejection in rejected])
    return Ingested(accepted, duplicates, rejected)


def store_events(workspace: Workspace, events: list[Event], bound_agent: str | None, now: datetime) -> int:
    """Commit events that have been checked. Returns how many of their calls are new."""
    accepted = 0
    for start in range(0, len(events), _MOST_IN_A_TRANSACTION):
        chunk = events[start : start + _MOST_IN_A_TRANSACTION]
        batch = Batch(EventStore(workspace), chunk, bound_agent)
        with transaction.atomic():
            accepted += batch.commit(received=int(now.timestamp()))
    return accepted
