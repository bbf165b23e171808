"""Builds a workspace's bundle, and the tag by which an agent asks whether it has changed.

A tag is `REVISION.SEAL.DIGEST`. The seal proves that this server gave out that revision, in that epoch. The digest
covers what can change a bundle without a new revision.
"""

import hashlib
from typing import NamedTuple
from uuid import UUID, uuid4

import msgspec
from django.conf import settings
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from holacache_client.rules.bundle import BUNDLE_FORMAT, Bundle, Identity
from holacache_client.rules.event_versions import EVENT_VERSION
from holacache_client.rules.shipped_capabilities import SHIPPED
from tenants.capabilities.services import tenant_catalog
from tenants.consent.services import has_lapsed, terms_of, unrevoked_consents
from tenants.database import snapshot
from tenants.ledger.changes import Actor, audited_change
from tenants.policy.services import current_policy
from tenants.workspaces.models import Tenant, Workspace

# Choices: the sizes of a tag's two hashes.
_SEAL_BYTES = 12
_DIGEST_BYTES = 6
# Any number of this many digits fits the 64-bit column of a revision.
_MOST_REVISION_DIGITS = 18
# Part of every tag, so that an upgrade of the shipped capabilities reaches clients.
_SHIPPED_DIGEST = hashlib.sha256(msgspec.json.encode(SHIPPED)).hexdigest()


class TaggedBundle(NamedTuple):
    bundle: Bundle
    tag: str


def bundle_tag(workspace_id: int, epoch: UUID | str, revision: int, lapsed_consents: int) -> str:
    """The bundle's ETag, which changes with anything in the bundle.

    A consent that lapses changes no row. So the tag counts the lapsed ones, and needs no job to notice a lapse.
    """
    other_inputs = (
        lapsed_consents,
        BUNDLE_FORMAT,
        EVENT_VERSION,
        _SHIPPED_DIGEST,
        settings.LEASE_SECONDS,
        settings.POLL_SECONDS,
    )
    digest = hashlib.blake2b(repr(other_inputs).encode(), digest_size=_DIGEST_BYTES).hexdigest()
    return f"{_sealed_revision(workspace_id, epoch, revision)}.{digest}"


def is_from_the_future(tag: str, workspace_id: int, epoch: UUID | str, revision: int) -> bool:
    """Whether this server gave out the tag for a later revision of this epoch. If so, the database was restored."""
    digits, _, _ = tag.partition(".")
    if not (digits.isascii() and digits.isdecimal() and len(digits) <= _MOST_REVISION_DIGITS):
        return False
    claimed_revision = int(digits)
    if claimed_revision <= revision:
        return False
    without_digest, _, _ = tag.rpartition(".")
    return constant_time_compare(without_digest, _sealed_revision(workspace_id, epoch, claimed_revision))


def _sealed_revision(workspace_id: int, epoch: UUID | str, revision: int) -> str:
    """The `REVISION.SEAL` of a tag."""
    # SQLite returns a UUID as bare hex.
    epoch_hex = str(epoch).replace("-", "")
    state = f"{settings.SECRET_KEY} {workspace_id} {epoch_hex} {revision}"
    seal = hashlib.blake2b(state.encode(), digest_size=_SEAL_BYTES).hexdigest()
    return f"{revision}.{seal}"


def start_epoch(actor: Actor, ending: UUID | str | None = None) -> None:
    """Start a new epoch, so that agents take the policy as it stands, even if its revision is lower than theirs.

    With `ending`, it does so only if that is still the current epoch.
    """
    with audited_change(actor) as change:
        old_epoch = change.tenant.epoch
        if ending is not None and UUID(str(ending)) != old_epoch:
            return
        new_epoch = uuid4()
        Tenant.objects.update(epoch=new_epoch)
        change.record("tenant.restored", f"tenant:{change.tenant.slug}", {"epoch": old_epoch}, {"epoch": new_epoch})


def build_bundle(workspace_id: int) -> TaggedBundle:
    """All that the workspace's agents need to decide, read from one snapshot of the database."""
    with snapshot():
        workspace = Workspace.objects.select_related("tenant").get(id=workspace_id)
        tenant = workspace.tenant
        consents = list(unrevoked_consents(workspace))
        now = timezone.now()
        bundle = Bundle(
            format=BUNDLE_FORMAT,
            event_version=EVENT_VERSION,
            tenant=Identity(str(tenant.uid), tenant.slug),
            workspace=Identity(str(workspace.uid), workspace.slug),
            revision=workspace.revision,
            epoch=str(tenant.epoch),
            privacy_revision=workspace.privacy_revision,
            lease_seconds=settings.LEASE_SECONDS,
            poll_seconds=settings.POLL_SECONDS,
            tenant_policy=current_policy(None).document,
            workspace_policy=current_policy(workspace).document,
            consents=[terms_of(consent) for consent in consents if not has_lapsed(consent, now)],
            capabilities=tenant_catalog().rows,
            hashing_key=workspace.hashing_key,
        )
    lapsed_consents = len(consents) - len(bundle.consents)
    return TaggedBundle(bundle, bundle_tag(workspace.id, tenant.epoch, workspace.revision, lapsed_consents))
