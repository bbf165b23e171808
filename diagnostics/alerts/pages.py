from typing import Any

from django import forms
from django.http import HttpResponse

from diagnostics.alerts.channels import ChannelInfo, add_channel, find_channel, remove_channel
from diagnostics.alerts.deliveries import queue_test
from diagnostics.alerts.models import Channel, Delivery
from diagnostics.alerts.services import AlertInfo, alerts_for
from tenants.keys.roles import AUDITORS
from tenants.web.forms import Form
from tenants.web.settings import InSettings, Tab
from tenants.web.tables import Cell, Table, count, when

_MOST_ROWS = 200
_TONES = {"delivered": "good", "waiting": "warn", "failed": "bad"}


class Alerts(Tab):
    roles, title, adds = AUDITORS, "Alerts", ("Add a destination", "new-channel")
    intro = "The rules run every minute. An alert goes to each destination when it fires, and when it is resolved."

    def tables(self) -> dict[str, Table]:
        channels = Table(
            "Destinations", ["Destination", "Kind", "Added"], "Alerts show only on the overview.", minor=(2,)
        )
        for each in map(ChannelInfo.of, Channel.objects.order_by("id")):
            actions = self.actions(
                test=self.action("test-channel", each.id), remove=self.action("remove-channel", each.id)
            )
            channels.add(each.destination, each.kind, when(each.created_at), actions=actions)
        alerts = Table("Alerts", ["State", "Alert", "Fired", "Resolved"], "None has fired.", minor=(2, 3), shown=10)
        for alert in map(AlertInfo.of, alerts_for(self.role).order_by("-id")[:_MOST_ROWS]):
            state = Cell(alert.state, alert.state.capitalize(), tone="good" if alert.resolved_at else "bad")
            alerts.add(state, Cell(alert.summary, note=alert.words), when(alert.fired_at), when(alert.resolved_at))
        log = Table("Deliveries", ["State", "To", "Message", "Attempts", "Queued"], "None yet.", minor=(2, 4), shown=10)
        for row in Delivery.objects.select_related("channel").order_by("-id")[:_MOST_ROWS]:
            result = row.attempts[-1]["result"] if row.attempts else ""
            log.add(
                Cell(row.state, row.state.capitalize(), note=result, tone=_TONES[row.state]),
                ChannelInfo.of(row.channel).destination,
                row.payload["text"].splitlines()[0],
                count(len(row.attempts)),
                when(row.created_at),
            )
        return {"channels": channels, "alerts": alerts, "deliveries": log}


class NewChannel(InSettings):
    title, submit = "Add a destination", "Add"

    class form_class(Form):
        kind = forms.ChoiceField(choices=[("slack", "Slack"), ("webhook", "Signed webhook"), ("email", "Email")])
        address = forms.CharField(
            max_length=2000, help_text="An incoming webhook's URL, your own URL, or an email address."
        )

    def act(self, data: dict[str, Any]) -> HttpResponse:
        channel = add_channel(self.actor, **data)
        if channel.kind != "webhook" or channel.secret is None:
            return self.done(f"Alerts now go to {channel.destination}.")
        intro = "Check each message with a Standard Webhooks library and this secret. It is shown only now."
        return self.reveal("The webhook's secret", intro, {"Secret": channel.secret})


class _OneChannel(InSettings):
    def prepare(self) -> None:
        self.channel = find_channel(self.kwargs["id"])
        self.intro = self.intro.format(ChannelInfo.of(self.channel).destination)


class TestChannel(_OneChannel):
    title, submit, intro = "Send a test", "Send", "A test message goes to {}."

    def act(self, data: dict[str, Any]) -> HttpResponse:
        queue_test(self.channel)
        return self.done("The test is on its way. Its result shows under Deliveries.")


class RemoveChannel(_OneChannel):
    title, submit, is_dangerous, intro = "Remove a destination", "Remove", True, "No more alerts go to {}."

    def act(self, data: dict[str, Any]) -> HttpResponse:
        remove_channel(self.actor, self.channel.uid)
        return self.done("The destination is removed.")
