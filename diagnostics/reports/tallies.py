"""Sums the selected calls into cells. It reads rollups, and raw events only for the part-hours at a range's ends."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from django.db.models import Count, F, QuerySet, Sum
from django.db.models.functions import Coalesce

from diagnostics.database import sums_over
from diagnostics.pipeline.lines import RollupKey, RollupTotals, lines_of
from diagnostics.pipeline.reprocessing import events_awaiting
from diagnostics.reports.figures import Tally
from diagnostics.reports.pieces import pieces_of, round_down, round_up
from diagnostics.storage.calls import COLUMNS, HOUR_MICROS, SECOND, Call
from diagnostics.storage.models.events import NEW, EventRow
from diagnostics.storage.models.labels import LabelRollup
from diagnostics.storage.models.rollups import HOUR, SPANS, Rollup
from diagnostics.storage.selection import Selection
from holacache_client.rules.errors import FieldError
from tenants.errors import Refused


class Cell(NamedTuple):
    """What sets one tally apart. 0 stands for none, and for what the calls are not grouped by."""

    time: int = 0
    series: int = 0
    # The ids of `Label`s.
    team: int = 0
    user: int = 0
    release: int = 0


class _Source(NamedTuple):
    """Rollups to read."""

    rows: QuerySet[Any]
    # The columns that give the fields of a `Cell`.
    columns: dict[str, Any]
    # These rows are also in those of an earlier source, in the cell that has 0 for this field.
    part_of: str | None = None


def tallies_of(selection: Selection, by: Collection[str] = (), seconds: int = 0) -> dict[Cell, Tally]:
    """`by` names fields of `Cell`. With `seconds`, the calls are grouped into times of that length too."""
    selection = _widen_to_purged_hours(selection)
    spans = tuple(span for span in SPANS if not seconds or span <= seconds)
    pieces = pieces_of(selection.start, selection.end, spans)
    columns: dict[str, Any] = {}
    if seconds:
        # SQL's division of integers drops the remainder.
        columns["time"] = F("time") / (seconds * SECOND) * (seconds * SECOND)
    if "series" in by:
        columns["series"] = F("series_id")

    tallies: dict[Cell, Tally] = defaultdict(Tally)
    ignores_series = "series" not in by and not selection.hides_series()
    narrow = selection.of_any_series_or_time if ignores_series else selection.of_any_time
    for source in _sources(selection, by, columns):
        # The rollups with a negative span sum all series of a workspace, so there are fewer of them to read.
        reads_totals = source.rows.model is Rollup and ignores_series
        # Once for all pieces, since the ORM takes about as long to build a filter as the database takes to answer.
        selected = narrow(source.rows)
        signed_rollups = []
        for span, start, end, sign in pieces:
            if span:
                rows = selected.filter(span=-span if reads_totals else span, time__gte=start, time__lt=end)
                signed_rollups.append((sign, rows))
        _add_source(tallies, signed_rollups, source)

    label_columns = {name: Coalesce(f"{name}_id", 0) for name in ("team", "user", "release") if name in by}
    event_columns = columns | label_columns
    for piece in pieces:
        if piece.span is None:
            _add_raw_events(tallies, replace(selection, start=piece.start, end=piece.end), event_columns)
    for values, calls in pending_calls(selection, list(event_columns.values())).items():
        tallies[_cell(event_columns, values)].pending += calls
    return tallies


def _sources(selection: Selection, by: Collection[str], columns: dict[str, Any]) -> Iterator[_Source]:
    """From all of the selected calls down to those that have each of the labels in `by`."""
    filters = selection.report_only_labels
    details = [name for name in ("user", "release") if name in filters or name in by]
    if len(details) > 1:
        raise Refused(FieldError("release", "cannot be combined with user"))
    label_rollups = LabelRollup.objects.all()
    if "team" in filters:
        label_rollups = label_rollups.filter(team_id__in=selection.label_ids("team"))
    with_team = columns | ({"team": F("team_id")} if "team" in by else {})

    detail = details[0] if details else ""
    with_detail = with_team | ({detail: F("label_id")} if detail in by else {})
    if detail in filters:
        yield _Source(label_rollups.filter(dimension=detail, label_id__in=selection.label_ids(detail)), with_detail)
        return
    if "team" in filters:
        yield _Source(label_rollups.filter(dimension="team"), with_team)
    else:
        yield _Source(Rollup.objects.all(), columns)
        if "team" in by:
            yield _Source(label_rollups.filter(dimension="team"), with_team, part_of="team")
    if detail:
        yield _Source(label_rollups.filter(dimension=detail), with_detail, part_of=detail)


def _cell(names: Collection[str], values: Sequence[int]) -> Cell:
    return Cell(**dict(zip(names, values, strict=True)))


def _add_source(tallies: dict[Cell, Tally], signed_rollups: list[tuple[int, QuerySet[Any]]], source: _Source) -> None:
    for values, tally in summed_rollups(signed_rollups, list(source.columns.values())).items():
        cell = _cell(source.columns, values)
        tallies[cell].merge(tally)
        if source.part_of:
            tallies[cell._replace(**{source.part_of: 0})].subtract(tally)


def summed_rollups(
    signed_rollups: Sequence[tuple[int, QuerySet[Any]]], columns: Sequence[Any]
) -> dict[tuple[Any, ...], Tally]:
    """A tally for each combination of the values of `columns`."""
    named = _named(columns)
    parts = [(sign, rows.annotate(**named)) for sign, rows in signed_rollups]
    tallies: dict[tuple[Any, ...], Tally] = defaultdict(Tally)
    # A row is those values, a `RollupKey` and its `RollupTotals`. For speed it is sliced, and not made into those.
    key_start = len(named)
    totals_start = key_start + len(RollupKey._fields)
    for row in sums_over(parts, (*named, *RollupKey._fields), RollupTotals._fields):
        totals = row[totals_start:]
        if any(totals):
            tallies[row[:key_start]].lines[row[key_start:totals_start]].append(totals)
    return tallies


def _named(columns: Sequence[Any]) -> dict[str, Any]:
    return {f"bucket_{index}": column for index, column in enumerate(columns)}


def _add_raw_events(tallies: dict[Cell, Tally], selection: Selection, columns: dict[str, Any]) -> None:
    named = _named(list(columns.values()))
    counted = selection.events().exclude(todo=NEW).annotate(**named)
    for row in counted.values_list(*named, *COLUMNS).iterator():
        tallies[_cell(columns, row[: len(named)])].add(lines_of(Call(*row[len(named) :])))


def pending_calls(
    selection: Selection, columns: Sequence[Any] = (), events: QuerySet[EventRow] | None = None
) -> Counter[tuple[Any, ...]]:
    """How many calls the job has yet to process or reprocess, by the values of `columns`.

    `events` may narrow the selection further.
    """
    if events is None:
        events = selection.events()
    backlogs = [events.filter(todo__isnull=False), *events_awaiting(selection.workspaces, events)]

    named = _named(columns)
    pending: Counter[tuple[Any, ...]] = Counter()
    for backlog in backlogs:
        for _, *values, calls in backlog.annotate(**named).values_list("workspace", *named).annotate(Count("seq")):
            pending[tuple(values)] += calls
    return pending


def _widen_to_purged_hours(selection: Selection) -> Selection:
    """Move out each end that cuts a purged hour, since only that hour's whole rollup is left to read."""
    start = selection.start
    end = selection.end
    if start >= end:
        return selection
    if _cuts_a_purged_hour(selection, start):
        start = round_down(start, HOUR_MICROS)
    if _cuts_a_purged_hour(selection, end):
        end = round_up(end, HOUR_MICROS)
    return replace(selection, start=start, end=end)


def _cuts_a_purged_hour(selection: Selection, time: int) -> bool:
    """Whether the time is inside an hour whose raw events are no longer all there."""
    hour_start = round_down(time, HOUR_MICROS)
    if time == hour_start:
        return False
    whole_hour = replace(selection, labels=selection.target_labels, start=hour_start, end=hour_start + HOUR_MICROS)
    rollups = whole_hour.narrow(Rollup.objects.filter(span=HOUR))
    counted_calls = rollups.aggregate(total=Sum("calls"))["total"]
    if not counted_calls:
        return False
    remaining_events = whole_hour.events().exclude(todo=NEW).count()
    return bool(remaining_events < counted_calls)
