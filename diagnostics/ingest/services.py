"""Checks the events of a request, and stores the good ones."""

from collections.abc import Mapping, Sequence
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
from tenants.privacy.erased_users import ERASED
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
    workspace: Workspace,
    texts: Sequence[Raw | bytes],
    bound_labels: Mapping[str, str] | None = None,
    now: datetime | None = None,
) -> Ingested:
    """Check each event's JSON and commit the good ones. A bad event is rejected alone.

    `bound_labels` are the agent, team and user that the sender's key is bound to, if any.
    """
    now = now or timezone.now()
    bound_labels = bound_labels or {}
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
            if bound_labels:
                _bind(event, bound_labels)
            if claude_usage is not None and claude_usage.says_more_than_counts:
                event, *its_side_calls = calls_of_reply(event, claude_usage)
                side_calls += its_side_calls
            events.append(event)
        except FieldError as field_error:
            rejected.append(Rejection(index, field_error.field, field_error.detail))
    accepted = store_events(workspace, events, bound_labels, now)
    # Apart from the rest, so that the answer's counts add up to the events that were sent.
    store_events(workspace, side_calls, bound_labels, now)
    duplicates = len(events) - accepted
    count_ingest("events", accepted, duplicates, [rejection.field for rejection in rejected])
    return Ingested(accepted, duplicates, rejected)


def _bind(event: Event, bound_labels: Mapping[str, str]) -> None:
    for name, value in bound_labels.items():
        if value != ERASED and getattr(event, name) not in (None, value):
            raise FieldError(name, f"is not the {name} that this key is bound to")
        setattr(event, name, value)


def store_events(workspace: Workspace, events: list[Event], bound_labels: Mapping[str, str], now: datetime) -> int:
    """Commit events that have been checked. Returns how many of their calls are new."""
    accepted = 0
    for start in range(0, len(events), _MOST_IN_A_TRANSACTION):
        chunk = events[start : start + _MOST_IN_A_TRANSACTION]
        batch = Batch(EventStore(workspace), chunk, bound_labels)
        with transaction.atomic():
            accepted += batch.commit(received=int(now.timestamp()))
    return accepted
