"""Finds the spans that are one call, although they share no id."""

from collections import defaultdict

from diagnostics.otlp.calls import has_real_id
from diagnostics.storage.calls import SECOND, to_micros
from diagnostics.storage.models.events import EventRow
from holacache_client.rules.events import Event
from tenants.workspaces.models import Workspace

# A trace's id and a span's.
Place = tuple[str, str]
# It also ends a walk through parents that form a ring.
_DEEPEST_WRAPPER = 8
_SAME_START = 2 * SECOND


def without_wrappers(calls: list[tuple[Place, Event]], parents: dict[Place, str]) -> list[Event]:
    """A call's span may lie within another instrumentation's, which repeats its usage and may have no id."""
    by_place, inner = dict(calls), defaultdict(list)
    for (trace, span), event in calls if parents else ():
        for _ in range(_DEEPEST_WRAPPER):
            if not (span := parents.get((trace, span), "")):
                break
            if by_place.get((trace, span), event) is not event:
                inner[trace, span].append(event)
                break
    sums = set()
    # The latest start first, so that the innermost id is handed outwards.
    for place in sorted(inner, key=lambda place: by_place[place].time, reverse=True):
        outer = by_place[place]
        if same := next((event for event in inner[place] if _counts(event) == _counts(outer)), None):
            outer.id = same.id = outer.id if has_real_id(outer) and not has_real_id(same) else same.id
        elif _counts(outer) in ((0, 0), tuple(map(sum, zip(*map(_counts, inner[place]), strict=True)))):
            sums.add(place)
    return [event for place, event in calls if place not in sums]


def match_twins(workspace: Workspace, orphans: list[Event], events: list[Event]) -> None:
    """Give a call with no id that of a request by the same agent, with the same start and the same counts.

    Under OpenInference, the Anthropic SDK also makes a span of its own. That one ends first, and is often no child.
    """
    if not (orphans := [event for event in orphans if event.usage and not has_real_id(event)]):
        return
    known: dict[tuple[object, ...], dict[str, int]] = defaultdict(dict)
    times = [to_micros(event.time) for event in orphans]
    stored = EventRow.objects.filter(
        workspace=workspace,
        time__range=(min(times) - _SAME_START, max(times) + _SAME_START),
        output__in=list({_counts(event)[1] for event in orphans}),
        provider_request_id__isnull=False,
    )
    for call_id, time, agent, output, *inputs in stored.values_list(
        "call_id", "time", "series__agent", "output", "uncached", "cache_read", "cache_write"
    ):
        known[agent, sum(filter(None, inputs)), output][call_id] = time
    for event in events:
        if event.provider_request_id:
            known[event.agent, *_counts(event)][event.id] = to_micros(event.time)
    for event, time in zip(orphans, times, strict=True):
        twins = known[event.agent, *_counts(event)]
        nearest = min(twins, key=lambda name: abs(twins[name] - time), default=None)
        if nearest and abs(twins[nearest] - time) <= _SAME_START:
            event.id = nearest


def _counts(event: Event) -> tuple[int, int]:
    return (event.usage.total_input, event.usage.output or 0) if event.usage else (0, 0)
