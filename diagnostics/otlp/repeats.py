"""Finds the spans that are one call, although they share no id."""

from collections import defaultdict

from diagnostics.otlp.events import has_real_id
from diagnostics.storage.calls import SECOND, to_micros
from diagnostics.storage.models.events import EventRow
from holacache_client.rules.events import Event
from tenants.workspaces.models import Workspace

# A trace's id and a span's. A plain tuple, since one is made for every record.
SpanKey = tuple[str, str]
# By agent, input tokens and output tokens: the start of each call, by its id.
_CallsByCounts = dict[tuple[object, ...], dict[str, int]]

# A choice: how many levels above a call its wrapper is looked for. It also ends a walk through a ring of parents.
_DEEPEST_WRAPPER = 8
# A choice: how far apart two spans of one call may start.
_START_TOLERANCE = 2 * SECOND
_NO_TOKENS = (0, 0)


def without_wrappers(calls: list[tuple[SpanKey, Event]], parent_ids: dict[SpanKey, str]) -> list[Event]:
    """The events, such that no span which wraps another's call is counted as a call of its own.

    A call's span may lie within another instrumentation's, which repeats its usage and may have no id. A wrapper
    with the counts of one inner call shares that call's id, so that the two merge. One with no counts, or with the
    sum of its inner calls, is dropped.
    """
    events_by_span = dict(calls)
    inner_calls = _calls_by_wrapper(calls, events_by_span, parent_ids)
    # The latest start first, so that the innermost id is handed outwards.
    wrapper_keys = sorted(inner_calls, key=lambda span_key: events_by_span[span_key].time, reverse=True)
    dropped = set()
    for span_key in wrapper_keys:
        wrapper = events_by_span[span_key]
        counts = _token_counts(wrapper)
        same_call = _first_with_counts(inner_calls[span_key], counts)
        if same_call is None:
            if counts in (_NO_TOKENS, _summed_counts(inner_calls[span_key])):
                dropped.add(span_key)
        elif has_real_id(wrapper) and not has_real_id(same_call):
            same_call.id = wrapper.id
        else:
            wrapper.id = same_call.id
    return [event for span_key, event in calls if span_key not in dropped]


def ancestors_of(calls: list[tuple[SpanKey, Event]], parent_ids: dict[SpanKey, str]) -> set[SpanKey]:
    """The spans that have a call within them."""
    ancestors: set[SpanKey] = set()
    for span_key, _ in calls:
        trace_id, _ = span_key
        while (parent_id := parent_ids.get(span_key)) and (trace_id, parent_id) not in ancestors:
            span_key = (trace_id, parent_id)
            ancestors.add(span_key)
    return ancestors


def adopt_ids_of_duplicates(workspace: Workspace, candidates: list[Event], events: list[Event]) -> None:
    """Give a candidate with no id that of a request by the same agent, with the same start and the same counts.

    Under OpenInference, the Anthropic SDK also makes a span of its own. That one ends first, and is often no child.
    So it may be among the export's `events`, or stored already.
    """
    without_id = [event for event in candidates if event.usage and not has_real_id(event)]
    if not without_id:
        return
    starts = [to_micros(event.time) for event in without_id]
    requests = _stored_requests_like(workspace, without_id, starts)
    for event in events:
        if event.provider_request_id:
            requests[event.agent, *_token_counts(event)][event.id] = to_micros(event.time)

    for event, start in zip(without_id, starts, strict=True):
        starts_by_id = requests[event.agent, *_token_counts(event)]
        nearest_id = min(starts_by_id, key=lambda call_id: abs(starts_by_id[call_id] - start), default=None)
        if nearest_id and abs(starts_by_id[nearest_id] - start) <= _START_TOLERANCE:
            event.id = nearest_id


def _calls_by_wrapper(
    calls: list[tuple[SpanKey, Event]], events_by_span: dict[SpanKey, Event], parent_ids: dict[SpanKey, str]
) -> dict[SpanKey, list[Event]]:
    """Each call that lies within another, under the span of the nearest such call."""
    inner_calls: dict[SpanKey, list[Event]] = defaultdict(list)
    if not parent_ids:
        return inner_calls
    for span_key, event in calls:
        trace_id, _ = span_key
        ancestor_key = span_key
        for _level in range(_DEEPEST_WRAPPER):
            parent_id = parent_ids.get(ancestor_key)
            if not parent_id:
                break
            ancestor_key = (trace_id, parent_id)
            wrapper = events_by_span.get(ancestor_key)
            if wrapper is not None and wrapper is not event:
                inner_calls[ancestor_key].append(event)
                break
    return inner_calls


def _stored_requests_like(workspace: Workspace, events: list[Event], starts: list[int]) -> _CallsByCounts:
    """The stored calls that have a provider's request id, and a start and an output like those of the events."""
    outputs = {output for _, output in map(_token_counts, events)}
    stored = EventRow.objects.filter(
        workspace=workspace,
        time__range=(min(starts) - _START_TOLERANCE, max(starts) + _START_TOLERANCE),
        output__in=list(outputs),
        provider_request_id__isnull=False,
    )
    rows = stored.values_list("call_id", "time", "series__agent", "output", "uncached", "cache_read", "cache_write")
    requests: _CallsByCounts = defaultdict(dict)
    for call_id, start, agent, output, uncached, cache_read, cache_write in rows:
        total_input = (uncached or 0) + (cache_read or 0) + (cache_write or 0)
        requests[agent, total_input, output][call_id] = start
    return requests


def _first_with_counts(events: list[Event], counts: tuple[int, int]) -> Event | None:
    for event in events:
        if _token_counts(event) == counts:
            return event
    return None


def _summed_counts(events: list[Event]) -> tuple[int, int]:
    total_input = 0
    total_output = 0
    for event in events:
        input_tokens, output_tokens = _token_counts(event)
        total_input += input_tokens
        total_output += output_tokens
    return total_input, total_output


def _token_counts(event: Event) -> tuple[int, int]:
    """The input tokens and the output tokens."""
    if event.usage is None:
        return _NO_TOKENS
    return event.usage.total_input, event.usage.output or 0
