"""Counts the records that look like model calls and could not be used, so that none is skipped in silence."""

import re
from collections import Counter
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

from django.db.models import QuerySet, Sum
from django.utils import timezone

from diagnostics.database import WorkspaceSql
from diagnostics.otlp.conventions import FIELDS, FRAMEWORKS, OTHER_OPERATIONS
from diagnostics.otlp.records import Record
from diagnostics.otlp.values import as_name
from diagnostics.storage.models.telemetry import UnusedRecords
from diagnostics.storage.series import OVERFLOW
from holacache_client.rules.events import Event
from tenants.workspaces.models import Workspace

# What is wrong with the records, and the likely fix.
FIXES = {
    "not_a_call": (
        "had token counts, and were not recognised as model calls",
        "Upgrade the instrumentation, or set gen_ai.operation.name, gen_ai.request.model and gen_ai.usage.input_tokens",
    ),
    "unread_counts": (
        "were stored without their cache counts, which have names that holacache does not know",
        "Upgrade the instrumentation, or rename the counts to gen_ai.usage.cache_read.input_tokens and the like",
    ),
    "model": ("named no model", "Set gen_ai.request.model"),
    "time": ("had no time, or one that is more than a day ahead", "Check the sender's clock"),
    "usage": ("had a token count that is not a whole number", "Upgrade the instrumentation"),
    "other": ("were rejected", "Look in the exporter's log for the cause"),
}
# Choices: how far back the counts are shown, and how many sources a workspace has in a day.
SHOWN_DAYS = 7
_MOST_SOURCES = 50

_INPUT_COUNT = re.compile(r"(input|prompt)[._]?tokens?(_count)?$|token_count\.prompt$", re.IGNORECASE)
_CACHE_COUNT = re.compile(r"cache.*token|token.*cache", re.IGNORECASE)
# Such a record is a part of a tool's own bookkeeping, which repeats the counts of its calls.
_REPEATS_COUNTS = re.compile(r"ai\.operationId|codex\..*|.*\.aggregated_usage\..*")
_CACHE_WRITE_COUNT = re.compile(r"cache.*(write|creation).*token|token.*cache.*(write|creation)", re.IGNORECASE)
_VERCEL_CALL_ENDINGS = (".doGenerate", ".doStream")


class UnusedCount(NamedTuple):
    source: str
    cause: str
    records: int

    def __str__(self) -> str:
        problem, fix = FIXES[self.cause]
        return f"Records from {self.source} {problem}: {self.records:,} in {SHOWN_DAYS} days. {fix}."


def looks_like_a_call(record: Record) -> bool:
    """For a record that gave no event. One that says what else it is, such as an agent's span, does not."""
    attributes = record.attributes
    if record.name.endswith(_VERCEL_CALL_ENDINGS):
        return True
    is_something_else = (
        str(attributes.get("operation")).lower() in OTHER_OPERATIONS
        or attributes.get("provider") in FRAMEWORKS
        or ("agent_name" in attributes and "operation" not in attributes)
    )
    return not is_something_else and _names_an_input_count(frozenset(record.attribute_names()))


def has_unread_counts(record: Record, event: Event) -> bool:
    usage = event.usage
    if usage is not None and usage.cache_write is not None:
        return False
    has_read = usage is not None and usage.cache_read is not None
    return _names_an_unread_count(frozenset(record.attribute_names()), _CACHE_WRITE_COUNT if has_read else _CACHE_COUNT)


# Cached because an emitter sends the same few sets of attributes again and again. The sizes are a choice.
@lru_cache(maxsize=256)
def _names_an_input_count(names: frozenset[str]) -> bool:
    return any(map(_INPUT_COUNT.search, names)) and not any(map(_REPEATS_COUNTS.fullmatch, names))


@lru_cache(maxsize=256)
def _names_an_unread_count(names: frozenset[str], pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.search, names - FIELDS.keys()))


def count_unused(workspace: Workspace, unused: list[tuple[str, str]]) -> None:
    """Add one export's records, each given as the name of its scope and the cause."""
    today = timezone.now().date()
    sources = set(UnusedRecords.objects.filter(workspace=workspace, day=today).values_list("source", flat=True))
    counts: Counter[tuple[str, str]] = Counter()
    for scope_name, cause in unused:
        source = as_name(scope_name.lstrip("@").replace("/", ".")) or "an-unnamed-library"
        if len(sources) >= _MOST_SOURCES and source not in sources:
            source = OVERFLOW
        sources.add(source)
        if cause not in FIXES:
            cause = "other"
        counts[source, cause] += 1
    rows = [(workspace.id, today.isoformat(), *key, records) for key, records in sorted(counts.items())]
    key = ("workspace_id", "day", "source", "cause")
    WorkspaceSql(workspace).upsert(UnusedRecords._meta.db_table, key, {"records": "r.records + excluded.records"}, rows)


def recent_unused(workspaces: QuerySet[Workspace] | list[Workspace]) -> list[UnusedCount]:
    """The commonest first."""
    recent = UnusedRecords.objects.filter(workspace__in=workspaces, day__gt=_days_ago(SHOWN_DAYS))
    rows = recent.values_list("source", "cause").annotate(total=Sum("records")).order_by("-total", "source", "cause")
    return [UnusedCount(*row) for row in rows]


def _days_ago(days: int) -> date:
    return timezone.now().date() - timedelta(days=days)
