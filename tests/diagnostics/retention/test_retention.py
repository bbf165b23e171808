import json
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from diagnostics.ingest.services import ingest
from diagnostics.retention import deletion, purge
from diagnostics.retention.receipts import note_purged
from diagnostics.storage.models.events import WorkspaceCursor
from holacache.audit.verify import verify_export
from tenants.errors import Missing
from tenants.members.services import actor_for, set_role
from tenants.models import Member, Workspace
from tests.clock import stopped_at
from tests.diagnostics.dashboard.test_pages import furnish
from tests.organisation import M1_PRICE, Organisation, event, faults, unzipped


def later(days):
    return stopped_at(timezone.now() + timedelta(days=days))


def raw_events(organisation):
    return len(organisation.owner.all_of("events"))


def row_counts():
    """Of every table, whichever app it is of. A session names no tenant."""
    counts = {}
    with connection.cursor() as cursor:
        for table in set(connection.introspection.table_names()) - {"django_session"}:
            cursor.execute(f"SELECT COUNT(*) FROM {table}")
            (counts[table],) = cursor.fetchone()
    return counts


def test_an_earlier_releases_events_stay_until_the_job_has_gone_over_them(acme):
    acme.report(event(read=10))
    acme.run_job()
    with acme.scope():
        WorkspaceCursor.objects.update(rules_version=0)
    with later(92):
        acme.purge()
    assert raw_events(acme) == 1
    acme.run_job()
    with later(92):
        acme.purge()
    assert raw_events(acme) == 0


def test_raw_events_go_by_their_arrival_and_only_once_they_are_counted(acme, stranger, monkeypatch):
    monkeypatch.setattr(purge, "_BATCH_SIZE", 2)
    acme.owner.post("prices", M1_PRICE)
    events = [event(number, read=10, time="2026-02-01T00:00:00Z") for number in range(5)]
    for organisation in (acme, stranger):
        organisation.report(*events)
    with later(92):
        acme.purge()
    assert raw_events(acme) == 5
    figures = acme.summary()
    with later(89):
        acme.purge()
        acme.report(fresh := event(read=10))
    acme.run_job()
    assert raw_events(acme) == 6
    with later(92):
        acme.purge()
        acme.purge()
    assert [each["id"] for each in acme.owner.all_of("events")] == [fresh["id"]]
    assert acme.report(*events)["duplicates"] == 5
    assert acme.summary(to="2026-03-01") == figures
    assert [each["before"]["events"] for each in acme.owner.all_of("audit") if each["action"] == "data.purged"] == [5]
    assert raw_events(stranger) == 5


def test_a_purge_waits_for_a_new_price(acme):
    acme.report(event(read=1_000_000))
    acme.run_job()
    acme.owner.post("prices", M1_PRICE)
    with later(92):
        acme.purge()
    assert acme.summary()["savings_usd"] == "1.8"


def test_rollups_go_by_their_date_but_not_before_their_raw_events(acme):
    assert acme.owner.put("retention", {"rollup_months": 6}) == {
        "raw_event_days": 90,
        "rollup_months": 6,
        "receipt_months": 25,
    }
    assert faults(acme.owner.send("PUT", "retention", {"raw_event_days": 0})) == {
        "raw_event_days": "must be at least 1"
    }
    acme.report(event(read=1, time="2020-01-01T00:00:00Z", agent="old"), event(read=1, time=timezone.now().isoformat()))
    acme.run_job()
    acme.purge()
    assert acme.summary()["calls"] == 2
    with later(92):
        acme.purge()
    assert acme.summary()["calls"] == 1
    assert "old" not in acme.member("viewer").read("fleet").split()
    assert acme.owner.get("compliance", agent="old")["before_enrolment"]["calls"] == 1
    assert acme.actions().count("retention.changed") == 1


