"""The job, which brings a workspace's figures up to date: price, explain, classify, sum.

It works a batch at a time. It is safe to run twice at once, because each batch holds the workspace's lock.
"""

import time
from collections.abc import Callable

from django.db import transaction

from diagnostics.database import let_other_writers_in
from diagnostics.pipeline.analyser import CallAnalyser, Outdated
from diagnostics.pipeline.finding_changes import FindingChanges
from diagnostics.pipeline.long_runs import assign_runs
from diagnostics.pipeline.people import note_people
from diagnostics.pipeline.reprocessing import advance_reprocessing
from diagnostics.pipeline.rollup_changes import RollupChanges
from diagnostics.pipeline.set_aside import set_aside
from diagnostics.pricing.book import PriceBook
from diagnostics.storage.calls import Call
from diagnostics.storage.packing import pack_stored
from diagnostics.storage.sessions import Sessions
from diagnostics.storage.store import EventStore
from tenants.api.problems import DATABASE_ERRORS
from tenants.capabilities.services import tenant_catalog
from tenants.workspaces.models import Workspace

# A choice: how many calls are processed in one transaction, while ingest waits for the workspace's lock.
BATCH_SIZE = 2000
# How many calls of a session are marked stale at once. A late write changes the TTL that applies to every later read
# of its session, and marking only the next call would take a batch for each of them.
_CASCADE_LENGTH = 200


def _run_steps(store: EventStore, calls: list[Call]) -> bool:
    """Take some calls through the job's four steps. Returns whether that outdated other calls."""
    sums = _Sums(calls)
    book = PriceBook(store.workspace.tenant_id, tenant_catalog(), saves_shipped=True)
    analyser = CallAnalyser(store, calls, book)

    # 1. Price: find the price that was in force for each call.
    analyser.price()
    # 2. Explain: find what each call lost of its session's cache, and why.
    outdated = analyser.explain()
    _mark_stale(store, outdated)
    # A session's first call may have lost what other sessions had cached.
    outdated_seqs = analyser.explain_across_sessions()
    outdated_seqs |= analyser.link_renewals()
    store.mark_stale(outdated_seqs)
    # 3. Classify: check each call against the consents of its time.
    analyser.classify()
    # 4. Sum: add the results to the rollups and the compliance findings.
    assign_runs(store, calls)
    sums.save(store)

    pack_stored(store, calls)
    return bool(outdated or outdated_seqs)


def process_pending(workspace: Workspace, seconds: float = float("inf")) -> None:
    """Work until nothing is pending, or the time is up."""
    store = EventStore(workspace)
    deadline = time.monotonic() + seconds
    while True:
        started = time.monotonic()
        if not process_batch(store) or time.monotonic() >= deadline:
            return
        if not store.is_behind(BATCH_SIZE):
            # What is left is old events to look at again.
            let_other_writers_in(time.monotonic() - started)


def process_batch(store: EventStore, size: int = BATCH_SIZE) -> bool:
    """Process the earliest pending calls. Returns whether there may be more to do."""
    try:
        return _process_in_transaction(store, size, _run_steps)
    except DATABASE_ERRORS:
        raise
    except Exception:
        return _process_in_transaction(store, size, _run_steps_around_failures)


@transaction.atomic
def _process_in_transaction(store: EventStore, size: int, run_steps: Callable[[EventStore, list[Call]], bool]) -> bool:
    store.lock()
    calls = store.pending(size)
    if calls:
        has_outdated_others = run_steps(store, calls)
    else:
        has_outdated_others = False
    if len(calls) == size or has_outdated_others:
        return True
    # Reprocessing comes last, so that it never holds up fresh events.
    if advance_reprocessing(store, size):
        return True
    store.set_idle()
    return False


class _Sums:
    """Moves a batch's share of the rollups and the compliance findings from its old results to its new ones."""

    def __init__(self, calls: list[Call]) -> None:
        """Make it before the calls are analysed, while they still hold their old results."""
        self._calls = calls
        self._rollups = RollupChanges()
        self._rollups.retract(calls)
        self._findings = FindingChanges(calls)

    def save(self, store: EventStore) -> None:
        self._rollups.add(self._calls)
        self._rollups.save(store)
        store.save_results(self._calls)
        self._findings.save(store, self._calls)
        store.note_latest(self._calls)
        note_people(store, self._calls)


def _mark_stale(store: EventStore, outdated: list[Outdated]) -> None:
    stale: set[int] = set()
    for call, reaches_further in outdated:
        stale.add(call.seq)
        if reaches_further:
            stale.update(Sessions(store).seqs_from(call, _CASCADE_LENGTH))
    store.mark_stale(stale)


def _run_steps_around_failures(store: EventStore, calls: list[Call]) -> bool:
    """Halve a batch that raised until the calls that raise stand alone. Set those aside, and process the rest."""
    # If the steps raise even with no calls, then no call is to blame and the error must get out.
    _run_steps(store, [])
    # Seqs, not calls, because a failed attempt leaves its calls half changed.
    stack = [[call.seq for call in calls]]
    while stack:
        seqs = stack.pop()
        try:
            with transaction.atomic():
                _run_steps(store, store.calls(seqs))
        except DATABASE_ERRORS:
            raise
        except Exception as error:
            if len(seqs) == 1:
                set_aside(store, store.calls(seqs)[0], error)
            else:
                # The earlier half goes on top, so that a bad event is gone before the next call is compared with it.
                middle = len(seqs) // 2
                stack.append(seqs[middle:])
                stack.append(seqs[:middle])
    # Other calls may be outdated now.
    return True
