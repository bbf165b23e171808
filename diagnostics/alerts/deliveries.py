"""Sends what is due, and tries again later what did not arrive."""

import html
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import httpx2
import msgspec
from django.conf import settings
from django.core.mail import send_mail
from django.utils import timezone
from django_scopes import scope, scopes_disabled

from diagnostics.alerts import webhooks
from diagnostics.alerts.models import Alert, Channel, Delivery
from holacache_client.rules.errors import FieldError

_PAUSES = [timedelta(seconds=seconds) for seconds in (5, 60, 300, 1800, 7200, 28800)]
# Longer than an attempt takes. If the worker dies in one, the delivery is due again after this.
_CLAIM = timedelta(minutes=2)


def queue_deliveries(
    channels: Iterable[Channel], kind: str, text: str, data: Any, alert: Alert | None = None
) -> list[Delivery]:
    now = timezone.now()
    payload = msgspec.to_builtins({"type": kind, "timestamp": now, "text": text, "data": data})
    fields = {"alert": alert, "payload": payload, "due_at": now, "created_at": now}
    return [Delivery.objects.create(tenant_id=channel.tenant_id, channel=channel, **fields) for channel in channels]


def queue_test(channel: Channel) -> Delivery:
    return queue_deliveries([channel], "alert.test", "This is a test of holacache's alerts.", None)[0]


def claim_due() -> Delivery | None:
    """Of any tenant."""
    with scopes_disabled():
        due = Delivery.objects.filter(due_at__lte=(now := timezone.now()))
        first = due.select_related("channel").order_by("due_at", "id").first()
        return first if first and due.filter(id=first.id).update(due_at=now + _CLAIM) else None


def deliver(delivery: Delivery) -> None:
    now, (has_arrived, result) = timezone.now(), _attempt(delivery)
    attempts = [*delivery.attempts, {"time": now.isoformat(), "result": result}]
    state = "delivered" if has_arrived else "waiting" if len(attempts) <= len(_PAUSES) else "failed"
    with scope(tenant=delivery.tenant_id):
        due_at = now + _PAUSES[len(attempts) - 1] if state == "waiting" else None
        Delivery.objects.filter(id=delivery.id).update(attempts=attempts, state=state, due_at=due_at)


def _attempt(delivery: Delivery) -> tuple[bool, str]:
    """The result quotes nothing that the other side said."""
    channel, text = delivery.channel, delivery.payload["text"]
    try:
        if channel.kind == "email":
            send_mail(f"[holacache] {text.splitlines()[0]}"[:200], text, settings.DEFAULT_FROM_EMAIL, [channel.address])
            return True, "sent"
        # Slack takes these three for markup, and no other escape.
        slack = {"text": html.escape(text, quote=False), "mrkdwn": False}
        body = msgspec.json.encode(slack if channel.kind == "slack" else delivery.payload)
        secret, sent_at = webhooks.secret_of(str(channel.uid)), int(timezone.now().timestamp())
        status = webhooks.post(
            channel.address, body, webhooks.signed_headers(secret, f"msg_{delivery.uid.hex}", sent_at, body)
        )
    except FieldError as field_error:
        return False, f"refused: it {field_error.detail}"
    except (OSError, UnicodeError, httpx2.HTTPError) as error:
        return False, f"not reached ({type(error).__name__})"
    return 200 <= status < 300, f"HTTP {status}"
