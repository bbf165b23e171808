"""Accounts, their roles in tenants, and invitations."""

import secrets
from datetime import timedelta

from django.contrib.auth import login
from django.contrib.auth.models import User
from django.contrib.auth.tokens import default_token_generator
from django.core import signing
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.http import urlsafe_base64_encode
from django_scopes import scope, scopes_disabled

from holacache_client.rules.errors import FieldError
from tenants.errors import Conflict, Forbidden, Missing
from tenants.keys.models import Key
from tenants.keys.services import digest_of
from tenants.ledger.changes import Actor, audited_change
from tenants.members.models import Identity, Invitation, Member
from tenants.workspaces.services import tenant_ids

# An account's username is its email address, and this is Django's limit for a username.
EMAIL_LENGTH = 150
# Choices: how long each kind of link works.
INVITATION_LIFE = timedelta(days=7)
_SET_UP_LIFE = timedelta(days=1)
_SET_UP_SALT = "holacache.set-up"
# This only makes each set-up link differ. Its signature is what protects it.
_SET_UP_NONCE_BYTES = 8
# 256 random bits, as in an API key.
_INVITATION_TOKEN_BYTES = 32


def actor_for(user: User, tenant_id: int) -> Actor:
    return Actor(tenant_id, f"user:{user.email}")


def normal_email(email: str) -> str:
    return User.normalize_username(email.strip().lower())


def find_user(email: str) -> User | None:
    return User.objects.filter(username=normal_email(email)).first()


def create_user(email: str, password: str | None) -> User:
    if find_user(email):
        raise Conflict(FieldError("email", "has an account already. Sign in, then open this link again"))
    address = normal_email(email)
    return User.objects.create_user(username=address, email=address, password=password)


def sign_in(request: HttpRequest, user: User, method: str) -> None:
    login(request, user)
    # A session that held a draft was given a short life.
    request.session.set_expiry(None)
    record_sign_in(user, method)


def record_sign_in(user: User, method: str) -> None:
    """Record a sign-in in the ledger of each of the user's tenants."""
    for member in memberships(user):
        with scope(tenant=member.tenant_id), audited_change(actor_for(user, member.tenant_id)) as change:
            change.record("member.signed_in", f"member:{user.email}", after={"method": method})


@transaction.atomic
def user_for_identity(issuer: str, subject: str, verified_email: str | None) -> User:
    """The account of someone whom the single sign-on provider vouches for. A new one belongs to no tenant."""
    if known := Identity.objects.filter(issuer=issuer, subject=subject).first():
        return known.user
    if verified_email is None:
        raise Forbidden(
            FieldError("", "Your sign-on provider gave no verified email address, so it cannot sign you in")
        )
    user = find_user(verified_email) or create_user(verified_email, None)
    if Identity.objects.filter(issuer=issuer, user=user).exists():
        raise Forbidden(FieldError("", "That email address belongs to another person at your sign-on provider"))
    # The account may come from an invitation, where anyone can type any address without proving that it is theirs.
    # This ends that person's password and their sessions.
    user.set_unusable_password()
    user.save(update_fields=["password"])
    Identity.objects.create(user=user, issuer=issuer, subject=subject)
    return user


def operator() -> User | None:
    """The installation's first user, who alone creates tenants. In a tenant, only the role counts."""
    return User.objects.filter(is_superuser=True).order_by("id").first()


def set_up_token() -> str:
    """The token of the one-time link that creates the operator."""
    return signing.dumps(secrets.token_hex(_SET_UP_NONCE_BYTES), salt=_SET_UP_SALT)


def may_set_up(token: str) -> bool:
    """Whether a set-up link is genuine and recent, and there is no operator yet."""
    try:
        signing.loads(token, salt=_SET_UP_SALT, max_age=_SET_UP_LIFE)
    except signing.BadSignature:
        return False
    return operator() is None


@transaction.atomic
def make_operator(user: User) -> None:
    """Make the user the operator, and an owner of every tenant that exists already."""
    if operator():
        raise Conflict(FieldError("", "This link has been used"))
    user.is_superuser = True
    user.save(update_fields=["is_superuser"])
    for tenant_id in tenant_ids():
        with scope(tenant=tenant_id):
            add_member(actor_for(user, tenant_id), user, "owner")


