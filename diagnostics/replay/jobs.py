"""Runs long jobs a step at a time, so that each worker goes on with its short ones."""

import logging
import time
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

import msgspec
from django.db.models import F
from django.utils import timezone
from django_scopes import scope, scopes_disabled

from diagnostics.replay.comparison import Comparison, Steps, replay, settled
from diagnostics.replay.models import ReplayJob
from diagnostics.storage.calls import END_OF_TIME
from diagnostics.storage.selection import Selection
from holacache_client.rules.errors import FieldError
from tenants.api.problems import DATABASE_AWAY
from tenants.errors import TooMany
from tenants.workspaces.models import Workspace

MOST_UNFINISHED = 20
KEPT_FOR = timedelta(days=7)
_CLAIM = timedelta(seconds=60)
_MOST_ATTEMPTS = 3
# Each holds its recent prefixes in memory.
_MOST_AT_ONCE = 3
_TURN_SECONDS = 1

logger = logging.getLogger(__name__)


def queue_job(kind: str, tenant_id: int, selection: Selection, is_claimed: bool = False, **details: Any) -> ReplayJob:
    """One that `is_claimed` is the caller's to run."""
    if ReplayJob.objects.filter(claimed_until__isnull=False).count() >= MOST_UNFINISHED:
        raise TooMany(FieldError("tenant", f"has {MOST_UNFINISHED} replays that are not done yet"))
    now, only = timezone.now(), selection.workspaces[0] if len(selection.workspaces) == 1 else None
    request = {"labels": selection.labels, "start": selection.start, "end": min(selection.end, END_OF_TIME), **details}
    claim = {"state": "running", "claimed_until": now + _CLAIM} if is_claimed else {"claimed_until": now}
    return ReplayJob.objects.create(
        tenant_id=tenant_id, kind=kind, workspace=only, request=request, created_at=now, **claim
    )


def selection_of(job: ReplayJob) -> Selection:
    workspaces = Workspace.objects.filter(**{"id": job.workspace_id} if job.workspace_id else {}).order_by("id")
    return Selection(list(workspaces), *(job.request[name] for name in ("labels", "start", "end")))


def replay_steps(job: ReplayJob) -> Steps[Comparison]:
    yield from settled(selection := selection_of(job))
    return (yield from replay(selection, job.request["settings"], job.request["assume_consent"]))


def run_jobs(kinds: Mapping[str, Callable[[ReplayJob], Steps[Any]]], between_turns: Callable[[], None]) -> None:
    """Until none is left, of any tenant. They take turns, so that a long one holds up no other."""
    running: dict[ReplayJob, Steps[Any]] = {}
    while True:
        if len(running) < _MOST_AT_ONCE and (job := _claim()):
            running[job] = kinds[job.kind](job)
        if not running:
            return
        for job, steps in list(running.items()):
            with scope(tenant=job.tenant_id):
                if not _take_turn(job, steps, time.monotonic() + _TURN_SECONDS / len(running)):
                    del running[job]
        if running:
            between_turns()


def _claim() -> ReplayJob | None:
    with scopes_disabled():
        free = ReplayJob.objects.filter(claimed_until__lte=(now := timezone.now()))
        # Someone waits for a replay, and nobody for the daily advice.
        job = free.order_by("-kind", "id").first()
        claim = {"state": "running", "claimed_until": now + _CLAIM, "attempts": F("attempts") + 1}
        return job if job and free.filter(id=job.id).update(**claim) else None


def _take_turn(job: ReplayJob, steps: Steps[Any], deadline: float) -> bool:
    """False once it has ended, or has been deleted."""
    row = ReplayJob.objects.filter(id=job.id)
    try:
        if job.attempts >= _MOST_ATTEMPTS:
            raise RuntimeError("It has outlived its workers too often.")
        while time.monotonic() < deadline:
            next(steps)
        return bool(row.update(claimed_until=timezone.now() + _CLAIM))
    except StopIteration as end:
        row.update(state="done", claimed_until=None, result=msgspec.to_builtins(end.value))
    except DATABASE_AWAY:
        raise
    except Exception:
        logger.exception("The %s %s failed.", job.kind, job.uid)
        row.update(state="failed", claimed_until=None)
    return False
