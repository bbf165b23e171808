"""No form acts twice, and none loses what was typed or stored."""

import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from tests.clock import stopped_at
from tests.diagnostics.dashboard.pages import table
from tests.diagnostics.fleets import conversation
from tests.organisation import SONNET, event, words_of

pytestmark = pytest.mark.any_database


def hidden_fields(response):
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', response.text))


@pytest.mark.parametrize(
    ("path", "fields", "action"),
    [
        ("settings/consents/new?provider=anthropic", {"max_retention_seconds": "300"}, "consent.granted"),
        ("settings/keys/new", {"name": "n", "role": "viewer"}, "key.created"),
        ("settings/invitations/new", {"note": "n", "role": "viewer"}, "invitation.created"),
        ("settings/alerts/new", {"kind": "webhook", "address": "https://hooks.example/a"}, "alert_channel.added"),
        ("policy/edit", {"mode": "automatic"}, "policy.changed"),
        ("policy/yaml", {"text": "defaults: {mode: off}", "step": "save"}, "policy.changed"),
        ("settings/workspaces/new", {"slug": "dev"}, "workspace.created"),
    ],
)
def test_a_form_that_is_sent_twice_acts_once(acme, path, fields, action):
    owner = acme.member("owner")
    before = acme.actions().count(action)
    sent = hidden_fields(owner.get(path)) | fields
    owner.submit(path, **sent)
    assert re.search("acted once|made its (key|link) already", owner.submit(path, **sent))
    assert acme.actions().count(action) == before + 1


def test_a_form_with_a_mistake_can_be_sent_again_and_a_new_form_acts_again(acme):
    owner = acme.member("owner")
    path = "settings/keys/new"
    mistaken = hidden_fields(owner.get(path)) | {"name": "n", "role": "viewer", "expires_at": "2001-01-01"}
    assert all("must be in the future" in owner.submit(path, **mistaken) for _ in range(2))
    for _ in range(2):
        assert "Your new key" in owner.submit(path, **hidden_fields(owner.get(path)), name="n", role="viewer")


def test_the_same_consent_is_not_given_twice(acme):
    owner = acme.member("owner")
    for _ in range(2):
        owner.submit("settings/consents/new?provider=anthropic", max_retention_seconds="300")
    assert len(acme.owner.all_of("consents")) == 1


def test_a_stale_form_comes_back_with_both_changes(acme):
    ann = acme.member("owner")
    opened = hidden_fields(ann.get("policy/edit"))
    acme.owner.put("policy", {"defaults": {"expected_reuses": 7}})
    again = ann.post("policy/edit", opened | {"mode": "disabled"})
    assert "Someone else changed this policy" in words_of(again)
    assert acme.owner.get("policy") == {"defaults": {"expected_reuses": 7}}
    form = again.context["form"]
    assert (form["mode"].value(), form["expected_reuses"].value()) == ("disabled", 7)


def test_text_survives_signing_in_again(acme):
    ann = acme.member("owner")
    ann.user.set_password("a long pass phrase")
    ann.user.save()
    sign_in = ann.post("policy/yaml", {"text": "defaults: {expected_reuses: 41}", "based_on": "0"}).url
    page = ann.submit(sign_in, email=ann.user.email, password="a long pass phrase")
    assert "expected_reuses: 41" in page
    assert ann.session.get_expiry_age() > 86400
    assert "expected_reuses: 41" not in ann.read("policy/yaml")


@pytest.mark.parametrize(("origin", "status"), [("http://testserver", 302), ("https://other.example", 403)])
def test_only_this_sites_form_is_kept_when_its_token_is_outdated(acme, origin, status):
    ann = acme.member("owner", enforce_csrf_checks=True)
    ann.get("policy/yaml")
    sent = {"text": "defaults: {expected_reuses: 41}", "step": "save", "csrfmiddlewaretoken": "x" * 64}
    assert ann.post("policy/yaml", sent, headers={"Origin": origin}).status_code == status
    assert ("expected_reuses: 41" in ann.read("policy/yaml")) == (status == 302)
    assert acme.owner.get("policy") == {}


def test_a_deletion_states_the_figures_that_outlived_their_events(acme):
    acme.report(event(read=1_000_000, **SONNET))
    acme.run_job()
    with stopped_at(timezone.now() + timedelta(days=100)):
        acme.purge()
        owner = acme.member("owner")
        for page in (owner.read("models/delete", **SONNET), owner.read("settings/workspaces/delete")):
            assert "figures of 1 call go from every report: $0.30 of cost, and $2.70 of savings" in page


