"""Keeps an event that makes the job raise out of the way of the others, until it can be tried again."""

import logging
import traceback
from collections.abc import Collection

from django.db import transaction
from django.utils import timezone
from msgspec.structs import asdict

from diagnostics.storage.calls import Call
from diagnostics.storage.models.events import NEW, EventRow, Series
from diagnostics.storage.models.rollups import SetAside
from diagnostics.storage.store import EventStore

logger = logging.getLogger(__name__)


def set_aside(store: EventStore, call: Call, error: Exception) -> None:
    place, name = traceback.extract_tb(error.__traceback__)[-1], type(error).__name__
    logger.error(
        "Event %d of workspace %d is set aside: %s in %s, line %s.",
        call.seq,
        call.workspace_id,
        name,
        place.name,
        place.lineno,
    )
    if is_new := call.todo == NEW:
        store.remove([call])
    else:
        EventRow.objects.filter(workspace=store.workspace, seq=call.seq).update(todo=None)
    fields = {
        "row": asdict(call) if is_new else None,
        "call_id": call.call_id,
        "error": name,
        "created_at": timezone.now(),
    }
    SetAside.objects.update_or_create(workspace=store.workspace, seq=call.seq, defaults=fields)


@transaction.atomic
def try_again(store: EventStore, among: Collection[int] | None = None) -> int:
    """Hand the workspace's back to the job, or those with these seqs. Returns how many there were."""
    store.lock()
    waiting = SetAside.objects.filter(workspace=store.workspace, **{} if among is None else {"seq__in": among})
    if not waiting.exists():
        return 0
    series = set(Series.objects.filter(workspace=store.workspace).values_list("id", flat=True))
    for each in waiting.iterator():
        if each.row is None:
            store.mark_stale([each.seq])
        # Its model may have been deleted since.
        elif each.row["series_id"] in series:
            store.add_events({name: [value] for name, value in each.row.items() if name != "workspace_id"})
    return waiting.delete()[0]
