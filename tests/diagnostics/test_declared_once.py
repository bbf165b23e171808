"""Settings, dimensions, reasons and exported columns are each one table, and everything else agrees with it."""

import json
from collections import Counter
from typing import get_args

import pytest
import typer
from django.apps import apps

from diagnostics.replay.simulator import Scenario
from diagnostics.retention.exported_columns import EXPORTED_TABLES, OTHER_TABLES
from diagnostics.storage.calls import COLUMNS
from diagnostics.storage.models.events import Series
from diagnostics.storage.series import series_name
from holacache.cli.commands import app
from holacache_client import Decision, parse_bundle, resolve
from holacache_client.planning.keys import Scope, key_parts
from holacache_client.rules import decision
from holacache_client.rules.dimensions import DIMENSION_NAMES, DIMENSIONS, REPORT_ONLY_NAMES, PolicyTarget
from holacache_client.rules.event_versions import EVENT_VERSION, FIRST_EVENT_VERSION, as_version
from holacache_client.rules.events import BypassReason, Event, InvalidationReason
from holacache_client.rules.reasons import BYPASSES, LOSSES
from holacache_client.rules.settings import SETTINGS, KeyUse, NumberType, Setting, replayed_settings
from tests.clock import TODAY
from tests.organisation import SONNET, event
from tests.paths import REPOSITORY

A_VALUE_OF_EACH_SETTING = {
    "mode": "expert",
    "breakpoints": ["tools"],
    "ttl_seconds": 3600,
    "min_prefix_tokens": 0,
    "expected_reuses": 3,
    "strategy": "within_run",
    "sharing": "principal",
    "share_instructions": False,
    "caller_markers": "replace",
    "keep_alive_seconds": 1800,
}


def test_every_setting_has_its_field_on_a_decision_and_its_place_in_the_docs():
    assert SETTINGS.keys() <= set(Decision.__struct_fields__)
    assert replayed_settings().keys() <= set(Scenario._fields)
    page = (REPOSITORY / "docs/policy.md").read_text()
    assert [name for name in SETTINGS if f"`{name}`" not in page] == []


def test_only_the_first_releases_settings_are_always_in_the_reuse_key():
    assert [name for name, setting in SETTINGS.items() if setting.key_use is KeyUse.ALWAYS] == [
        *("mode", "breakpoints", "ttl_seconds", "min_prefix_tokens", "expected_reuses"),
        *("strategy", "sharing", "share_instructions", "caller_markers"),
    ]


def test_the_policy_form_offers_saves_and_shows_every_setting(acme):
    admin = acme.member("admin")
    assert A_VALUE_OF_EACH_SETTING.keys() == SETTINGS.keys()
    typed = A_VALUE_OF_EACH_SETTING | {"breakpoints": "tools", "share_instructions": "false"}
    admin.submit("policy/edit", based_on=0, **typed)
    assert acme.owner.get("policy") == {"defaults": A_VALUE_OF_EACH_SETTING}
    page = admin.get("policy/edit")
    assert {name: page.context["form"][name].value() for name in SETTINGS} == typed | {"share_instructions": False}
    assert '<option value="false" selected>' in page.text
    admin.submit("policy/edit", based_on=page.context["form"]["based_on"].value(), share_instructions="unknown")
    assert acme.owner.get("policy") == {}


@pytest.fixture
def add_setting(monkeypatch):
    """Adds `pace` as a developer would: its row, and its field on Decision."""

    class WithPace(Decision, frozen=True, kw_only=True):
        pace: int

    def add(**options):
        row = Setting(type=NumberType(0), default=0, title="Pace", help="", is_wider=int.__gt__, **options)
        monkeypatch.setitem(SETTINGS, "pace", row)
        monkeypatch.setattr(decision, "Decision", WithPace)

    return add


def decide(served):
    bundle = parse_bundle(served)
    answer = resolve(bundle, **SONNET, now=TODAY, agent="mira", seat="chat")
    return answer, key_parts(bundle, answer, Scope(session="s"))


def policy_with(**settings):
    mira = {"unlisted_seats": "off", "seats": {"chat": settings}}
    return {"defaults": {"mode": "automatic"}, "agents": {"mira": mira}, "locked": []}


