"""Settings: the Alerts tab, and the pages that add, test and remove a destination."""

from typing import Any

from django import forms
from django.http import HttpResponse

from diagnostics.alerts.channels import (
    LONGEST_ADDRESS,
    LONGEST_NAME,
    ChannelInfo,
    add_channel,
    find_channel,
    remove_channel,
)
from diagnostics.alerts.deliveries import queue_test
from diagnostics.alerts.models import Channel, Delivery
from diagnostics.alerts.services import AlertInfo, alerts_for
from holacache_client.rules.errors import FieldError
from tenants.keys.roles import AUDITORS
from tenants.web.forms import Form
from tenants.web.settings import InSettings, Tab
from tenants.web.tables import Cell, Table, count, when

# A choice: how many rows show before "Show all".
_ROWS_SHOWN = 10
_ALERT_TONES = {"firing": "bad", "resolved": "good"}
_DELIVERY_TONES = {"delivered": "good", "waiting": "warn", "failed": "bad"}


class Alerts(Tab):
    roles = AUDITORS
    title = "Alerts"
    adds = ("Add a destination", "new-channel")
    intro = "An alert goes to each destination when it fires, and when it is resolved."

    def tables(self) -> dict[str, Table]:
        return {"channels": self._channels(), "alerts": self._alerts(), "deliveries": self._deliveries()}

    def _channels(self) -> Table:
        headings = ["Destination", "Kind", "Added"]
        table = Table("Destinations", headings, "Alerts show only on the overview.", hidden_on_phone=(2,))
        for row in Channel.objects.order_by("id"):
            channel = ChannelInfo.of(row)
            test_url = self.action("test-channel", channel.id)
            remove_url = self.action("remove-channel", channel.id)
            actions = self.actions(test=test_url, remove=remove_url)
            table.add(channel.label, channel.kind, when(channel.created_at), actions=actions)
        return table

    def _alerts(self) -> Table:
        headings = ["State", "Alert", "Fired", "Resolved"]
        table = Table("Alerts", headings, "None has fired.", hidden_on_phone=(2, 3), shown=_ROWS_SHOWN)
        for row in alerts_for(self.role).order_by("-id"):
            alert = AlertInfo.of(row)
            table.add(
                Cell(alert.state, alert.state.capitalize(), tone=_ALERT_TONES[alert.state]),
                Cell(alert.summary, note=alert.words),
                when(alert.fired_at),
                when(alert.resolved_at),
            )
        return table

    def _deliveries(self) -> Table:
        headings = ["State", "To", "Message", "Attempts", "Queued"]
        table = Table("Deliveries", headings, "None yet.", hidden_on_phone=(2, 4), shown=_ROWS_SHOWN)
        for delivery in Delivery.objects.select_related("channel").order_by("-id"):
            last_result = ""
            if delivery.attempts:
                last_result = delivery.attempts[-1]["result"]
            first_line = delivery.payload["text"].splitlines()[0]
            tone = _DELIVERY_TONES[delivery.state]
            table.add(
                Cell(delivery.state, delivery.state.capitalize(), note=last_result, tone=tone),
                ChannelInfo.of(delivery.channel).label,
                first_line,
                count(len(delivery.attempts)),
                when(delivery.created_at),
            )
        return table


class NewChannel(InSettings):
    title = "Add a destination"
    submit = "Add"

    class form_class(Form):
        kind = forms.ChoiceField(choices=[("slack", "Slack"), ("webhook", "Signed webhook"), ("email", "Email")])
        address = forms.CharField(
            max_length=LONGEST_ADDRESS, help_text="An incoming webhook's URL, your own URL, or an email address."
        )
        name = forms.CharField(required=False, max_length=LONGEST_NAME, help_text="To tell it from others.")

    def act(self, data: dict[str, Any]) -> HttpResponse:
        if Channel.objects.filter(kind=data["kind"], address=data["address"]).exists():
            raise FieldError("address", "is a destination already")
        channel = add_channel(self.actor, **data)
        if channel.kind != "webhook" or channel.secret is None:
            return self.done(f"Alerts now go to {channel.label}.")
        intro = "Check each message with a Standard Webhooks library and this secret. It is shown only now."
        return self.reveal("The webhook's secret", intro, {"Secret": channel.secret})


class _OneChannel(InSettings):
    """A page about one channel. Its destination fills the `{}` in `intro`."""

    def prepare(self) -> None:
        self.channel = find_channel(self.kwargs["id"])
        self.intro = self.intro.format(ChannelInfo.of(self.channel).label)


class TestChannel(_OneChannel):
    title = "Send a test"
    submit = "Send"
    intro = "A test message goes to {}."

    def act(self, data: dict[str, Any]) -> HttpResponse:
        queue_test(self.channel)
        return self.done("The test is on its way. Its result shows under Deliveries.")


class RemoveChannel(_OneChannel):
    title = "Remove a destination"
    submit = "Remove"
    is_dangerous = True
    intro = "No more alerts go to {}. Its waiting messages and its log of deliveries go too."

    def act(self, data: dict[str, Any]) -> HttpResponse:
        remove_channel(self.actor, self.channel.uid)
        return self.done("The destination is removed.")
