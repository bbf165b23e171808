"""Teams, users and releases."""

import json
from collections import Counter
from datetime import timedelta
from itertools import combinations
from random import Random

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from diagnostics.alerts.services import check_alerts
from diagnostics.storage.models.events import EventRow, Series, WorkspaceCursor
from diagnostics.storage.models.labels import Label
from tests.clock import stopped_at
from tests.organisation import SONNET, at, event, faults, unzipped
from tests.otlp import JSON, Exporter, log

ANN = "ann+code@example.com"


def groups(tenant, labels, **filters):
    found = tenant.summary(group_by=",".join(labels), **filters)["groups"]
    return {tuple(group[label] for label in labels): group["tokens"]["cache_read"] for group in found}


def test_every_grouping_under_every_filter_agrees_with_the_events(acme):
    rng = Random(3)
    choices = {"team": ["t", "u", None], "user": ["a", "b", None], "release": ["1+x", "2", None], "agent": ["x", "y"]}
    events = [
        event(
            rng.randrange(9 * 86400),
            read=rng.randrange(1, 99),
            **{name: rng.choice(each) for name, each in choices.items()},
        )
        for _ in range(150)
    ]
    # First with no labels, which the second report then adds.
    acme.report(*(each | dict.fromkeys(("team", "user", "release")) for each in events[:50]))
    acme.run_job()
    acme.report(*events)
    period = {"from": at(5000), "to": at(8 * 86400 + 100)}
    for labels in [*combinations(choices, 1), *combinations(choices, 2)]:
        for filters in ({}, {"team": "t"}, {"user": "a"}, {"release": "1+x"}, {"team": "u", "user": "b", "agent": "x"}):
            if {"user", "release"} <= {*labels, *filters}:
                continue
            expected = Counter()
            for each in events:
                if period["from"] <= each["time"] < period["to"] and filters.items() <= each.items():
                    expected[tuple(each[label] for label in labels)] += each["usage"]["cache_read"]
            assert groups(acme, labels, **filters, **period) == expected, (labels, filters)
    assert len(acme.owner.all_of("events", user="a")) == sum(each["user"] == "a" for each in events)
    assert "release" in faults(acme.owner.send("GET", "summary", group_by="user,release"))


def test_people_and_releases_make_no_series_and_filter_a_long_run(acme):
    calls = [
        event(n, read=1, agent="a", seat="s", run="r", team="tu"[n % 2], user=f"u{n}", release=f"{n}")
        for n in range(120)
    ]
    acme.report(*calls)
    acme.run_job()
    with acme.scope():
        assert Series.objects.count() == 1
    assert [run["calls"] for run in acme.owner.all_of("runs", team="t")] == [60]


def test_a_bound_key_labels_what_it_sends_and_keeps_its_user_out_of_the_ledger(acme):
    key = acme.key("reporter", team="platform", user=ANN)
    answer = key.post("events", {"events": [event(read=1), event(read=1, team="other")]})
    assert [(each["index"], each["field"]) for each in answer["rejected"]] == [(1, "team")]
    assert groups(acme, ("team", "user")) == {("platform", ANN): 1}
    assert ANN not in json.dumps(acme.owner.all_of("audit"))


def test_an_email_is_kept_only_after_the_workspace_opts_in(acme):
    def send(number):
        call = {"event.name": "gen_ai.client.inference.operation.details", "gen_ai.operation.name": "chat"}
        call |= {"gen_ai.request.model": "m1", "gen_ai.response.id": f"msg_{number}", "gen_ai.usage.input_tokens": 5}
        people = {"user.email": ANN, "team.id": "Data Platform", "service.version": "2.1+7"}
        Exporter(acme.agent.key, JSON).send("logs", log(call | people))

    send(1)
    acme.owner.put("workspaces/prod", {"record_emails": True})
    send(2)
    stored = {each["id"]: (each["team"], each.get("user"), each["release"]) for each in acme.owner.all_of("events")}
    assert stored == {"msg_1": ("Data-Platform", None, "2.1+7"), "msg_2": ("Data-Platform", ANN, "2.1+7")}
    assert acme.owner.all_of("audit")[-1]["after"]["record_emails"] is True


