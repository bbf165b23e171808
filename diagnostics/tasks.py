"""Celery's tasks. They carry ids alone, and losing one loses nothing: the next sweep finds the work again.

A task's name is in every queued message, so renaming one would strand the messages of an earlier release.
"""

import random
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta

from celery import shared_task
from django.contrib.sessions.backends.db import SessionStore
from django.db import connection
from django.db.models import Q
from django.utils import timezone
from django_scopes import scope, scopes_disabled

from diagnostics.advice.refresh import advice_steps, queue_daily_refresh
from diagnostics.advice.services import is_refreshing
from diagnostics.alerts.deliveries import claim_due, deliver
from diagnostics.alerts.models import Delivery
from diagnostics.alerts.rules import can_change_with_time
from diagnostics.alerts.services import check_alerts
from diagnostics.autopilot.job import autopilot_steps, queue_daily_run
from diagnostics.pipeline.job import process_pending
from diagnostics.replay.comparison import Steps
from diagnostics.replay.jobs import replay_steps, run_jobs
from diagnostics.replay.models import ReplayJob
from diagnostics.retention.purge import purge_tenant
from diagnostics.storage.models.events import RULES_VERSION, WorkspaceCursor
from holacache import heartbeat
from holacache.catalog.shipped_prices import load_price_library
from tenants.errors import TooMany
from tenants.workspaces import schedule
from tenants.workspaces.models import Tenant, Workspace

# Sweeps come every second. A turn is no longer and a waiting task soon expires, so the queue stays short.
_TURN_SECONDS = 0.9
_EXPIRY_SECONDS = 2
# Choices. Periodic work has a shorter turn, so that it has ended when the next sweep comes.
_CHORE_TURN_SECONDS = 0.4
_MOST_WORKSPACES_IN_A_SWEEP = 200
# How soon a tenant is checked after new calls, and how often while alerts can come or go with time alone.
_AFTER_NEW_CALLS = timedelta(minutes=1)
_WHILE_IN_USE = timedelta(hours=1)
# A choice: how many alert deliveries one worker waits for at once.
_MOST_SENDERS = 4
_SENDER_THREAD_NAME = "sender"


def _advice_then_autopilot(job: ReplayJob) -> Steps[None]:
    yield from advice_steps(job)
    queue_daily_run(job.tenant_id)


_STEPS_BY_JOB_KIND = {"replay": replay_steps, "advice": _advice_then_autopilot, "autopilot": autopilot_steps}


@shared_task
def sweep() -> None:
    """Each second: start whatever work is waiting."""
    for tenant_id, workspace_id in _workspaces_with_work()[:_MOST_WORKSPACES_IN_A_SWEEP]:
        settle_workspace.apply_async((tenant_id, workspace_id), expires=_EXPIRY_SECONDS)
    _start_deliveries()
    # These go behind the counting.
    if schedule.backlog().tenants:
        check_tenants.apply_async(expires=_EXPIRY_SECONDS)
    with scopes_disabled():
        if ReplayJob.objects.filter(claimed_until__lte=timezone.now()).exists():
            study.apply_async(expires=_EXPIRY_SECONDS)


@shared_task
def settle_workspace(tenant_id: int, workspace_id: int) -> None:
    """Process a workspace's pending events, for one turn."""
    # Before any lock is held, since the first time takes a second.
    load_price_library()
    with scope(tenant=tenant_id):
        for workspace in Workspace.objects.filter(id=workspace_id):
            process_pending(workspace, _TURN_SECONDS)
        schedule.check_within(tenant_id, _AFTER_NEW_CALLS)


@shared_task
def study() -> None:
    """Run the queued replays, advice refreshes and runs of the autopilot."""
    load_price_library()
    run_jobs(_STEPS_BY_JOB_KIND, _between_job_turns)


@shared_task
def keep_house() -> None:
    """Each minute: clear expired sign-ins."""
    SessionStore.clear_expired()


@shared_task
def check_tenants() -> None:
    """Check the tenants that are due, the longest overdue first, for one turn."""
    deadline = time.monotonic() + _CHORE_TURN_SECONDS
    while time.monotonic() < deadline and (claim := schedule.claim_longest_due()):
        watch(claim.tenant_id)
        with scope(tenant=claim.tenant_id):
            schedule.finish_check(claim, _next_check())
        purge(claim.tenant_id)


def _next_check() -> datetime:
    """For the tenant in scope. Retention goes by whole UTC days, so each tenant is checked once a day."""
    now = timezone.now()
    if can_change_with_time():
        return now + _WHILE_IN_USE
    return now + timedelta(days=1)


@shared_task
def watch(tenant_id: int) -> None:
    """Check a tenant's alerts, and queue its daily refresh of advice, which the autopilot follows."""
    with scope(tenant=tenant_id):
        if Tenant.objects.filter(deleted_at=None).exists():
            check_alerts(tenant_id)
            with suppress(TooMany):
                queue_daily_refresh(tenant_id)
            if not is_refreshing():
                # A refresh that someone asked for may have taken the place of the daily one.
                queue_daily_run(tenant_id)


@shared_task
def purge(tenant_id: int) -> None:
    """Delete what a tenant no longer keeps, for one turn."""
    with scope(tenant=tenant_id):
        has_more = purge_tenant(_CHORE_TURN_SECONDS)
        if has_more:
            # It goes behind whatever else is waiting. If it expires, the next check starts it again.
            schedule.check_within(tenant_id, _AFTER_NEW_CALLS)
            purge.apply_async((tenant_id,), expires=_EXPIRY_SECONDS)


def _between_job_turns() -> None:
    """Do a sweep's work in the middle of a long replay, since this may be the only worker."""
    heartbeat.beat()
    deadline = time.monotonic() + _EXPIRY_SECONDS
    for tenant_id, workspace_id in _workspaces_with_work():
        if time.monotonic() >= deadline:
            break
        settle_workspace(tenant_id, workspace_id)
    _start_deliveries()
    check_tenants()


def _workspaces_with_work() -> list[tuple[int, int]]:
    """The tenant's id and the workspace's. Each tenant has a turn before any has a second."""
    with scopes_disabled():
        has_work = Q(has_work=True) | Q(rules_version__lt=RULES_VERSION)
        cursors = WorkspaceCursor.objects.filter(has_work, workspace__deleted_at=None)
        waiting = list(cursors.values_list("workspace__tenant_id", "workspace_id"))
    # Otherwise the same workspaces would always be the ones whose tasks expire.
    random.shuffle(waiting)
    turns_by_tenant: Counter[int] = Counter()
    turn_numbers = {}
    for tenant_id, workspace_id in waiting:
        turns_by_tenant[tenant_id] += 1
        turn_numbers[tenant_id, workspace_id] = turns_by_tenant[tenant_id]
    return sorted(waiting, key=lambda ids: turn_numbers[ids])


def _start_deliveries() -> None:
    """Start one more thread that sends alerts, if any are due. Threads, since each waits for another host."""
    senders = [thread for thread in threading.enumerate() if thread.name == _SENDER_THREAD_NAME]
    if len(senders) >= _MOST_SENDERS:
        return
    if delivery := claim_due():
        threading.Thread(target=_send_until_none_is_due, args=[delivery], name=_SENDER_THREAD_NAME, daemon=True).start()


def _send_until_none_is_due(delivery: Delivery | None) -> None:
    try:
        while delivery:
            deliver(delivery)
            delivery = claim_due()
    finally:
        connection.close()
