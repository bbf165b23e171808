"""Brings a workspace's figures up to date. Safe to run twice at once: each batch holds the workspace's lock."""

import time
from collections.abc import Callable

from django.db import transaction

from diagnostics.database import let_other_writers_in
from diagnostics.pipeline.analyser import CallAnalyser, Outdated
from diagnostics.pipeline.finding_changes import FindingChanges
from diagnostics.pipeline.reprocessing import advance_reprocessing
from diagnostics.pipeline.rollup_changes import RollupChanges
from diagnostics.pipeline.set_aside import set_aside
from diagnostics.pricing.book import PriceBook
from diagnostics.storage.calls import Call
from diagnostics.storage.store import EventStore
from tenants.api.problems import DATABASE_AWAY
from tenants.capabilities.services import tenant_catalog
from tenants.workspaces.models import Workspace

BATCH_SIZE = 2000
# A late write changes the TTL that every later read of its session is judged by. Marking only the next call
# would take a batch for each of them.
_CASCADE = 200


def process_pending(workspace: Workspace, seconds: float = float("inf")) -> None:
    """Work until nothing is pending, or the time is up."""
    store, deadline = EventStore(workspace), time.monotonic() + seconds
    while process_batch(store) and time.monotonic() < deadline:
        let_other_writers_in()


def process_batch(store: EventStore, size: int = BATCH_SIZE) -> bool:
    """True if there may be more to do."""
    try:
        return _batch(store, size, _count)
    except DATABASE_AWAY:
        raise
    except Exception:
        return _batch(store, size, _count_what_can_be)


@transaction.atomic
def _batch(store: EventStore, size: int, count: Callable[[EventStore, list[Call]], bool]) -> bool:
    store.lock()
    calls = store.pending(size)
    has_outdated_others = bool(calls) and count(store, calls)
    # Reprocessing comes last, so that it never holds up fresh events.
    more = len(calls) == size or has_outdated_others or advance_reprocessing(store, size)
    if not more:
        store.set_idle()
    return more


def _count(store: EventStore, calls: list[Call]) -> bool:
    """The job's steps for one batch. True if they outdate other events."""
    sums = _Sums(calls)
    book = PriceBook(store.workspace.tenant_id, tenant_catalog(), stores=True)
    analyser = CallAnalyser(store, calls, book)

    analyser.price()
    outdated = analyser.explain()
    _mark_stale(store, outdated)
    analyser.classify()
    sums.save(store)
    return bool(outdated)


class _Sums:
    """Moves a batch's share of the rollups and the compliance findings from its old findings to its new ones."""

    def __init__(self, calls: list[Call]) -> None:
        """Before the calls are analysed, while they still hold their old findings."""
        self._calls = calls
        self._rollups = RollupChanges()
        self._rollups.retract(calls)
        self._findings = FindingChanges(calls)

    def save(self, store: EventStore) -> None:
        self._rollups.count(self._calls)
        self._rollups.save(store)
        store.save_findings(self._calls)
        self._findings.save(store, self._calls)
        store.note_latest(self._calls)


def _mark_stale(store: EventStore, outdated: list[Outdated]) -> None:
    stale: set[int] = set()
    for call, reaches_further in outdated:
        stale.add(call.seq)
        if reaches_further:
            stale.update(store.seqs_from(call, _CASCADE))
    store.mark_stale(stale)


def _count_what_can_be(store: EventStore, calls: list[Call]) -> bool:
    """Halves the calls until those that raise stand alone."""
    # A fault that needs no event is none of theirs.
    _count(store, [])
    # The earliest first, so that a bad event is gone before the next call is compared with it.
    groups = [[call.seq for call in calls]]
    while groups:
        seqs = groups.pop()
        try:
            with transaction.atomic():
                _count(store, store.calls(seqs))
        except DATABASE_AWAY:
            raise
        except Exception as error:
            if len(seqs) == 1:
                set_aside(store, store.calls(seqs)[0], error)
            else:
                groups += [seqs[len(seqs) // 2 :], seqs[: len(seqs) // 2]]
    return True
