"""Several reports of one call become one event, the same in any order and after any repetition.

Each field is the maximum, under one fixed ordering, of all the values reported for it. That is why a merged
event has to remember which source each of its fields came from.
"""

from typing import Any, NamedTuple

from holacache_client.rules.events import Event

# Where reports disagree, the source of the higher rank wins.
# An original is an import from the log of the run that made the call. It beats a copy in another run's log.
_ORIGINAL = "original"
_SOURCE_RANK = {"otlp": 0, "import": 1, _ORIGINAL: 2, "client": 3}
_CLOUDS = ("azure", "bedrock", "vertex")


class Merged(NamedTuple):
    """An event made from one or more reports of a call."""

    event: Event
    # The fields that a weaker source than the event's own supplied, and that source.
    borrowed: dict[str, str]


def merge(first: Merged, second: Merged) -> Merged:
    first_source = _source_of(first.event)
    second_source = _source_of(second.event)
    strongest = max(first_source, second_source, key=lambda source: _SOURCE_RANK[source])
    fields: dict[str, Any] = {"time": min(first.event.time, second.event.time), "source": strongest, "original": None}
    if strongest == _ORIGINAL:
        fields |= {"source": "import", "original": True}
    borrowed: dict[str, str] = {}
    reports = ((first, first_source), (second, second_source))
    for field in Event.__struct_fields__:
        if field in fields:
            continue
        candidates = []
        for report, report_source in reports:
            value = getattr(report.event, field)
            if value is not None:
                candidates.append((value, report.borrowed.get(field, report_source)))
        if not candidates:
            continue
        value, source = max(candidates, key=lambda candidate: _strength(field, *candidate))
        fields[field] = value
        if source != strongest:
            borrowed[field] = source
    return Merged(Event(**fields), borrowed)


def state_only_ttl(event: Event) -> None:
    """Copy the TTL of a write that has only one to the event. Another report's usage may win, and have no split."""
    if event.usage and event.ttl_seconds is None and len(event.usage.cache_write_by_ttl or {}) == 1:
        (event.ttl_seconds,) = event.usage.cache_write_by_ttl or {}


def _source_of(event: Event) -> str:
    if event.source == "import" and event.original:
        return _ORIGINAL
    return event.source or "client"


def _strength(field: str, value: Any, source: str) -> tuple[Any, ...]:
    """A sort key for the values reported for one field. The value itself breaks ties, so order never matters."""
    rank = _SOURCE_RANK[source]
    if field == "usage":
        # The report with the most output wins, whatever its source.
        counts = [_absent_lowest(count) for count in (value.cache_read, value.cache_write, value.uncached)]
        split = sorted((value.cache_write_by_ttl or {}).items())
        return (_absent_lowest(value.output), rank, counts, split)
    if field == "provider":
        # A log or an instrumentation often names the model's vendor, for want of knowing the cloud that served it.
        # Claude Code's importer names Anthropic when it cannot tell.
        return (source == "client", value in _CLOUDS, rank, value not in ("anthropic", "unknown"), value)
    if field == "billed":
        # Only some of a reply's lines in a log say why it was refused.
        return (value, rank)
    if field == "segments":
        segments = [
            (segment.id, segment.hash, _absent_lowest(segment.tokens), _absent_lowest(segment.marked))
            for segment in value
        ]
        return (rank, len(value), segments)
    return (rank, value)


def _absent_lowest(count: int | None) -> int:
    """A sort key that puts an absent count below zero."""
    return -1 if count is None else count
