"""Knows the names of erased users again, without storing them."""

from django.utils.crypto import salted_hmac

from holacache_client.rules.errors import FieldError
from tenants.errors import Refused
from tenants.keys.models import Key
from tenants.ledger.changes import Change
from tenants.privacy.models import ErasedUser

# What a key is bound to in place of its erased user. Its calls then name nobody.
ERASED = "_erased"


def note_erased(change: Change, name: str) -> None:
    ErasedUser.objects.get_or_create(tenant=change.tenant, digest=_digest_of(name))
    for key in Key.objects.exclude(user=None):
        if is_same_user(key.user, name):
            key.user = ERASED
            key.save(update_fields=["user"])


def is_same_user(stored: str | None, name: str) -> bool:
    """People type an email address in either case."""
    return stored is not None and stored.casefold() == name.casefold()


def without_erased(names: set[str]) -> set[str]:
    """For the tenant in scope."""
    digests = {name: _digest_of(name) for name in names - {ERASED}}
    erased = set(ErasedUser.objects.filter(digest__in=digests.values()).values_list("digest", flat=True))
    return {name for name, digest in digests.items() if digest not in erased}


def refuse_erased(user: str | None) -> None:
    """For whatever would store a user's name, other than a call."""
    if user and user != ERASED and not without_erased({user}):
        raise Refused(FieldError("user", "has been erased, and cannot be stored again"))


def _digest_of(name: str) -> str:
    return salted_hmac("erased user", name.casefold(), algorithm="sha256").hexdigest()
