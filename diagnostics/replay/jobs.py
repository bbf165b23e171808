"""Runs long jobs a step at a time, so that each worker goes on with its short ones."""

import logging
import time
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

import msgspec
from django.db.models import F, Q
from django.utils import timezone
from django_scopes import scope, scopes_disabled

from diagnostics.replay.comparison import Comparison, Steps, process_pending_events, replay
from diagnostics.replay.models import ReplayJob
from diagnostics.storage.calls import END_OF_TIME
from diagnostics.storage.selection import Selection
from holacache_client.rules.errors import FieldError
from tenants.api.problems import DATABASE_ERRORS
from tenants.errors import TooMany
from tenants.privacy.erased_users import refuse_erased
from tenants.workspaces.models import Workspace

# A choice: the most jobs that one tenant may have queued or running.
MOST_UNFINISHED = 20
# A choice: how long a job and its result are kept.
KEPT_FOR = timedelta(days=7)
# A worker renews its claim after each turn. A job whose claim has run out is free for any worker to start again.
_CLAIM_LASTS = timedelta(seconds=60)
# A choice: a job that has lost this many workers fails, since it may be what stops them.
_MOST_ATTEMPTS = 3
# A choice: few, because each running job holds its recent prefixes in memory.
_MOST_AT_ONCE = 3
# A choice: the running jobs share this much time, and then the worker sees to its short jobs.
_ROUND_SECONDS = 0.6

logger = logging.getLogger(__name__)


def queue_job(kind: str, tenant_id: int, selection: Selection, is_claimed: bool = False, **details: Any) -> ReplayJob:
    """Store a new job. With `is_claimed`, the caller runs it and workers leave it alone."""
    if ReplayJob.objects.filter(claimed_until__isnull=False).count() >= MOST_UNFINISHED:
        raise TooMany(FieldError("tenant", f"has {MOST_UNFINISHED} replays that are not done yet"))
    refuse_erased(selection.labels.get("user"))
    now = timezone.now()
    request = {"labels": selection.labels, "start": selection.start, "end": min(selection.end, END_OF_TIME), **details}
    job = ReplayJob(tenant_id=tenant_id, kind=kind, request=request, created_at=now, claimed_until=now)
    if len(selection.workspaces) == 1:
        job.workspace = selection.workspaces[0]
    if is_claimed:
        job.state = "running"
        job.claimed_until = now + _CLAIM_LASTS
    job.save()
    return job


def is_daily_job_due(kind: str) -> bool:
    """Whether no job of this kind is unfinished, and none was queued in the last day."""
    is_recent = Q(created_at__gt=timezone.now() - timedelta(days=1))
    is_unfinished = Q(claimed_until__isnull=False)
    return not ReplayJob.objects.filter(is_recent | is_unfinished, kind=kind).exists()


def selection_of(job: ReplayJob) -> Selection:
    """The calls that the job is about."""
    workspaces = Workspace.objects.order_by("id")
    if job.workspace_id:
        workspaces = workspaces.filter(id=job.workspace_id)
    return Selection(list(workspaces), job.request["labels"], job.request["start"], job.request["end"])


def replay_steps(job: ReplayJob) -> Steps[Comparison]:
    selection = selection_of(job)
    yield from process_pending_events(selection)
    request = job.request
    # A job that 0.1.0 queued has no `one_seat`.
    one_seat = request.get("one_seat", False)
    return (yield from replay(selection, request["settings"], request["assume_consent"], one_seat))


def run_jobs(kinds: Mapping[str, Callable[[ReplayJob], Steps[Any]]], between_turns: Callable[[], None]) -> None:
    """Run the jobs of every tenant until none is left. They take turns, so that a long one holds up no other."""
    running: dict[ReplayJob, Steps[Any]] = {}
    round_end = time.monotonic() + _ROUND_SECONDS
    while True:
        if len(running) < _MOST_AT_ONCE:
            new_job = _claim_next()
            if new_job:
                running[new_job] = kinds[new_job.kind](new_job)
        if not running:
            return
        for job, steps in list(running.items()):
            deadline = time.monotonic() + _ROUND_SECONDS / len(running)
            with scope(tenant=job.tenant_id):
                goes_on = _take_turn(job, steps, deadline)
            if not goes_on:
                del running[job]
        # Many short jobs in a row must not hold the rest up either.
        if running or time.monotonic() >= round_end:
            between_turns()
            round_end = time.monotonic() + _ROUND_SECONDS


def _claim_next() -> ReplayJob | None:
    """Claim a free job of any tenant. None if there is none, or if another worker took it first."""
    with scopes_disabled():
        now = timezone.now()
        free = ReplayJob.objects.filter(claimed_until__lte=now)
        # `replay` comes before `advice`: someone waits for a replay, and nobody for the daily advice.
        job = free.order_by("-kind", "id").first()
        if job is None:
            return None
        still_free = free.filter(id=job.id)
        if still_free.update(state="running", claimed_until=now + _CLAIM_LASTS, attempts=F("attempts") + 1):
            return job
        return None


def _take_turn(job: ReplayJob, steps: Steps[Any], deadline: float) -> bool:
    """Run the job's steps until the deadline. Returns False once it has ended, or has been deleted."""
    row = ReplayJob.objects.filter(id=job.id)
    try:
        if job.attempts >= _MOST_ATTEMPTS:
            raise RuntimeError("It has outlived its workers too often.")
        while time.monotonic() < deadline:
            next(steps)
        renewed_rows = row.update(claimed_until=timezone.now() + _CLAIM_LASTS)
        return renewed_rows > 0
    except StopIteration as end:
        row.update(state="done", claimed_until=None, result=msgspec.to_builtins(end.value))
    except DATABASE_ERRORS:
        raise
    except Exception:
        logger.exception("The %s %s failed.", job.kind, job.uid)
        row.update(state="failed", claimed_until=None)
    return False
