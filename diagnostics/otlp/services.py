"""Finds the model calls among an export's records, and stores each once."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cache

from django.utils import timezone

from diagnostics.ingest.receipts import age_check
from diagnostics.ingest.services import store_events
from diagnostics.otlp.conventions import OPENINFERENCE_MODEL_CALL
from diagnostics.otlp.records import Record
from diagnostics.otlp.repeats import SpanKey, adopt_ids_of_duplicates, ancestors_of, without_wrappers
from diagnostics.otlp.unused import count_unused, has_unread_counts, looks_like_a_call
from holacache.counters import count_ingest
from holacache_client.rules.dimensions import DIMENSIONS_BY_NAME
from holacache_client.rules.errors import FieldError
from holacache_client.rules.events import Event, EventReader
from tenants.workspaces.models import Workspace

_USER = DIMENSIONS_BY_NAME["user"]


def receive(
    workspace: Workspace,
    records: Iterable[Record],
    call_in: Callable[[Record], Event | None],
    bound_labels: Mapping[str, str],
) -> Counter[str]:
    """Commit the model calls among the records. Returns how many were rejected for each cause."""
    now = timezone.now()
    check_event = EventReader(now).check_time_and_labels
    check_age = age_check(workspace)
    records_emails = cache(Workspace.objects.filter(id=workspace.id, record_emails=True).exists)
    calls: list[tuple[SpanKey, Event]] = []
    parent_ids: dict[SpanKey, str] = {}
    openinference_events = []
    field_errors = []
    # Each as its scope's name and the cause.
    unused: list[tuple[str, str]] = []
    unrecognised: list[tuple[SpanKey, str]] = []
    for record in records:
        span_key = (record.trace_id, record.span_id)
        if record.parent_id:
            parent_ids[span_key] = record.parent_id
        try:
            event = call_in(record)
            if event is None:
                if looks_like_a_call(record):
                    unrecognised.append((span_key, record.scope_name))
                continue
            # A service's name is no claim to be an agent, so the key's own agent replaces it without an error.
            for name, value in bound_labels.items():
                setattr(event, name, value)
            email = record.attributes.get("email") or record.resource.get("email")
            if email and event.user is None and records_emails():
                event.user = _USER.as_value(email)
            check_event(event)
            if check_age:
                check_age(event)
        except FieldError as field_error:
            # A traceback would keep the record in memory.
            field_errors.append(field_error.with_traceback(None))
            unused.append((record.scope_name, field_error.field))
            continue
        if has_unread_counts(record, event):
            unused.append((record.scope_name, "unread_counts"))
        calls.append((span_key, event))
        if record.attributes.get("operation") == OPENINFERENCE_MODEL_CALL:
            openinference_events.append(event)

    events = without_wrappers(calls, parent_ids)
    adopt_ids_of_duplicates(workspace, openinference_events, events)
    accepted = store_events(workspace, events, bound_labels, now)
    duplicates = len(events) - accepted
    count_ingest("otlp", accepted, duplicates, [field_error.field for field_error in field_errors])
    if unrecognised:
        # A span around a call repeats its counts, so nothing is lost with it.
        around_calls = ancestors_of(calls, parent_ids)
        unused += [(scope_name, "not_a_call") for span_key, scope_name in unrecognised if span_key not in around_calls]
    if unused:
        count_unused(workspace, unused)
    return Counter(str(field_error) for field_error in field_errors)