def test_a_second_alias_joins_the_first(acme):
    owner = acme.member("owner")
    owner.submit("settings/capabilities/new", **SONNET, aliases="one", min_prefix_tokens="9000")
    owner.submit("settings/capabilities/new", **SONNET, aliases="two")
    assert [acme.decide(model=alias)["min_prefix_tokens"] for alias in ("one", "two")] == [9000, 9000]


def test_rotation_keeps_the_expiry_unless_told_otherwise(acme):
    key = acme.owner.post("keys", {"name": "n", "role": "viewer", "expires_at": "2999-01-01"})
    successor = acme.owner.post(f"keys/{key['id']}/rotate", {})
    assert successor["expires_at"] == key["expires_at"]
    acme.member("owner").submit(f"settings/keys/{successor['id']}/rotate", overlap_seconds="0")
    latest = acme.owner.all_of("keys")[-1]
    assert (latest["expires_at"], latest["created_by"]) == (key["expires_at"], "user:owner@acme.example")
    assert acme.owner.post(f"keys/{latest['id']}/rotate", {"expires_at": None})["expires_at"] is None


@pytest.fixture
def advice(acme):
    acme.consent()
    acme.report(*conversation(600, agent="a", seat="s"))
    return acme.owner.post("advice/refresh")["results"][0]


@pytest.mark.parametrize("days", [{"from": "2020-01-01", "to": "2020-02-01"}, {"from": "2999-01-01"}])
def test_a_refresh_over_days_with_no_calls_keeps_the_advice(acme, advice, days):
    assert acme.owner.post("advice/refresh", days)["results"][0] == advice


def test_undone_advice_keeps_its_card_and_can_be_applied_again(acme, advice):
    owner = acme.member("owner")
    acme.owner.put("workspaces/prod/policy", acme.owner.get("workspaces/prod/policy"))
    assert "Applied as revision" in owner.submit(f"advice/{advice['id']}/apply")
    assert "Apply again" in owner.submit(f"advice/{advice['id']}/undo")
    assert "Applied as revision" in owner.submit(f"advice/{advice['id']}/apply")


def test_advice_is_not_applied_after_a_rollback(acme, advice):
    before = acme.owner.get("workspaces/prod/policy")
    acme.owner.post(f"advice/{advice['id']}/apply")
    acme.owner.put("workspaces/prod/policy", before)
    assert acme.owner.get(f"advice/{advice['id']}")["state"] == "undone"
    assert "Applied" not in acme.member("viewer").read("advice")
    again = acme.owner.post("advice/refresh")["results"][0]
    acme.owner.post(f"advice/{again['id']}/apply")
    assert sorted(item["state"] for item in acme.owner.get("advice")["results"]) == ["applied", "undone"]


def test_a_csv_holds_every_run_and_every_note(acme):
    acme.consent(model="claude-sonnet-4-6", approved_by="Legal")
    acme.report(*(event(number, read=1, run=f"r{number}", agent="mira") for number in range(450)))
    acme.run_job()
    owner = acme.member("owner")
    runs = table(owner.get("runs", {"csv": "runs"}))
    assert (len({run["Run"] for run in runs}), len(runs), runs[0]["Agent"]) == (450, 450, "mira")
    (consent,) = table(owner.get("compliance", {"csv": "history"}))
    assert consent["Provider: note"] == "claude-sonnet-4-6"
    assert re.fullmatch(r"by the key “.+” \(key:.+\), approved by Legal", consent["Given: note"])


def test_a_password_is_changed_and_other_sessions_end(acme):
    ann = acme.member("owner")
    ann.user.set_password("the old pass phrase")
    ann.user.save()
    ann.force_login(ann.user)
    elsewhere = type(ann)(ann.user, "acme")
    new = {"new_password": "a new pass phrase"}
    assert "Current password is wrong" in ann.submit("/change-password", old_password="a guess", **new)
    assert "Your password is changed" in ann.submit("/change-password", old_password="the old pass phrase", **new)
    assert User.objects.get(id=ann.user.id).check_password("a new pass phrase")
    assert elsewhere.get("").status_code == 302
