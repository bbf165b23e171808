"""Adding and removing the destinations of a tenant's alerts."""

import base64
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

import httpx2
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from msgspec import Struct
from msgspec.structs import asdict

from diagnostics.alerts import webhooks
from diagnostics.alerts.models import Channel
from holacache_client.rules.errors import FieldError
from tenants.errors import Conflict, Missing, Refused
from tenants.ledger.changes import Actor, audited_change

KINDS = ("email", "webhook", "slack")
# Choices: the most channels of one tenant, and the most characters in an address.
MOST_CHANNELS = 20
LONGEST_ADDRESS = 2000
LONGEST_NAME = 100
_SHORT_ID_LENGTH = 6
# A TCP port has 16 bits.
_HIGHEST_PORT = 65535


class ChannelInfo(Struct):
    """`destination` is an email address, or a URL's host."""

    id: str
    kind: Literal["email", "webhook", "slack"]
    destination: str
    created_at: datetime
    name: str | None

    @property
    def label(self) -> str:
        """Tells it from other hooks on the same host."""
        if self.kind == "email" and not self.name:
            return self.destination
        return f"{self.destination} ({self.name or self.id[:_SHORT_ID_LENGTH]})"

    @classmethod
    def of(cls, row: Channel) -> "ChannelInfo":
        kind: Any = row.kind
        destination = row.address
        if kind != "email":
            # The rest of a URL may be a secret.
            destination = httpx2.URL(row.address).host
        return cls(str(row.uid), kind, destination, row.created_at, row.name)


class NewChannelInfo(ChannelInfo):
    """`secret` signs a webhook, and is shown this once."""

    secret: str | None


def add_channel(actor: Actor, kind: str, address: str, name: str | None = None) -> NewChannelInfo:
    try:
        if kind == "email":
            _check_email(address)
        else:
            _check_url(address)
    except FieldError as field_error:
        raise Refused(field_error) from None
    with audited_change(actor) as change:
        if Channel.objects.count() >= MOST_CHANNELS:
            raise Conflict(FieldError("address", f"would pass the limit of {MOST_CHANNELS} destinations for a tenant"))
        channel = Channel.objects.create(
            tenant=change.tenant, kind=kind, address=address, name=name or None, created_at=change.time
        )
        info = ChannelInfo.of(channel)
        change.record("alert_channel.added", f"alert_channel:{info.id}", after=info)
    secret = None
    if kind != "email":
        # The form in which Standard Webhooks libraries take a secret.
        secret = f"whsec_{base64.b64encode(webhooks.secret_of(info.id)).decode()}"
    return NewChannelInfo(**asdict(info), secret=secret)


def find_channel(uid: UUID) -> Channel:
    channel = Channel.objects.filter(uid=uid).first()
    if channel is None:
        raise Missing("id")
    return channel


def remove_channel(actor: Actor, uid: UUID) -> None:
    with audited_change(actor) as change:
        channel = find_channel(uid)
        change.record("alert_channel.removed", f"alert_channel:{uid}", before=ChannelInfo.of(channel))
        channel.delete()


def _check_email(address: str) -> None:
    if not settings.SENDS_EMAIL:
        raise FieldError("kind", "cannot be email until the operator sets HOLACACHE_EMAIL_URL")
    try:
        validate_email(address)
    except ValidationError:
        raise FieldError("address", "must be an email address") from None


def _check_url(address: str) -> None:
    try:
        url = httpx2.URL(address)
        is_valid = url.scheme in ("http", "https") and url.host and (url.port or 0) <= _HIGHEST_PORT
    except (httpx2.InvalidURL, UnicodeError):
        is_valid = False
    if not is_valid:
        raise FieldError("address", "must be an http or https URL")
    # This refuses a private address. A name that does not resolve yet is accepted, since each delivery checks again.
    with suppress(OSError, UnicodeError):
        webhooks.addresses_of(url)
