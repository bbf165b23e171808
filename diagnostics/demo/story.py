"""Plays the demo's 30 days through the real services, ingest and job, on a clock of its own."""

from datetime import datetime, timedelta
from random import Random
from uuid import UUID

import msgspec
from django.db import transaction
from django.utils import timezone
from django_scopes import scope, scopes_disabled

from diagnostics.advice.services import request_refresh
from diagnostics.alerts.services import check_alerts
from diagnostics.demo.fleet import calls_of_day
from diagnostics.demo.seats import SEATS
from diagnostics.ingest.services import ingest
from diagnostics.pipeline.job import process_batch
from diagnostics.storage.store import EventStore
from holacache.catalog.shipped_prices import load_price_library
from tenants.bundle.services import build_bundle
from tenants.consent.services import grant_consent, revoke_consent
from tenants.ledger.changes import Actor
from tenants.policy.services import put_policy
from tenants.workspaces.enrolment import ensure_workspace
from tenants.workspaces.models import Tenant, Workspace
from tenants.workspaces.services import create_workspace

TENANT = "demo"
WORKSPACE = "prod"
_ACTOR = "command:demo"
_DAYS = 30
# Any seed will do. It is fixed so that the demo can be repeated.
_SEED = 7
# The days, from 0, on which the policy calls the sentinel ambient, and on which Bedrock's consent is revoked.
_AMBIENT_FROM_DAY = 6
_REVOKED_ON_DAY = 24
# The fleet starts at this share of its usual sessions, and grows steadily.
_FIRST_DAY_LOAD = 0.75
_DAYS_TO_ADD_A_FULL_LOAD = 60
# The retention that each provider's consent allows. None allows any.
_RETENTION_SECONDS = {"anthropic": 3600, "openai": 86400, "google": None, "bedrock": 3600}
_TENANT_POLICY = {
    "defaults": {"mode": "automatic"},
    "agents": {"faq": {"defaults": {"share_instructions": True, "ttl_seconds": 3600}}},
    "locked": ["sharing", "share_instructions"],
}


def create_demo() -> bool:
    """Create and fill the demo's tenant, all or nothing, unless it exists. False if it exists and is not simulated."""
    # It is slow to load, so that is done before the transaction starts.
    load_price_library()
    now = timezone.now()
    start = now.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=_DAYS - 1)
    with transaction.atomic():
        with scopes_disabled():
            if existing := Tenant.objects.filter(slug=TENANT).first():
                return existing.is_simulated
        prod = ensure_workspace(TENANT, WORKSPACE, _ACTOR, start - timedelta(hours=1))
        with scope(tenant=prod.tenant_id):
            _play(prod, start, now)
    return True


def _play(prod: Workspace, start: datetime, now: datetime) -> None:
    rng = Random(_SEED)
    actor = Actor(prod.tenant_id, _ACTOR, start - timedelta(minutes=50))
    workspaces = [prod, create_workspace(actor, "staging")]
    consent_ids = _grant_consents(actor)
    put_policy(actor, None, _TENANT_POLICY)
    for day in range(_DAYS):
        midnight = start + timedelta(days=day)
        actor = actor._replace(simulated_time=midnight)
        if day == _AMBIENT_FROM_DAY:
            put_policy(actor, prod, {"agents": {"sentinel": {"ambient": True}}})
        if day == _REVOKED_ON_DAY:
            revoke_consent(actor, consent_ids["bedrock"])
        # No session runs past midnight, so none straddles a change.
        end = min(midnight + timedelta(days=1), now)
        for workspace in workspaces:
            _ingest_day(workspace, day, midnight, end, rng)
    for workspace in workspaces:
        while process_batch(EventStore(workspace)):
            pass
    request_refresh(prod.tenant_id, {})
    check_alerts(prod.tenant_id)


def _grant_consents(actor: Actor) -> dict[str, UUID]:
    """Grant one consent for each provider. Returns their ids, by provider."""
    consent_ids = {}
    for provider, seconds in _RETENTION_SECONDS.items():
        consent = grant_consent(
            actor, provider=provider, max_retention_seconds=seconds, approved_by="Simulated privacy review"
        )
        consent_ids[provider] = UUID(consent.id)
    return consent_ids


def _ingest_day(workspace: Workspace, day: int, midnight: datetime, end: datetime, rng: Random) -> None:
    """Send the calls that a workspace's seats make from `midnight` until `end`, under the policy as it then is."""
    bundle = build_bundle(workspace.id).bundle
    growth = _FIRST_DAY_LOAD + day / _DAYS_TO_ADD_A_FULL_LOAD
    seats = [seat.as_of(day) for seat in SEATS if seat.workspace == workspace.slug and seat.is_active_on(day)]
    events = []
    for seat in seats:
        for call in calls_of_day(seat, bundle, midnight, growth, rng):
            if call["time"] < end:
                events.append(msgspec.json.encode(call))
    answer = ingest(workspace, events, now=end)
    assert not answer.rejected, answer.rejected
