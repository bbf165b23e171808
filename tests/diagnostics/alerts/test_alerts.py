import json
from datetime import timedelta
from ipaddress import ip_address, ip_network

import pytest
from django.utils import timezone
from standardwebhooks import Webhook

from diagnostics.alerts import webhooks
from diagnostics.alerts.deliveries import claim_due, deliver
from diagnostics.alerts.services import check_alerts
from tests.client.fakes.http import LocalServer
from tests.clock import stopped_at
from tests.organisation import M1_PRICE, SONNET, event, faults
from tests.waiting import eventually


class Receiver(LocalServer):
    def __init__(self):
        self.received, self.answers = [], []

    def answer(self, path, headers, content):
        self.received.append((dict(headers), content))
        return self.answers.pop(0) if self.answers else (200, {}, b"")


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def names(monkeypatch, settings):
    """The only resolver. Of this machine, only 127.0.0.1 is allowed."""
    table = {"hooks.example": ["127.0.0.1"]}
    monkeypatch.setattr(webhooks, "resolve", lambda host: table.get(host, [host]))
    settings.WEBHOOK_NETWORKS = [ip_network("127.0.0.1")]
    return table


def calls(hours_ago, count=60, **fields):
    time = timezone.now() - timedelta(hours=hours_ago)
    return [event(time=time.isoformat(), agent="mira", **SONNET | fields) for _ in range(count)]


def firing(organisation, *events):
    organisation.report(*events)
    organisation.run_job()
    with organisation.scope():
        for _ in range(2):
            check_alerts(organisation.id)
    return {alert["kind"]: alert for alert in organisation.owner.all_of("alerts", state="firing")}


def later(**span):
    return stopped_at(timezone.now() + timedelta(**span))


def deliver_all():
    while delivery := claim_due():
        deliver(delivery)


def test_a_drop_and_a_loss_fire_once_with_cause_and_cost_and_resolve(acme):
    acme.consent()
    assert firing(acme, *calls(30, read=10_000)) == {}
    alerts = firing(acme, *calls(0, write=10_000, invalidation_reason="instructions"))
    assert {kind: alert["cost_usd"] for kind, alert in alerts.items()} == {
        "share_drop": "2.07",
        "negative_savings": "0.45",
    }
    assert all(alert["cause"].startswith("Instructions changed") for alert in alerts.values())
    assert "fell from 100% to 0%" in acme.member("viewer").read("")
    with later(hours=26):
        assert list(firing(acme)) == ["share_drop"]
        assert firing(acme, *calls(0, read=10_000)) == {}
    assert [alert["state"] for alert in acme.owner.all_of("alerts")] == ["resolved"] * 2


def test_calls_from_before_a_drop_do_not_resolve_it(acme):
    acme.consent()
    assert list(firing(acme, *calls(5, 900, read=10_000), *calls(0, write=10_000))) == ["share_drop"]
    with later(hours=3):
        assert list(firing(acme)) == ["share_drop"]


def test_a_violation_is_shown_to_auditors_alone(acme):
    assert "had anthropic cache 5 tokens" in firing(acme, *calls(0, 1, write=5))["consent_violation"]["summary"]
    assert acme.key("viewer").all_of("alerts") == []
    with later(hours=26):
        assert firing(acme) == {}


def test_a_lapse_silence_and_unpriced_calls_fire_until_they_are_put_right(acme):
    acme.consent(expires_at=(timezone.now() + timedelta(days=3)).isoformat())
    daily = [each for day in range(2, 9) for each in calls(24 * day, 1, read=5, provider="acme", model="m1")]
    assert set(firing(acme, *daily)) == {"consent_lapsing", "agent_silent", "unpriced"}
    acme.consent()
    acme.owner.post("prices", M1_PRICE)
    assert firing(acme, *calls(0, 1, read=5)) == {}


def test_an_alert_goes_out_signed_to_each_destination_and_is_tried_again(acme, receiver, names, settings, mailoutbox):
    settings.SENDS_EMAIL = True
    url = receiver.url.replace("127.0.0.1", "hooks.example")
    secret = acme.owner.post("alert-channels", {"kind": "webhook", "address": f"{url}/t0ken"})["secret"]
    acme.owner.post("alert-channels", {"kind": "slack", "address": f"{url}/t0ken"})
    acme.owner.post("alert-channels", {"kind": "email", "address": "ops@acme.example"})
    receiver.answers = [(500, {}, b"")]
    firing(acme, *calls(0, 1, write=5))
    deliver_all()
    assert (len(receiver.received), "beyond consent" in mailoutbox[0].subject) == (2, True)
    with later(seconds=6):
        deliver_all()

    (first, _), (_, slack), (headers, body) = receiver.received
    assert (headers["webhook-id"], headers["Host"]) == (first["webhook-id"], url.removeprefix("http://"))
    assert Webhook(secret).verify(body, headers)["data"]["kind"] == "consent_violation"
    assert json.loads(slack)["text"].startswith("mira had anthropic cache")
    log = [[attempt["result"] for attempt in each["attempts"]] for each in acme.owner.all_of("alert-deliveries")]
    assert log == [["HTTP 500", "HTTP 200"], ["HTTP 200"], ["sent"]]
    assert "t0ken" not in json.dumps([acme.owner.get(path) for path in ("alert-channels", "audit")])


