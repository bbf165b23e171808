"""Creates, rotates and revokes API keys."""

import hashlib
import secrets
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict

from holacache_client.rules.errors import FieldError
from tenants.errors import Forbidden, Missing, Refused
from tenants.keys.models import Key
from tenants.keys.roles import WORKSPACE_ROLES, outranks
from tenants.ledger.changes import Actor, audited_change
from tenants.privacy.erased_users import refuse_erased
from tenants.workspaces.models import Workspace

KEY_PREFIX = "hck_"
# 256 random bits, which is why a plain hash is enough to store.
_SECRET_BYTES = 32


class KeyInfo(Struct):
    id: str
    name: str
    role: str
    workspace: str | None
    agent: str | None
    created_at: datetime
    expires_at: datetime | None
    created_by: str | None
    team: str | None
    user: str | None

    @classmethod
    def of(cls, key: Key) -> "KeyInfo":
        return cls(
            id=str(key.uid),
            name=key.name,
            role=key.role,
            workspace=key.workspace.slug if key.workspace else None,
            agent=key.agent,
            created_at=key.created_at,
            expires_at=key.expires_at,
            created_by=key.created_by,
            team=key.team,
            user=key.user,
        )

    def for_ledger(self) -> dict[str, Any]:
        """Without its user, whose name could never be erased there."""
        fields = asdict(self)
        fields["is_bound_to_a_user"] = fields.pop("user") is not None
        return fields


class MintedKey(KeyInfo):
    """`key` is shown this once. Only its hash is stored."""

    key: str


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def mint_key(
    actor: Actor,
    actor_role: str,
    name: str,
    role: str,
    workspace: Workspace | None = None,
    agent: str | None = None,
    expires_at: datetime | None = None,
    team: str | None = None,
    user: str | None = None,
) -> MintedKey:
    """Create a key that is no stronger than the actor's own role."""
    if outranks(role, actor_role):
        raise Forbidden(FieldError("role", "is stronger than this key's own"))
    _check_key_scope(role, workspace, agent=agent, team=team, user=user)
    secret = KEY_PREFIX + secrets.token_hex(_SECRET_BYTES)
    with audited_change(actor) as change:
        refuse_erased(user)
        if expires_at and expires_at <= change.time:
            raise Refused(FieldError("expires_at", "must be in the future"))
        key = Key.objects.create(
            tenant=change.tenant,
            name=name,
            role=role,
            workspace=workspace,
            agent=agent,
            team=team,
            user=user,
            digest=digest_of(secret),
            created_by=actor.name,
            created_at=change.time,
            expires_at=expires_at,
        )
        info = KeyInfo.of(key)
        change.record("key.created", f"key:{info.id}", after=info.for_ledger())
    return MintedKey(**asdict(info), key=secret)


def _check_key_scope(role: str, workspace: Workspace | None, **labels: str | None) -> None:
    """A workspace role needs a workspace. A tenant role may have neither a workspace nor a label."""
    if role in WORKSPACE_ROLES:
        if workspace is None:
            raise Refused(FieldError("workspace", "is required for an agent or reporter key"))
        return
    rule = "is only for agent and reporter keys; the other roles open the whole tenant"
    for name, value in {"workspace": workspace, **labels}.items():
        if value:
            raise Refused(FieldError(name, rule))


def rotate_key(
    actor: Actor, actor_role: str, uid: UUID, overlap_seconds: int, expires_at: datetime | UnsetType | None = UNSET
) -> MintedKey:
    """Create a key with the same rights. The old one expires after the overlap, unless it expires sooner anyway."""
    with audited_change(actor) as change:
        old = _find_manageable_key(actor_role, uid)
        overlap_end = change.time + timedelta(seconds=overlap_seconds)
        if expires_at is UNSET:
            expires_at = _successors_expiry(old, overlap_end)
        new = mint_key(
            actor,
            actor_role,
            name=old.name,
            role=old.role,
            workspace=old.workspace,
            agent=old.agent,
            expires_at=expires_at,
            team=old.team,
            user=old.user,
        )
        before = KeyInfo.of(old).for_ledger()
        old.expires_at = min(old.expires_at or overlap_end, overlap_end)
        old.save(update_fields=["expires_at"])
        after = KeyInfo.of(old).for_ledger() | {"successor": new.id}
        change.record("key.rotated", f"key:{old.uid}", before, after)
    return new


def _successors_expiry(key: Key, overlap_end: datetime) -> datetime | None:
    """The key's own expiry. A key that ends within the overlap is being renewed, so its lifetime starts again."""
    if key.expires_at and key.expires_at <= overlap_end:
        return overlap_end + (key.expires_at - key.created_at)
    return key.expires_at


def revoke_key(actor: Actor, actor_role: str, uid: UUID) -> None:
    with audited_change(actor) as change:
        key = _find_manageable_key(actor_role, uid)
        change.record("key.revoked", f"key:{key.uid}", before=KeyInfo.of(key).for_ledger())
        key.delete()


def find_key(uid: UUID) -> Key:
    key = Key.objects.filter(uid=uid).first()
    if key is None:
        raise Missing("id")
    return key


def _find_manageable_key(actor_role: str, uid: UUID) -> Key:
    """Find a key, and refuse one that is stronger than the actor's role."""
    key = find_key(uid)
    if outranks(key.role, actor_role):
        raise Forbidden(FieldError("id", "names a key that is stronger than this one"))
    return key
