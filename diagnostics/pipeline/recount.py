"""Compares the rollups with a recount of the raw events, and corrects them, while both go on changing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import neg
from typing import Any

from django.db import transaction
from django.db.models import Min

from diagnostics.pipeline.lines import RollupKey, RollupTotals, summed
from diagnostics.pipeline.rollup_changes import KEY, RollupChanges, save_rows
from diagnostics.storage.calls import SECOND
from diagnostics.storage.models.events import NEW, EventRow, WorkspaceCursor
from diagnostics.storage.models.rollups import DAY, EVERY_SPAN, HOUR, WEEK, Rollup
from diagnostics.storage.selection import Selection
from diagnostics.storage.store import EventStore
from tenants.database import snapshot
from tenants.workspaces.models import Workspace

Rows = dict[tuple[Any, ...], Sequence[int]]


def corrections(workspace: Workspace) -> Iterator[Rows]:
    """For each week that is wrong, what must be added to its rows."""
    rollups = Rollup.objects.filter(workspace=workspace)
    tables = [
        EventRow.objects.filter(workspace=workspace),
        *(rollups.filter(span=s) for s in EVERY_SPAN),
    ]
    end = 0
    while times := [
        t for rows in tables if (t := rows.filter(time__gte=end).aggregate(t=Min("time"))["t"]) is not None
    ]:
        start = min(times) - min(times) % (WEEK * SECOND)
        end = start + WEEK * SECOND
        with snapshot():
            found = _of_week(workspace, start)
        if found:
            yield found


def rebuild(workspace: Workspace) -> int:
    """Returns how many rows were wrong. A correction is a difference, so it holds whatever the job has added since."""
    store, wrong = EventStore(workspace), 0
    for rows in corrections(workspace):
        with transaction.atomic():
            store.lock()
            save_rows(store, rows)
        wrong += len(rows)
    return wrong


def _of_week(workspace: Workspace, start: int) -> Rows:
    purged = WorkspaceCursor.objects.filter(workspace=workspace).values_list("purged_until", flat=True).first()
    whole_from = 0 if purged is None else (purged // (HOUR * SECOND) + 1) * HOUR * SECOND
    balance: Rows = defaultdict(RollupTotals)

    def add(rows: Rows) -> None:
        for key, amounts in rows.items():
            balance[key] = summed([balance[key], amounts])
            if not any(balance[key]):
                del balance[key]

    for day in range(start, start + WEEK * SECOND, DAY * SECOND):
        for page in Selection([workspace], {}, max(day, whole_from), day + DAY * SECOND).pages():
            changes = RollupChanges()
            changes.count(call for call in page if call.todo != NEW)
            add(changes.rows())
        stored = Selection([workspace], {}, day, day + DAY * SECOND).narrow(Rollup.objects.all())
        rows, trusted = (
            stored.filter(span__in=EVERY_SPAN).values_list(*KEY[1:], *RollupTotals._fields),
            RollupChanges(),
        )
        for row in rows.iterator():
            key, amounts = row[: len(KEY) - 1], row[len(KEY) - 1 :]
            add({key: [*map(neg, amounts)]})
            if key[0] == HOUR and key[1] < whole_from:
                # The hours of purged events stand in for them, so the longer spans can still be checked.
                trusted.take_out(key[1], key[2], RollupKey(*key[3:]), [*map(neg, amounts)])
        add(trusted.rows())
    return dict(balance)