def test_an_erased_user_is_in_no_table_and_does_not_come_back(acme):
    calls = [event(read=10**6, user=user, team="t", time=timezone.now().isoformat(), **SONNET) for user in (ANN, "bob")]
    acme.report(*calls)
    key = acme.key("reporter", user=ANN)
    acme.owner.post("budgets", {"monthly_usd": "0.01", "user": ANN})
    acme.owner.post("alert-channels", {"kind": "slack", "address": "https://hooks.example/x"})
    acme.owner.post("replays", {"settings": {}, "user": ANN})
    before = acme.summary()
    with acme.scope():
        check_alerts(acme.id)
    assert ANN in json.dumps(acme.owner.all_of("alerts"))

    acme.owner.ok("DELETE", f"users/{ANN.upper()}")
    acme.report(*calls)
    acme.report(calls[0], through=key)
    acme.report(calls[0], through=acme.new_workspace("other"))
    assert "user" in faults(acme.owner.send("POST", "budgets", {"monthly_usd": "1", "user": ANN}))
    assert acme.summary(workspace="prod") == before
    assert groups(acme, ("team", "user")) == {("t", None): 2 * 10**6, ("t", "bob"): 10**6}
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT * FROM {table}")
            assert ANN not in str(cursor.fetchall()), table
    assert not any(ANN.encode() in content for content in unzipped(acme.owner.download("export")).values())


def test_a_name_is_erased_as_it_was_typed(acme):
    acme.report(event(read=1, user="Ann-Lee"))
    acme.owner.ok("DELETE", "users/Ann%20Lee")
    assert groups(acme, ("user",)) == {(None,): 1}


@pytest.mark.parametrize("ends", ["by age", "with its model"])
def test_labelled_figures_go_when_the_others_do(acme, ends):
    acme.report(event(read=1, team="t", user="ann"))
    acme.run_job()
    if ends == "by age":
        with stopped_at(timezone.now() + timedelta(days=900)):
            acme.purge()
        with acme.scope():
            assert not Label.objects.exists()
    else:
        acme.member("owner").submit("models/delete?provider=acme&model=m1")
    assert groups(acme, ("team", "user")) == {}


def test_a_purged_name_is_stored_again(acme):
    acme.report(event(read=1, user="ann"))
    acme.run_job()
    with stopped_at(timezone.now() + timedelta(days=900)):
        acme.purge()
        acme.report(event(read=2, user="ann", time=timezone.now().isoformat()))
    with acme.scope():
        assert Label.objects.get().id == EventRow.objects.get().user_id


def test_known_names_cost_no_look_up_until_another_process_changes_them(acme):
    def look_ups():
        with CaptureQueriesContext(connection) as queries:
            acme.report(event(read=1, team="t", user="ann"))
        return sum("FROM diagnostics_label " in query["sql"] for query in queries)

    look_ups()
    assert look_ups() == 0
    with acme.scope():
        WorkspaceCursor.objects.update(labels_stamp=1)
    assert [look_ups(), look_ups()] == [2, 0]
    assert groups(acme, ("team", "user")) == {("t", "ann"): 4}


def test_a_name_whose_batch_was_rolled_back_is_stored_again(acme):
    acme.report(event(read=1, user="ann"))
    with transaction.atomic():
        acme.report(event(read=10, user="bob"))
        transaction.set_rollback(True)
    acme.report(event(read=100, user="cy"))
    acme.report(event(read=1000, user="bob"))
    assert groups(acme, ("user",)) == {("ann",): 1, ("cy",): 100, ("bob",): 1000}


@pytest.mark.parametrize(("dimension", "batches"), [("user", ("abc", "defg", "ah")), ("team", ("abcdefg", "ah"))])
def test_names_past_the_cap_share_one_value_whichever_batch_brings_them(acme, settings, dimension, batches):
    settings.MAX_SERIES = 1
    for names in batches:
        acme.report(*(event(read=1, **{dimension: name}) for name in names))
    assert groups(acme, (dimension,)) == {("a",): 2, ("b",): 1, ("c",): 1, ("d",): 1, ("e",): 1, ("_other",): 3}