@pytest.mark.any_database
@pytest.mark.parametrize(
    ("options", "value", "old_client_caches", "key_changes"),
    [
        ({"may_be_ignored": True}, 60, True, False),
        ({"may_be_ignored": False}, 60, False, False),
        ({"key_use": KeyUse.UNLESS_DEFAULT}, None, True, False),
        ({"key_use": KeyUse.UNLESS_DEFAULT}, 60, False, True),
    ],
    ids=["safe to ignore", "restricts", "in the key but not set", "in the key and set"],
)
def test_a_new_setting(acme, add_setting, monkeypatch, options, value, old_client_caches, key_changes):
    acme.consent()
    acme.owner.put("policy", policy_with())
    _, key_before = decide(acme.agent.download("policy"))

    add_setting(**options)
    acme.owner.put("policy", policy_with(pace=value))
    served = acme.agent.download("policy")
    answer, key = decide(served)
    assert (answer.emit_markers, answer.pace, key != key_before) == (True, value or 0, key_changes)

    monkeypatch.undo()
    old_answer, old_key = decide(served)
    assert (old_answer.emit_markers, old_key == key_before) == (old_client_caches, old_client_caches)


def test_an_optional_setting_that_leads_nowhere_spoils_the_bundle(acme, add_setting):
    add_setting(may_be_ignored=True)
    misplaced = [{"path": ["tenant_policy", "absent"], "name": "pace", "value": 1}]
    with pytest.raises(ValueError, match="leads nowhere"):
        parse_bundle(json.dumps(acme.agent.get("policy") | {"optional_settings": misplaced}))


def test_every_dimension_has_its_event_field_its_column_and_its_flag():
    names = set(DIMENSION_NAMES)
    assert names <= set(Event.__struct_fields__)
    columns = {field.name for field in Series._meta.concrete_fields if not field.name.startswith("last_")}
    assert columns == {*PolicyTarget._fields, "id", "workspace", "name", "erased_until_seq"}
    assert {f"{name}_id" for name in REPORT_ONLY_NAMES} <= set(COLUMNS)
    assert names <= {option.name for option in typer.main.get_command(app).commands["report"].params}


@pytest.mark.parametrize("dimension", DIMENSIONS, ids=lambda dimension: dimension.name)
def test_every_dimension_is_checked_stored_filtered_and_grouped(acme, dimension):
    name = dimension.name
    acme.report(event(**{name: "x"}), event(**{name: "x"}), event(**{name: "y" * dimension.length}))
    too_long = event(**{name: "y" * (dimension.length + 1)})
    assert acme.agent.post("events", {"events": [too_long]})["rejected"][0]["field"] == name
    assert acme.summary(**{name: "x"})["calls"] == 2
    assert acme.summary(group_by=name)["groups"][0][name] == "x"
    overview = acme.member("viewer").get("", {name: "x"}).context
    assert (overview["total"].calls, f"by_{name}" in overview) == (2, dimension.is_on_overview)


def test_a_series_keeps_the_name_that_the_first_release_gave_it():
    assert series_name(PolicyTarget("mira", None, **SONNET)) == "mira  anthropic claude-sonnet-4-6"


def test_a_server_of_the_first_release_gets_only_the_fields_that_it_knows():
    first_fields = """id time provider model agent seat run session status source provider_request_id service_tier
        requested ttl_seconds prefix_tokens latency_ms policy_revision bypass_reason invalidation_reason principal
        reuse_key segments usage"""
    every_field = dict.fromkeys(Event.__struct_fields__, "x")
    assert as_version(every_field, FIRST_EVENT_VERSION).keys() == set(first_fields.split())
    assert as_version(every_field, EVENT_VERSION) == every_field


def test_every_reason_has_its_words():
    assert list(BYPASSES) == list(get_args(BypassReason))
    assert LOSSES.keys() == set(get_args(InvalidationReason))


def test_every_column_is_exported_or_knowingly_left_out():
    listed = {table.model: f"{table.columns} {table.secrets}" for table in EXPORTED_TABLES}
    listed |= {table.model: table.columns for table in OTHER_TABLES}
    for app_name in ("tenants", "diagnostics"):
        for model in apps.get_app_config(app_name).get_models():
            # A name with two underscores is a column of another table.
            names = [name for name in listed.get(model, "").split() if "__" not in name]
            columns = [field.attname for field in model._meta.concrete_fields]
            assert Counter(names) == Counter(columns), f"List {model.__name__}'s columns in exported_columns.py"
