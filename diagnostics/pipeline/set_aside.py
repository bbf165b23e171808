"""Keeps an event that makes the job raise out of the way of the others, until it can be tried again."""

import logging
import traceback
from collections.abc import Collection

from django.db import transaction
from django.utils import timezone

from diagnostics.storage.calls import Call
from diagnostics.storage.models.events import NEW, EventRow, Series
from diagnostics.storage.models.rollups import SetAside
from diagnostics.storage.store import EventStore

logger = logging.getLogger(__name__)


def set_aside(store: EventStore, call: Call, error: Exception) -> None:
    """Take a call off the job's list. A new one leaves the event table; one that is counted already stays counted."""
    # The error's message is left out, since it may quote the event.
    error_name = type(error).__name__
    frame = traceback.extract_tb(error.__traceback__)[-1]
    logger.error(
        "Event %d of workspace %d is set aside: %s in %s, line %s.",
        call.seq,
        call.workspace_id,
        error_name,
        frame.name,
        frame.lineno,
    )
    if call.todo == NEW:
        store.unpack([call])
        store.remove([call])
        row = call.whole_row()
    else:
        EventRow.objects.filter(workspace=store.workspace, seq=call.seq).update(todo=None)
        row = None
    SetAside.objects.update_or_create(
        workspace=store.workspace,
        seq=call.seq,
        defaults={"row": row, "call_id": call.call_id, "error": error_name, "created_at": timezone.now()},
    )


@transaction.atomic
def try_again(store: EventStore, seqs: Collection[int] | None = None) -> int:
    """Hand the workspace's set-aside events back to the job, or only those with these seqs. Returns how many."""
    store.lock()
    waiting = SetAside.objects.filter(workspace=store.workspace)
    if seqs is not None:
        waiting = waiting.filter(seq__in=seqs)
    if not waiting.exists():
        return 0
    series_ids = set(Series.objects.filter(workspace=store.workspace).values_list("id", flat=True))
    for event in waiting.iterator():
        if event.row is None:
            store.mark_stale([event.seq])
        # Its series is gone if its model has been deleted since.
        elif event.row["series_id"] in series_ids:
            columns = {name: [value] for name, value in event.row.items() if name != "workspace_id"}
            store.add_events(columns)
    deleted, _ = waiting.delete()
    return deleted
