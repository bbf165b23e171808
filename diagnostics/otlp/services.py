from collections import Counter
from collections.abc import Callable, Iterable

from django.utils import timezone

from diagnostics.ingest.services import store_events
from diagnostics.otlp.records import Record
from diagnostics.otlp.repeats import Place, match_twins, without_wrappers
from holacache.counters import count_ingest
from holacache_client.rules.errors import FieldError
from holacache_client.rules.events import Event, EventReader
from tenants.workspaces.models import Workspace


def receive(
    workspace: Workspace, records: Iterable[Record], call_in: Callable[[Record], Event | None], bound_agent: str | None
) -> Counter[str]:
    """Commit the model calls among the records. Returns how many were rejected for each cause."""
    now = timezone.now()
    check, field_errors = EventReader(now).check_time_and_labels, []
    calls: list[tuple[Place, Event]] = []
    parents: dict[Place, str] = {}
    of_openinference = []
    for record in records:
        place = (record.trace_id, record.span_id)
        if record.parent_id:
            parents[place] = record.parent_id
        try:
            if (event := call_in(record)) is not None:
                # A service's name is no claim to be an agent, so the key's own stands in for it.
                event.agent = bound_agent or event.agent
                check(event)
                calls.append((place, event))
                if record.attributes.get("operation") == "LLM":
                    of_openinference.append(event)
        except FieldError as field_error:
            field_errors.append(field_error.with_traceback(None))
    events = without_wrappers(calls, parents)
    match_twins(workspace, of_openinference, events)
    accepted = store_events(workspace, events, bound_agent, now)
    count_ingest("otlp", accepted, len(events) - accepted, [field_error.field for field_error in field_errors])
    return Counter(map(str, field_errors))
