"""Sends what is due, and tries again later what did not arrive."""

import html
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, NamedTuple

import httpx2
import msgspec
from django.conf import settings
from django.core.mail import send_mail
from django.db.models import Exists, OuterRef
from django.utils import timezone
from django_scopes import scope, scopes_disabled

from diagnostics.alerts import webhooks
from diagnostics.alerts.models import Alert, Channel, Delivery
from holacache_client.rules.errors import FieldError

# A choice, which docs/alerts.md states: the pause before each retry.
_RETRY_PAUSES = (
    timedelta(seconds=5),
    timedelta(minutes=1),
    timedelta(minutes=5),
    timedelta(minutes=30),
    timedelta(hours=2),
    timedelta(hours=8),
)
# Longer than an attempt takes. If the worker dies in one, the delivery is due again after this.
_CLAIM_LASTS = timedelta(minutes=2)
# A choice: an email's subject is cut to this many characters.
_LONGEST_SUBJECT = 200


class _Attempt(NamedTuple):
    has_arrived: bool
    # For the log of deliveries. It quotes nothing that the other side said.
    result: str


def queue_deliveries(
    channels: Iterable[Channel], message_type: str, text: str, data: Any, alert: Alert | None = None
) -> list[Delivery]:
    """Queue one message for each of the channels."""
    now = timezone.now()
    payload = msgspec.to_builtins({"type": message_type, "timestamp": now, "text": text, "data": data})
    fields = {"alert": alert, "payload": payload, "due_at": now, "created_at": now}
    return [Delivery.objects.create(tenant_id=channel.tenant_id, channel=channel, **fields) for channel in channels]


def queue_test(channel: Channel) -> Delivery:
    (delivery,) = queue_deliveries([channel], "alert.test", "This is a test of holacache's alerts.", data=None)
    return delivery


def claim_due() -> Delivery | None:
    """Claim the delivery, of any tenant, that has been due longest. None if another worker took it first."""
    with scopes_disabled():
        now = timezone.now()
        due = Delivery.objects.filter(due_at__lte=now)
        # "Resolved" waits for "fired", and a second firing for the first one's end.
        earlier = Delivery.objects.filter(
            channel=OuterRef("channel"),
            alert__kind=OuterRef("alert__kind"),
            alert__subject=OuterRef("alert__subject"),
            due_at__isnull=False,
            id__lt=OuterRef("id"),
        )
        first = due.exclude(Exists(earlier)).select_related("channel").order_by("due_at", "id").first()
        if first is None:
            return None
        still_due = due.filter(id=first.id)
        if still_due.update(due_at=now + _CLAIM_LASTS):
            return first
        return None


def deliver(delivery: Delivery) -> None:
    """Make one attempt and record it. If it fails and a retry is left, schedule that."""
    now = timezone.now()
    attempt = _attempt(delivery)
    earlier_attempts = len(delivery.attempts)
    due_at = None
    if attempt.has_arrived:
        state = "delivered"
    elif earlier_attempts < len(_RETRY_PAUSES):
        state = "waiting"
        due_at = now + _RETRY_PAUSES[earlier_attempts]
    else:
        state = "failed"
    attempts = [*delivery.attempts, {"time": now.isoformat(), "result": attempt.result}]
    with scope(tenant=delivery.tenant_id):
        Delivery.objects.filter(id=delivery.id).update(attempts=attempts, state=state, due_at=due_at)


def _attempt(delivery: Delivery) -> _Attempt:
    try:
        if delivery.channel.kind == "email":
            return _send_email(delivery)
        return _post_webhook(delivery)
    except FieldError as field_error:
        return _Attempt(has_arrived=False, result=f"refused: it {field_error.detail}")
    except (OSError, UnicodeError, httpx2.HTTPError) as error:
        return _Attempt(has_arrived=False, result=f"not reached ({type(error).__name__})")


def _send_email(delivery: Delivery) -> _Attempt:
    text = delivery.payload["text"]
    subject = f"[holacache] {text.splitlines()[0]}"
    send_mail(subject[:_LONGEST_SUBJECT], text, settings.DEFAULT_FROM_EMAIL, [delivery.channel.address])
    return _Attempt(has_arrived=True, result="sent")


def _post_webhook(delivery: Delivery) -> _Attempt:
    channel = delivery.channel
    message = delivery.payload
    if channel.kind == "slack":
        # Slack takes &, < and > for markup, and knows no escape for quotes.
        message = {"text": html.escape(delivery.payload["text"], quote=False), "mrkdwn": False}
    body = msgspec.json.encode(message)
    secret = webhooks.secret_of(str(channel.uid))
    sent_at = int(timezone.now().timestamp())
    headers = webhooks.signed_headers(secret, f"msg_{delivery.uid.hex}", sent_at, body)
    status = webhooks.post(channel.address, body, headers)
    return _Attempt(has_arrived=httpx2.codes.is_success(status), result=f"HTTP {status}")