def password_reset_path(user: User) -> str:
    encoded_id = urlsafe_base64_encode(str(user.pk).encode())
    token = default_token_generator.make_token(user)
    return reverse("new-password", args=[encoded_id, token])


def memberships(user: User) -> list[Member]:
    with scopes_disabled():
        return list(Member.objects.filter(user=user).select_related("tenant").order_by("tenant__slug"))


def add_member(actor: Actor, user: User, role: str, inviter: str | None = None) -> None:
    with audited_change(actor) as change:
        if Member.objects.filter(user=user).exists():
            raise Conflict(FieldError("", "You are a member already, so the link is still good for someone else"))
        Member.objects.create(tenant=change.tenant, user=user, role=role, created_at=change.time)
        details = {"role": role}
        if inviter:
            details["invited_by"] = inviter
        change.record("member.added", f"member:{user.email}", after=details)


def find_member(member_id: int) -> Member:
    member = Member.objects.select_related("user").filter(id=member_id).first()
    if member is None:
        raise Missing("member")
    return member


def set_role(actor: Actor, member_id: int, role: str | None) -> None:
    """Change a member's role. A role of None removes the member."""
    with audited_change(actor) as change:
        member = find_member(member_id)
        other_owners = Member.objects.filter(role="owner").exclude(id=member.id)
        if role != "owner" and not other_owners.exists():
            raise Conflict(FieldError("", "A tenant needs an owner. Make someone else one first"))

        subject = f"member:{member.user.email}"
        before = {"role": member.role}
        if role:
            change.record("member.role_changed", subject, before, after={"role": role})
        else:
            change.record("member.removed", subject, before)

        if role != "owner":
            # Otherwise a former owner could get back in with a link that they kept.
            _withdraw_invitations_by(actor, member.user)

        if role:
            Member.objects.filter(id=member.id).update(role=role)
        else:
            member.delete()
            delete_unused_accounts([member.user_id])


def keys_made_by(member: Member) -> QuerySet[Key]:
    return Key.objects.filter(created_by=actor_for(member.user, member.tenant_id).name).order_by("id")


def _withdraw_invitations_by(actor: Actor, inviter: User) -> None:
    inviter_name = actor_for(inviter, actor.tenant_id).name
    for invitation in Invitation.objects.filter(inviter=inviter_name):
        withdraw_invitation(actor, invitation.id)


def delete_unused_accounts(user_ids: list[int]) -> None:
    """Delete those of the accounts that no longer belong to any tenant. The operator's stays."""
    with scopes_disabled():
        accounts = User.objects.filter(id__in=user_ids, is_superuser=False)
        accounts.exclude(id__in=Member.objects.values("user")).delete()


def invite(actor: Actor, note: str, role: str) -> str:
    """Create an invitation, and return the token for its link. Only the token's hash is kept."""
    token = secrets.token_urlsafe(_INVITATION_TOKEN_BYTES)
    with audited_change(actor) as change:
        invitation = Invitation.objects.create(
            tenant=change.tenant,
            inviter=actor.name,
            note=note,
            role=role,
            digest=digest_of(token),
            expires_at=change.time + INVITATION_LIFE,
        )
        change.record("invitation.created", f"invitation:{invitation.id}", after={"note": note, "role": role})
    return token


def withdraw_invitation(actor: Actor, invitation_id: int) -> None:
    with audited_change(actor) as change:
        deleted, _ = Invitation.objects.filter(id=invitation_id).delete()
        if not deleted:
            raise Missing("invitation")
        change.record("invitation.withdrawn", f"invitation:{invitation_id}")


def open_invitation(token: str) -> Invitation | None:
    """The invitation that a token stands for, in any tenant, unless it is used or has expired."""
    with scopes_disabled():
        return (
            Invitation.objects.select_related("tenant")
            .filter(digest=digest_of(token), expires_at__gt=timezone.now())
            .first()
        )


def accept_invitation(invitation: Invitation, user: User) -> None:
    actor = actor_for(user, invitation.tenant_id)
    with scope(tenant=invitation.tenant_id), audited_change(actor):
        deleted, _ = Invitation.objects.filter(id=invitation.id).delete()
        if not deleted:
            raise Conflict(FieldError("", "This link has been used"))
        add_member(actor, user, invitation.role, invitation.inviter)