@pytest.mark.parametrize("is_large", [False, True])
def test_nothing_of_a_deleted_tenant_is_left(stranger, monkeypatch, is_large):
    furnish(stranger)
    before, figures = row_counts(), stranger.summary()
    acme = Organisation("acme")
    for number in (1, 2):
        furnish(acme, number=number)
    acme.owner.ok("DELETE", "workspaces/w2")
    former = acme.member("viewer", "former@acme.example").user
    with acme.scope():
        set_role(actor_for(former, acme.id), Member.objects.get(user=former).id, None)
    segments = [{"id": f"turn.{number}", "hash": "a" * 16} for number in range(9)]
    acme.report(*(event(read=1, run="long", segments=segments) for _ in range(100)))
    acme.run_job()
    with acme.scope():
        note_purged(Workspace.objects.first(), [(1, 0, 0)])
    acme.owner.post("prices", M1_PRICE)
    acme.report(event(read=1))
    fuller = row_counts()
    ours = [table for table in before if table.startswith(("tenants_", "diagnostics_"))]
    of_no_tenant = {"tenants_attempt", "tenants_identity", "tenants_submission"}
    assert {table for table in ours if fuller[table] == before[table]} == of_no_tenant

    if is_large:
        monkeypatch.setattr(deletion, "_BATCH_SIZE", 1)
        monkeypatch.setattr(deletion, "SECONDS_IN_A_REQUEST", -1)
    acme.owner.ok("DELETE", "/api/v1/tenants/acme")
    assert [acme.agent.send("GET", "policy").status_code, acme.owner.send("GET", "summary").status_code] == [401, 401]
    if is_large:
        assert row_counts() != before
        acme.purge()
    connection.check_constraints()
    assert row_counts() == before
    assert stranger.summary() == figures
    assert Organisation("acme").summary()["calls"] == 0


def test_a_deleted_workspace_frees_its_name_and_takes_no_late_event(acme):
    first, owner = acme.agent.get("policy")["workspace"]["id"], acme.member("owner")
    acme.consent(workspace="prod")
    acme.owner.put("workspaces/prod/policy", {"defaults": {"mode": "automatic"}})
    acme.report(call := event(read=1))
    with acme.scope():
        workspace = Workspace.objects.get()
    assert "That is not prod" in owner.submit("settings/workspaces/delete", name="dev")
    assert "Add one to go on" in owner.submit("settings/workspaces/delete", name="prod")
    assert acme.agent.send("GET", "policy").status_code == 401
    with acme.scope(), pytest.raises(Missing):
        ingest(workspace, [json.dumps(event()).encode()])
    left = row_counts()
    assert [left[f"diagnostics_{name}"] for name in ("event", "receipt", "rollup", "series", "stream")] == [0] * 5

    agent = acme.new_workspace("prod")
    bundle = agent.get("policy")
    assert (bundle["workspace"]["id"] != first, bundle["consents"], bundle["workspace_policy"]) == (True, [], {})
    assert acme.report(call, through=agent)["accepted"] == 1
    assert [each["state"] for each in acme.owner.all_of("consents")] == ["revoked"]


def test_an_export_has_all_of_the_tenant_and_nothing_secret_or_foreign(acme, stranger):
    furnish(acme)
    furnish(stranger, name="foreign")
    files = unzipped(acme.owner.download("export"))
    assert all(files.values())
    assert {"tables/consent.jsonl", "tables/finding.jsonl", "tables/rollup.jsonl", "tables/member.jsonl"} < set(files)
    assert json.loads(files["ledger.jsonl"].splitlines()[-2])["action"] == "tenant.exported"
    assert verify_export(files["ledger.jsonl"].splitlines()).tenant == "acme"
    everything = b"".join(files.values()).decode()
    assert "1@acme.example" in files["tables/member.jsonl"].decode()
    for word in ("foreign", "stranger", "digest", acme.agent.get("policy")["hashing_key"]):
        assert word not in everything

    twin = Organisation("twin")
    twin.owner.post("prices", M1_PRICE)
    twin.report(*map(json.loads, files["events/prod.jsonl"].splitlines()))
    assert twin.summary() == acme.summary()


def test_the_page_counts_one_day_and_one_month_in_the_singular(acme):
    acme.owner.put("retention", {"raw_event_days": 1, "rollup_months": 1, "receipt_months": 1})
    page = acme.member("viewer").read("settings/data")
    assert "Raw events 1 day from arrival Rollups 1 month Receipts 1 month from arrival" in page
