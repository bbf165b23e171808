"""The routes for alerts, their channels and their deliveries."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from diagnostics.alerts.channels import (
    KINDS,
    LONGEST_ADDRESS,
    LONGEST_NAME,
    ChannelInfo,
    NewChannelInfo,
    add_channel,
    find_channel,
    remove_channel,
)
from diagnostics.alerts.deliveries import queue_test
from diagnostics.alerts.models import Channel, Delivery
from diagnostics.alerts.services import AlertInfo, alerts_for
from tenants.api.fields import Choice, Input, Text
from tenants.api.pagination import Page, PageQuery, paginate
from tenants.api.views import TenantView, endpoint
from tenants.keys.roles import AUDITORS, READERS, WRITERS


class AlertQuery(PageQuery):
    state = Choice(("firing", "resolved"), required=False)


class NewChannel(Input):
    kind = Choice(KINDS)
    address = Text(max_length=LONGEST_ADDRESS, help_text="An email address, or a URL.")
    name = Text(required=False, max_length=LONGEST_NAME, help_text="To tell it from others.")


class DeliveryInfo(Struct):
    """Each of `attempts` has a `time` and a `result`."""

    id: str
    channel: str
    type: str
    state: Literal["waiting", "delivered", "failed"]
    attempts: list[dict[str, str]]
    created_at: datetime

    @classmethod
    def of(cls, row: Delivery) -> "DeliveryInfo":
        state: Any = row.state
        return cls(str(row.uid), str(row.channel.uid), row.payload["type"], state, row.attempts, row.created_at)


class Alerts(TenantView):
    @endpoint(READERS, query=AlertQuery)
    def get(self) -> Page[AlertInfo]:
        """List alerts, oldest first."""
        alerts = alerts_for(self.caller.role)
        if state := self.query.get("state"):
            wants_firing = state == "firing"
            alerts = alerts.filter(resolved_at__isnull=wants_firing)
        return paginate(self, alerts, AlertInfo.of)


class Channels(TenantView):
    @endpoint(AUDITORS, query=PageQuery)
    def get(self) -> Page[ChannelInfo]:
        """List where alerts go."""
        return paginate(self, Channel.objects.all(), ChannelInfo.of)

    @endpoint(WRITERS, body=NewChannel, status=201, refusals=(409,))
    def post(self) -> NewChannelInfo:
        """Send alerts to an email address, a webhook or Slack."""
        return add_channel(self.caller.actor, **self.body)


class OneChannel(TenantView):
    @endpoint(WRITERS, status=204)
    def delete(self) -> None:
        """Stop sending alerts there."""
        remove_channel(self.caller.actor, self.kwargs["id"])


class ChannelTest(TenantView):
    @endpoint(WRITERS, status=202)
    def post(self) -> DeliveryInfo:
        """Send a test message."""
        return DeliveryInfo.of(queue_test(find_channel(self.kwargs["id"])))


class Deliveries(TenantView):
    @endpoint(AUDITORS, query=PageQuery)
    def get(self) -> Page[DeliveryInfo]:
        """List deliveries and their attempts, oldest first."""
        return paginate(self, Delivery.objects.select_related("channel"), DeliveryInfo.of)
