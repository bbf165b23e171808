"""Granting, revoking and reading a tenant's consents."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.db.models import Q, QuerySet
from django.dispatch import Signal
from django.utils import timezone
from msgspec import UNSET, UnsetType

from holacache_client.rules.bundle import LiveConsent
from holacache_client.rules.consents import has_expired
from holacache_client.rules.errors import FieldError
from tenants.consent.models import Consent
from tenants.errors import Missing, Refused
from tenants.ledger.changes import Actor, audited_change
from tenants.workspaces.models import Workspace

# Sent in the transaction of a grant or a revocation, with its `provider` and its `time`.
consent_changed = Signal()


class ConsentRecord(LiveConsent, frozen=True, kw_only=True):
    """A consent with its notice and its history."""

    state: Literal["live", "lapsed", "revoked"]
    notice_url: str | None
    notice_version: str | None
    notice_sha256: str | None
    approved_by: str | None
    recorded_by: str
    recorded_at: datetime
    revoked_by: str | None
    revoked_at: datetime | None
    # Why a live consent covers nothing, and what to do about it.
    warning: str | UnsetType = UNSET


def has_lapsed(consent: Consent, now: datetime) -> bool:
    return has_expired(consent.expires_at, now)


def end_of(consent: Consent | ConsentRecord) -> datetime | None:
    """When the consent was revoked or expires, whichever comes first. None if it has no end."""
    ends = [time for time in (consent.revoked_at, consent.expires_at) if time]
    return min(ends, default=None)


def was_in_force(consent: Consent, start: datetime, last: datetime) -> bool:
    """Whether the consent was in force at any instant from `start` to `last`, both included."""
    if consent.recorded_at > last:
        return False
    end = end_of(consent)
    return end is None or start < end


def terms_of(consent: Consent) -> LiveConsent:
    """What agents are told. It leaves out who approved the consent."""
    return LiveConsent(**_fields(consent, LiveConsent))


def record_of(consent: Consent) -> ConsentRecord:
    if consent.revoked_at:
        state = "revoked"
    elif has_lapsed(consent, timezone.now()):
        state = "lapsed"
    else:
        state = "live"
    warning: str | UnsetType = UNSET
    if state == "live" and is_miscased(consent.provider):
        warning = miscased_words(consent.provider)
    return ConsentRecord(**_fields(consent, ConsentRecord, state=state, warning=warning))


def _fields(consent: Consent, struct_type: type[LiveConsent], **given: Any) -> dict[str, Any]:
    """The values for a struct's fields: those that are given, and the rest from the consent's row."""
    workspace = consent.workspace.slug if consent.workspace else None
    fields = given | {"id": str(consent.uid), "workspace": workspace}
    for name in struct_type.__struct_fields__:
        if name not in fields:
            fields[name] = getattr(consent, name)
    return fields


def unrevoked_consents(workspace: Workspace | None) -> QuerySet[Consent]:
    """The unrevoked consents that reach a workspace or, with none given, all of the tenant's."""
    consents = Consent.objects.filter(revoked_at=None).select_related("workspace").order_by("id")
    if workspace is None:
        return consents
    return consents.filter(Q(workspace=None) | Q(workspace=workspace))


def live_terms(workspace: Workspace | None, now: datetime) -> list[LiveConsent]:
    """The consents in force that reach a workspace or, with none given, all of the tenant's."""
    return [terms_of(consent) for consent in unrevoked_consents(workspace) if not has_lapsed(consent, now)]


def is_miscased(provider: str) -> bool:
    """Whether an older release stored the consent with capitals. It has never covered a call, and must not start to."""
    return provider != provider.lower()


def miscased_consents() -> list[LiveConsent]:
    """The tenant's live consents that cover nothing for that reason."""
    return [consent for consent in live_terms(None, timezone.now()) if is_miscased(consent.provider)]


def miscased_words(provider: str) -> str:
    fix = f"Revoke it and, if you still agree, give it again for {provider.lower()}."
    return f"The consent for “{provider}” covers no call, because it was stored with capitals. {fix}"


def find_consent(uid: UUID) -> Consent:
    consent = Consent.objects.filter(uid=uid).first()
    if consent is None:
        raise Missing("id")
    return consent


def _subject_of(consent: Consent) -> str:
    return f"{consent.provider}/{consent.model or ''}"


def grant_consent(actor: Actor, **terms: Any) -> ConsentRecord:
    with audited_change(actor) as change:
        consent = Consent(tenant=change.tenant, recorded_by=actor.name, recorded_at=change.time, **terms)
        if has_lapsed(consent, change.time):
            raise Refused(FieldError("expires_at", "must be in the future"))
        consent.save()
        change.publish(consent.workspace, _subject_of(consent))
        consent_changed.send(Consent, provider=consent.provider, time=change.time)
        record = record_of(consent)
        change.record("consent.granted", f"consent:{record.id}", after=record)
    return record


def revoke_consent(actor: Actor, uid: UUID) -> ConsentRecord:
    """Revoke a consent. A second revocation changes nothing, so the first one's time stands."""
    with audited_change(actor) as change:
        consent = find_consent(uid)
        if consent.revoked_at is None:
            before = record_of(consent)
            consent.revoked_by = actor.name
            consent.revoked_at = change.time
            consent.save(update_fields=["revoked_by", "revoked_at"])
            change.publish(consent.workspace, _subject_of(consent))
            consent_changed.send(Consent, provider=consent.provider, time=change.time)
            change.record("consent.revoked", f"consent:{before.id}", before, record_of(consent))
    return record_of(consent)
