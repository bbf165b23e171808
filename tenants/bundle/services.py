import hashlib
from typing import NamedTuple
from uuid import UUID, uuid4

from django.conf import settings
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from holacache.catalog.capabilities import SHIPPED_DIGEST
from holacache_client.rules.bundle import BUNDLE_FORMAT, Bundle, Identity
from holacache_client.rules.events import EVENT_VERSION
from tenants.capabilities.services import tenant_catalog
from tenants.consent.services import has_lapsed, terms_of, unrevoked_consents
from tenants.database import snapshot
from tenants.ledger.changes import Actor, audited_change
from tenants.policy.services import current_policy
from tenants.workspaces.models import Tenant, Workspace


class TaggedBundle(NamedTuple):
    bundle: Bundle
    tag: str


def bundle_tag(workspace_id: int, epoch: UUID | str, revision: int, lapsed_consents: int) -> str:
    """Changes with anything in the bundle. A lapse changes no row, so it is counted, and needs no job."""
    rest = (
        lapsed_consents,
        BUNDLE_FORMAT,
        EVENT_VERSION,
        SHIPPED_DIGEST,
        settings.LEASE_SECONDS,
        settings.POLL_SECONDS,
    )
    return f"{_sealed(workspace_id, epoch, revision)}.{hashlib.blake2b(repr(rest).encode(), digest_size=6).hexdigest()}"


def is_from_the_future(tag: str, workspace_id: int, epoch: UUID | str, revision: int) -> bool:
    """Whether this server gave out a later revision of this epoch, so that the database must have been put back."""
    claimed = tag.partition(".")[0]
    if not (claimed.isascii() and claimed.isdecimal() and len(claimed) < 19) or int(claimed) <= revision:
        return False
    return constant_time_compare(tag.rpartition(".")[0], _sealed(workspace_id, epoch, int(claimed)))


def _sealed(workspace_id: int, epoch: UUID | str, revision: int) -> str:
    # SQLite returns a UUID as bare hex.
    state = f"{settings.SECRET_KEY} {workspace_id} {str(epoch).replace('-', '')} {revision}"
    return f"{revision}.{hashlib.blake2b(state.encode(), digest_size=12).hexdigest()}"


def start_epoch(actor: Actor, ending: UUID | str | None = None) -> None:
    """Has agents take the policy as it stands, even an older one than theirs. With `ending`, only ends that epoch."""
    with audited_change(actor) as change:
        if ending is None or UUID(str(ending)) == change.tenant.epoch:
            Tenant.objects.update(epoch=(epoch := uuid4()))
            change.record(
                "tenant.restored", f"tenant:{change.tenant.slug}", {"epoch": change.tenant.epoch}, {"epoch": epoch}
            )


def build_bundle(workspace_id: int) -> TaggedBundle:
    with snapshot():
        workspace = Workspace.objects.select_related("tenant").get(id=workspace_id)
        tenant, consents, now = workspace.tenant, list(unrevoked_consents(workspace)), timezone.now()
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
    lapsed = len(consents) - len(bundle.consents)
    return TaggedBundle(bundle, bundle_tag(workspace.id, tenant.epoch, workspace.revision, lapsed))