def test_a_webhook_goes_only_where_it_may_at_the_time_and_follows_no_redirect(acme, receiver, names, settings):
    address = receiver.url.replace("127.0.0.1", "hooks.example")
    channel = acme.owner.post("alert-channels", {"kind": "webhook", "address": address})["id"]
    acme.owner.post(f"alert-channels/{channel}/test")
    receiver.answers = [(307, {"Location": f"{receiver.url}/elsewhere"}, b"")]
    deliver_all()
    settings.WEBHOOK_NETWORKS = []
    for day in range(1, 9):
        with later(days=day):
            deliver_all()
    (delivery,) = acme.owner.all_of("alert-deliveries")
    results = [attempt["result"][:11] for attempt in delivery["attempts"]]
    assert (delivery["state"], results, len(receiver.received)) == ("failed", ["HTTP 307", *["refused: it"] * 6], 1)
    for bad, cause in ((address, "private network"), (receiver.url, "private network"), ("file:///x", "http or https")):
        assert cause in faults(acme.owner.send("POST", "alert-channels", {"kind": "slack", "address": bad}))["address"]


def test_which_addresses_count_as_private():
    """Nothing is dialled here."""
    private = "127.0.0.2 10.0.0.1 192.168.0.1 100.64.0.1 0.0.0.0 224.0.0.1"
    private += " ::1 :: fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1"
    assert [text for text in private.split() if webhooks.is_allowed(ip_address(text))] == []
    assert webhooks.is_allowed(ip_address("192.0.3.1"))


def test_the_running_server_delivers(live_tenant, receiver):
    channel = live_tenant.owner.post("alert-channels", json={"kind": "webhook", "address": receiver.url}).json()
    live_tenant.owner.post(f"alert-channels/{channel['id']}/test")
    ((headers, body),) = eventually(lambda: receiver.received)
    assert Webhook(channel["secret"]).verify(body, headers)["type"] == "alert.test"


def test_resolved_waits_for_a_fired_that_failed(acme, receiver, names):
    acme.owner.post("alert-channels", {"kind": "webhook", "address": receiver.url})
    firing(acme, *calls(0, 1, model="m1", provider="acme", uncached=5))
    receiver.answers.append((500, {}, b""))
    deliver_all()
    acme.owner.post("prices", M1_PRICE)
    assert firing(acme, *calls(0, 1, uncached=5)) == {}
    deliver_all()
    with later(minutes=1):
        deliver_all()
    assert [json.loads(body)["type"] for _, body in receiver.received] == ["alert.fired"] * 2 + ["alert.resolved"]


def test_a_consent_that_lapses_is_announced_as_lapsed(acme, receiver, names):
    acme.owner.post("alert-channels", {"kind": "webhook", "address": receiver.url})
    acme.consent(expires_at=(timezone.now() + timedelta(days=2)).isoformat())
    states = []
    for days in (0, 3, 4, 40):
        with later(days=days):
            states.append("consent_lapsing" in firing(acme, *calls(0, 1, uncached=5)))
            deliver_all()
    texts = [json.loads(body)["text"] for _, body in receiver.received]
    assert [text.split(" on ")[0] for text in texts] == [
        "The consent for anthropic lapses",
        "The consent for anthropic has lapsed,",
    ]
    assert states == [True, True, True, False]


def test_two_hooks_on_one_host_are_told_apart(acme):
    acme.owner.post("alert-channels", {"kind": "slack", "address": "https://hooks.example/a", "name": "Platform"})
    unnamed = acme.owner.post("alert-channels", {"kind": "slack", "address": "https://hooks.example/b"})
    page = acme.member("owner").read("settings/alerts")
    assert "hooks.example (Platform)" in page
    assert f"hooks.example ({unnamed['id'][:6]})" in page


def test_a_group_of_violations_is_announced_again_when_it_grows(acme):
    def group_after(agents):
        violations = [
            each | {"agent": f"a{number}"} for number in agents for each in calls(0, 1, write=5, requested=True)
        ]
        firing(acme, *violations)
        return [alert["summary"] for alert in acme.owner.all_of("alerts") if "group" in alert["labels"]]

    assert group_after(range(12)) == ["2 more seats cached beyond consent."]
    assert group_after(range(12, 15)) == ["5 more seats cached beyond consent."]
