"""The pure rules, and the resolver, against the published cases. tests/diagnostics has the server's callers."""

from datetime import timedelta

import msgspec

from holacache_client import resolve
from holacache_client.rules.bundle import LiveConsent
from holacache_client.rules.consents import CacheUse, covers, live_consents
from holacache_client.rules.gates import GateInputs, closed_gates
from holacache_client.rules.segments import Segment, first_changed_segment
from holacache_client.rules.shipped_capabilities import SHIPPED_CATALOG
from tests.cases import cases, every_case, policy_of, segments_of
from tests.client.fakes.control import bundle_with
from tests.clock import TODAY


def consents_of(case):
    return [LiveConsent(id=f"c{number}", **terms) for number, terms in enumerate(case["consents"])]


@every_case("gates")
def test_the_gates_that_close(case):
    capability = SHIPPED_CATALOG.find(case["provider"], case["model"])
    use = CacheUse("prod", case["provider"], case["model"])
    consents = live_consents(consents_of(case), SHIPPED_CATALOG, use, TODAY)
    inputs = GateInputs(
        capability,
        consent_limits=[consent.max_retention_seconds for consent in consents],
        is_ambient=case["ambient"],
        paid_write=True,
        prefix_tokens=case["prefix_tokens"],
        **{"ttl_seconds": 300} | case["settings"],
    )
    assert closed_gates(inputs) == case["closed"]


@every_case("gates")
def test_a_decision_names_the_first_closed_gate(case):
    bundle = bundle_with({"tenant_policy": policy_of(case), "consents": consents_of(case)})
    decision = resolve(
        bundle, case["provider"], case["model"], now=TODAY, agent="mira", prefix_tokens=case["prefix_tokens"]
    )
    assert decision.bypass_reason == next(iter(case["closed"]), None)


@every_case("consents")
def test_a_consent_covers_a_call_for_the_rule_and_for_a_decision(case):
    terms, call = dict(case["consent"]), case["call"]
    if (seconds := terms.pop("expires_after_seconds")) is not None:
        terms["expires_at"] = TODAY + timedelta(seconds=seconds)
    consent = LiveConsent(id="c", **terms)
    use = CacheUse(call["workspace"], call["provider"], call["model"])
    assert covers(consent, SHIPPED_CATALOG, use, call["ttl_seconds"], TODAY) == case["covers"]
    bundle = bundle_with({"consents": [consent]}, ttl_seconds=call["ttl_seconds"])
    assert resolve(bundle, call["provider"], call["model"], now=TODAY).emit_markers == case["covers"]


@every_case("losses")
def test_the_first_segment_that_changed(case):
    before, after = (msgspec.convert(segments_of(call["prompt"]), list[Segment]) for call in case["calls"][-2:])
    assert first_changed_segment(before, after) == case["expect"]["changed_segment"]


def test_the_published_models_are_the_shipped_ones():
    for row in cases("models", section="capabilities"):
        shipped = msgspec.to_builtins(SHIPPED_CATALOG.find(row["provider"], row["model"]))
        assert row == {name: shipped[name] for name in row}
