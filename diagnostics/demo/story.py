"""Plays the demo's 30 days through the real services, ingest and job, on a clock of its own."""

from datetime import datetime, timedelta
from itertools import chain
from random import Random
from uuid import UUID

import msgspec
from django.db import transaction
from django.utils import timezone
from django_scopes import scope, scopes_disabled

from diagnostics.advice.services import request_refresh
from diagnostics.alerts.services import check_alerts
from diagnostics.demo.fleet import SEATS, calls_of_day
from diagnostics.ingest.services import ingest
from diagnostics.pipeline.job import process_batch
from diagnostics.storage.store import EventStore
from holacache.catalog.shipped_prices import load_price_library
from tenants.bundle.services import build_bundle
from tenants.consent.services import grant_consent, revoke_consent
from tenants.ledger.changes import Actor
from tenants.policy.services import put_policy
from tenants.workspaces.enrolment import establish
from tenants.workspaces.models import Tenant, Workspace
from tenants.workspaces.services import create_workspace

TENANT, WORKSPACE = "demo", "prod"
_ACTOR = "command:demo"
_DAYS = 30
_AMBIENT_FROM_DAY, _REVOKED_ON_DAY = 6, 24
_RETENTIONS = {"anthropic": 3600, "openai": 86400, "google": None, "bedrock": 3600}


def tell_story() -> bool:
    """All or nothing, and only once. False if the tenant exists and is not simulated."""
    load_price_library()
    now = timezone.now()
    start = now.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=_DAYS - 1)
    with transaction.atomic():
        with scopes_disabled():
            if existing := Tenant.objects.filter(slug=TENANT).first():
                return existing.is_simulated
        prod = establish(TENANT, WORKSPACE, _ACTOR, start - timedelta(hours=1))
        with scope(tenant=prod.tenant_id):
            _play(prod, start, now)
    return True


def _play(prod: Workspace, start: datetime, now: datetime) -> None:
    chance, actor = Random(7), Actor(prod.tenant_id, _ACTOR, start - timedelta(minutes=50))
    workspaces = [prod, create_workspace(actor, "staging")]
    consents = {
        provider: grant_consent(
            actor, provider=provider, max_retention_seconds=seconds, approved_by="Simulated privacy review"
        ).id
        for provider, seconds in _RETENTIONS.items()
    }
    put_policy(actor, None, {"defaults": {"mode": "automatic"}, "locked": ["sharing", "share_instructions"]})
    for day in range(_DAYS):
        midnight = start + timedelta(days=day)
        actor = actor._replace(simulated_time=midnight)
        if day == _AMBIENT_FROM_DAY:
            put_policy(actor, prod, {"agents": {"sentinel": {"ambient": True}}})
        if day == _REVOKED_ON_DAY:
            revoke_consent(actor, UUID(consents["bedrock"]))
        # No session runs past midnight, so none straddles a change.
        end = min(midnight + timedelta(days=1), now)
        for workspace in workspaces:
            bundle = build_bundle(workspace.id).bundle
            seats = [seat for seat in SEATS if seat.workspace == workspace.slug and day <= seat.last_day]
            calls = chain.from_iterable(calls_of_day(seat, bundle, midnight, 0.75 + day / 60, chance) for seat in seats)
            answer = ingest(workspace, [msgspec.json.encode(call) for call in calls if call["time"] < end], now=end)
            assert not answer.rejected, answer.rejected
    for workspace in workspaces:
        while process_batch(EventStore(workspace)):
            pass
    request_refresh(prod.tenant_id, {})
    check_alerts(prod.tenant_id)
