"""Celery's tasks. They carry ids alone, and losing one loses nothing: the next sweep finds the work again."""

import random
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, takewhile

from celery import shared_task
from django.contrib.sessions.backends.db import SessionStore
from django.db import connection
from django.utils import timezone
from django_scopes import scope, scopes_disabled

from diagnostics.advice.refresh import advice_steps, queue_daily_refresh
from diagnostics.alerts.deliveries import claim_due, deliver
from diagnostics.alerts.models import Delivery
from diagnostics.alerts.services import check_alerts
from diagnostics.pipeline.job import process_pending
from diagnostics.replay.jobs import replay_steps, run_jobs
from diagnostics.replay.models import ReplayJob
from diagnostics.retention.purge import purge_tenant
from diagnostics.storage.models.events import WorkspaceCursor
from holacache import heartbeat
from holacache.catalog.shipped_prices import load_price_library
from tenants.errors import TooMany
from tenants.workspaces.models import Tenant, Workspace
from tenants.workspaces.services import tenant_ids

# Sweeps come every second. A turn is no longer and a waiting task soon expires, so the queue stays short.
_TURN_SECONDS = 0.9
_EXPIRY_SECONDS = 2
_CHORE_EXPIRY_SECONDS = 55


_STUDIES = {"replay": replay_steps, "advice": advice_steps}
_MOST_SENDERS = 4


@shared_task
def sweep() -> None:
    for ids in _workspaces_with_work():
        settle_workspace.apply_async(ids, expires=_EXPIRY_SECONDS)
    _start_deliveries()
    with scopes_disabled():
        if ReplayJob.objects.filter(claimed_until__lte=timezone.now()).exists():
            study.apply_async(expires=_CHORE_EXPIRY_SECONDS)


def _workspaces_with_work() -> list[tuple[int, int]]:
    with scopes_disabled():
        cursors = WorkspaceCursor.objects.filter(has_work=True, workspace__deleted_at=None)
        waiting = list(cursors.values_list("workspace__tenant_id", "workspace_id"))
    # Otherwise the same workspaces would always be the ones whose tasks expire.
    random.shuffle(waiting)
    # Each tenant has a turn before any has a second.
    turns: dict[int, Iterator[int]] = defaultdict(count)
    return sorted(waiting, key=lambda ids: next(turns[ids[0]]))


def _start_deliveries() -> None:
    """On threads, since each waits for another host. One more starts at each sweep while deliveries are due."""
    senders = sum(thread.name == "sender" for thread in threading.enumerate())
    if senders < _MOST_SENDERS and (delivery := claim_due()):
        threading.Thread(target=_send, args=[delivery], name="sender", daemon=True).start()


def _send(delivery: Delivery | None) -> None:
    try:
        while delivery:
            deliver(delivery)
            delivery = claim_due()
    finally:
        connection.close()


@shared_task
def study() -> None:
    def between_turns() -> None:
        heartbeat.beat()
        # This may be the only worker.
        deadline = time.monotonic() + _EXPIRY_SECONDS
        for ids in takewhile(lambda _: time.monotonic() < deadline, _workspaces_with_work()):
            settle_workspace(*ids)
        _start_deliveries()

    load_price_library()
    run_jobs(_STUDIES, between_turns)


@shared_task
def settle_workspace(tenant_id: int, workspace_id: int) -> None:
    # Before any lock is held, since the first time takes a second.
    load_price_library()
    with scope(tenant=tenant_id):
        for workspace in Workspace.objects.filter(id=workspace_id):
            process_pending(workspace, _TURN_SECONDS)


@shared_task
def keep_house() -> None:
    SessionStore.clear_expired()
    for tenant_id in tenant_ids():
        for task in (purge, watch):
            task.apply_async((tenant_id,), expires=_CHORE_EXPIRY_SECONDS)


@shared_task
def watch(tenant_id: int) -> None:
    with scope(tenant=tenant_id):
        if Tenant.objects.filter(deleted_at=None).exists():
            check_alerts(tenant_id)
            with suppress(TooMany):
                queue_daily_refresh(tenant_id)


@shared_task
def purge(tenant_id: int) -> None:
    with scope(tenant=tenant_id):
        if purge_tenant(_TURN_SECONDS):
            # Behind whatever else is waiting. If it expires, `keep_house` starts it again.
            purge.apply_async((tenant_id,), expires=_EXPIRY_SECONDS)
