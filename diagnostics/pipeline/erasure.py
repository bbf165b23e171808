"""Deletes series. They are hidden at once, and their rows then go a batch at a time."""

from collections.abc import Iterator

from django.db import transaction
from django.db.models import F, Min, QuerySet, TextField, Value
from django.db.models.functions import Cast, Concat

from diagnostics.database import in_index_order, placeholders
from diagnostics.pipeline.analyser import with_predecessors
from diagnostics.pipeline.job import process_batch
from diagnostics.pipeline.lines import RollupKey, RollupTotals
from diagnostics.pipeline.long_runs import take_out_of_runs
from diagnostics.pipeline.rollup_changes import ALL_SERIES, ROW_KEY_COLUMNS, save_rows, sum_rows
from diagnostics.storage.calls import Call
from diagnostics.storage.models.events import NEW, EventRow, Series
from diagnostics.storage.models.labels import LabelRollup
from diagnostics.storage.models.rollups import SPANS, Rollup, SetAside
from diagnostics.storage.selection import first_calls
from diagnostics.storage.store import EventStore
from tenants.workspaces.models import Workspace

# A choice: few enough rows that other writers hardly notice a batch.
_BATCH_SIZE = 500
_HAS_KEY = " AND ".join(f"{column} = %s" for column in ("workspace_id", *ROW_KEY_COLUMNS))


def hide_series(workspace: Workspace, series: QuerySet[Series]) -> None:
    """Take the series out of every report. Each gives up its name, so that later calls start a new one."""
    EventStore(workspace).lock()
    ids = list(series.values_list("id", flat=True))
    SetAside.objects.filter(workspace=workspace, row__series_id__in=ids).delete()
    # A real name has spaces.
    freed_name = Concat(Value("~"), Cast(F("id"), TextField()), output_field=TextField())
    Series.objects.filter(id__in=ids).update(erased_until_seq=0, name=freed_name)


def erase_hidden_series(workspace: Workspace) -> Iterator[None]:
    """It yields after each batch. Receipts stay, so that a repeated event stays deleted."""
    ids = list(Series.deleted_in([workspace]).values_list("id", flat=True))
    if not ids:
        return
    store = EventStore(workspace)
    # The job catches up first, so that each call is classified against the consents before it goes.
    while process_batch(store, _BATCH_SIZE):
        yield
    while _erase_events(store, ids):
        yield
    for span in SPANS:
        since: int | None = 0
        while since is not None:
            since = _erase_rollups(store, ids, span, since)
            yield
    label_rollups = LabelRollup.objects.filter(workspace=workspace, series__in=ids)
    for dimension, span, time in list(label_rollups.values_list("dimension", "span", "time").distinct()):
        condition = f"dimension = %s AND span = %s AND time = %s AND series_id IN ({placeholders(ids)})"
        store.delete(LabelRollup, condition, dimension, span, time, *ids)
        yield
    with transaction.atomic():
        store.lock()
        SetAside.objects.filter(workspace=workspace, row__series_id__in=ids).delete()
        Series.with_deleted.filter(id__in=ids).delete()


@transaction.atomic
def _erase_events(store: EventStore, series_ids: list[int]) -> bool:
    """Go through the workspace's next events. Returns False at their end."""
    store.lock()
    hidden = Series.with_deleted.filter(id__in=series_ids)
    done_until = hidden.aggregate(seq=Min("erased_until_seq"))["seq"] or 0
    events = EventRow.objects.filter(workspace=store.workspace, seq__gt=done_until).order_by("seq")
    page = first_calls(events, _BATCH_SIZE)
    if not page:
        return False
    calls = [call for call in page if call.series_id in series_ids]
    _keep_next_losses(store, calls, series_ids)
    take_out_of_runs(store, calls)
    store.erase(calls)
    hidden.update(erased_until_seq=page[-1].seq)
    return len(page) == _BATCH_SIZE


def _keep_next_losses(store: EventStore, calls: list[Call], series_ids: list[int]) -> None:
    """What the next call of a session lost is a fact about that call, which the job must not work out anew."""
    in_sessions = [call for call in (*calls, *store.neighbours(calls, is_locked=True)) if call.chain is not None]
    final = [
        (True, call.seq)
        for previous, call in with_predecessors(in_sessions)
        if previous and previous.series_id in series_ids and call.series_id not in series_ids and call.todo != NEW
    ]
    store.update("diagnostics_event", "seq", ["is_loss_final"], final)


@transaction.atomic
def _erase_rollups(store: EventStore, series_ids: list[int], span: int, since: int) -> int | None:
    """Delete the next rollups of one span, with their share of the workspace's. Returns where to go on, if anywhere."""
    store.lock()
    rollups = Rollup.objects.filter(workspace=store.workspace, span=span, time__gte=since, series__in=series_ids)
    with in_index_order():
        rows = list(rollups.order_by("time").values_list(*ROW_KEY_COLUMNS, *RollupTotals._fields)[:_BATCH_SIZE])
    differences = []
    for _, time, _, *columns in rows:
        key = columns[: len(RollupKey._fields)]
        totals = columns[len(RollupKey._fields) :]
        differences.append(((-span, time, ALL_SERIES, *key), [-total for total in totals]))
    save_rows(store, sum_rows(differences))
    keys = [(store.workspace_id, *row[: len(ROW_KEY_COLUMNS)]) for row in rows]
    store.execute_many(f"DELETE FROM diagnostics_rollup WHERE {_HAS_KEY}", keys)
    if len(rows) < _BATCH_SIZE:
        return None
    _, last_time, *_ = rows[-1]
    return int(last_time)
