"""A provider is the same in any letter case."""

from importlib import import_module

from django.apps import apps
from django.utils import timezone
from django_scopes import scopes_disabled

from diagnostics.models import Finding, Series
from holacache.cli.doctor import _data_problems
from tenants.consent.models import Consent
from tests.organisation import M1_PRICE, SONNET, event, faults


def test_in_consents_policy_prices_events_and_filters(acme):
    acme.consent("Anthropic")
    acme.owner.put("policy", {"models": {"ANTHROPIC/*": {"mode": "automatic"}}})
    assert acme.decide()["emit_markers"]
    assert acme.decide(provider="AnThropic")["emit_markers"]
    acme.owner.post("prices", M1_PRICE | {"provider": "ACME"})
    acme.report(event(uncached=10**6, provider="Acme"), event(uncached=10**6))
    assert acme.summary(provider="aCME")["input_cost_usd"] == "4"
    twice = {"models": {"anthropic/*": {}, "Anthropic/*": {}}}
    assert "given twice" in faults(acme.owner.send("PUT", "policy", twice))["models.anthropic/*"]


def test_a_consent_that_was_stored_with_capitals_covers_nothing_and_is_flagged(acme):
    acme.consent()
    with acme.scope():
        Consent.objects.update(provider="Anthropic")
    acme.owner.put("policy", {"defaults": {"mode": "automatic"}})
    assert acme.decide(provider="Anthropic")["bypass_reason"] == "retention"
    acme.report(event(write=9, time=timezone.now().isoformat(), **SONNET | {"provider": "Anthropic"}))
    acme.run_job()
    assert acme.owner.get("compliance")["violations"]["calls"] == 1

    (consent,) = acme.owner.all_of("consents")
    admin = acme.member("admin")
    assert "covers no call" in consent["warning"]
    assert all(consent["warning"] in words for words in (admin.read(""), admin.read("settings/consents")))
    assert list(_data_problems()) == [f"acme: {consent['warning']}"]
    acme.owner.post(f"consents/{consent['id']}/revoke")
    assert list(_data_problems()) == []


def test_the_migration_joins_what_was_stored_in_two_cases(acme):
    now = timezone.now().isoformat()
    acme.report(event(write=9, time=now, **SONNET), event(write=9, time=now, **SONNET | {"provider": "vertex"}))
    acme.run_job()
    with scopes_disabled():
        for model in (Series, Finding):
            model.objects.filter(provider="vertex").update(provider="Anthropic")
        import_module("diagnostics.migrations.0006_lower_case_providers").lower_providers(apps, None)
    assert [(group["provider"], group["calls"]) for group in acme.summary(group_by="provider")["groups"]] == [
        ("anthropic", 2)
    ]
    assert [finding["calls"] for finding in acme.owner.get("compliance")["findings"]] == [2]
