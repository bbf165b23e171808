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
MOST_CHANNELS = 20


class ChannelInfo(Struct):
    """`destination` is an email address, or a URL's host."""

    id: str
    kind: Literal["email", "webhook", "slack"]
    destination: str
    created_at: datetime

    @classmethod
    def of(cls, row: Channel) -> "ChannelInfo":
        kind: Any = row.kind
        return cls(str(row.uid), kind, row.address if kind == "email" else httpx2.URL(row.address).host, row.created_at)


class NewChannelInfo(ChannelInfo):
    """`secret` signs a webhook, and is shown this once."""

    secret: str | None


def add_channel(actor: Actor, kind: str, address: str) -> NewChannelInfo:
    try:
        _check_email(address) if kind == "email" else _check_url(address)
    except FieldError as field_error:
        raise Refused(field_error) from None
    with audited_change(actor) as change:
        if Channel.objects.count() >= MOST_CHANNELS:
            raise Conflict(FieldError("address", f"would pass the limit of {MOST_CHANNELS} destinations for a tenant"))
        info = ChannelInfo.of(
            Channel.objects.create(tenant=change.tenant, kind=kind, address=address, created_at=change.time)
        )
        change.record("alert_channel.added", f"alert_channel:{info.id}", after=info)
    secret = f"whsec_{base64.b64encode(webhooks.secret_of(info.id)).decode()}"
    return NewChannelInfo(**asdict(info), secret=None if kind == "email" else secret)


def find_channel(uid: UUID) -> Channel:
    if (channel := Channel.objects.filter(uid=uid).first()) is None:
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
        is_valid = url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16
    except (httpx2.InvalidURL, UnicodeError):
        is_valid = False
    if not is_valid:
        raise FieldError("address", "must be an http or https URL")
    # A name may come to resolve later. Each delivery checks it again.
    with suppress(OSError, UnicodeError):
        webhooks.addresses_of(url)
