"""Limits attempts to sign in or to reset a password, by email address and by network address."""

from datetime import timedelta

from django.conf import settings
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from tenants.members.models import Attempt

# Choices: how many attempts are allowed within the window.
WINDOW = timedelta(minutes=15)
_ATTEMPTS_PER_EMAIL = 5
# This is high, since a whole office may have one address.
_ATTEMPTS_PER_NETWORK_ADDRESS = 100


def network_address_of(request: HttpRequest) -> str:
    """The IP address that a request comes from."""
    is_behind_proxy = bool(settings.SECURE_PROXY_SSL_HEADER)
    if is_behind_proxy:
        # The TLS proxy adds the last address. Any before it are only the sender's own claim.
        forwarded_addresses = request.headers.get("X-Forwarded-For", "").split(",")
        if added_by_proxy := forwarded_addresses[-1].strip():
            return added_by_proxy
    peer_address: str = request.META.get("REMOTE_ADDR", "")
    return peer_address


class Throttle:
    """One attempt, which counts against both its email address and its network address."""

    def __init__(self, purpose: str, email: str, network_address: str) -> None:
        # These are hashed, because people type passwords into the wrong field.
        self._email_hash = _hashed(purpose, email)
        self._address_hash = _hashed(purpose, network_address)

    def admits(self) -> bool:
        """Whether the attempt is within both limits. It is stored first, so that many at once cannot all pass."""
        now = timezone.now()
        Attempt.objects.filter(time__lt=now - WINDOW).delete()
        stored = Attempt.objects.bulk_create(
            [Attempt(subject=self._email_hash, time=now), Attempt(subject=self._address_hash, time=now)]
        )
        self._own_rows = Attempt.objects.filter(id__in=[attempt.id for attempt in stored])
        is_within_limits = (
            _count_attempts(self._email_hash) <= _ATTEMPTS_PER_EMAIL
            and _count_attempts(self._address_hash) <= _ATTEMPTS_PER_NETWORK_ADDRESS
        )
        if not is_within_limits:
            self._own_rows.delete()
        return is_within_limits

    def forgive(self) -> None:
        """After a success, forget this attempt and all earlier ones for the email address."""
        self._own_rows.delete()
        Attempt.objects.filter(subject=self._email_hash).delete()


def end_lockout(purpose: str, email: str) -> None:
    Attempt.objects.filter(subject=_hashed(purpose, email)).delete()


def _hashed(purpose: str, text: str) -> str:
    return salted_hmac(purpose, text, algorithm="sha256").hexdigest()


def _count_attempts(subject: str) -> int:
    return Attempt.objects.filter(subject=subject).count()
