import json
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holacache_client import parse_bundle, resolve
from tests.paths import REPOSITORY

CASES = json.loads((REPOSITORY / "client/cases/resolver.json").read_text())
NOW = datetime.fromisoformat(CASES["now"])


def bundle_with(fields):
    return parse_bundle(json.dumps(CASES["bundle"] | fields))


@pytest.mark.parametrize("case", CASES["cases"], ids=lambda case: case["name"])
def test_published_case(case):
    decision = resolve(bundle_with(case.get("bundle", {})), now=NOW, local=case.get("local", []), **case["ask"])
    actual, expected = msgspec.to_builtins(decision), case["expect"]
    actual["sources"] = {name: actual["sources"][name] for name in expected.get("sources", {})}
    assert {name: actual[name] for name in expected} == expected
    assert decision.explanation.endswith(".")


def some(**fields):
    return st.fixed_dictionaries({}, optional=fields)


SETTING_FIELDS = {
    "mode": st.sampled_from(["automatic", "automatic", "expert", "off", "disabled", "future"]),
    "ttl_seconds": st.sampled_from([300, 1800, 3600, 7]),
    "expected_reuses": st.integers(0, 3),
    "sharing": st.sampled_from(["session", "workspace"]),
}
MODELS = st.dictionaries(
    st.sampled_from(["acme/*", "acme/paid", "acme/paid-alias", "acme/daylong"]), some(**SETTING_FIELDS)
)
AGENT = some(defaults=some(**SETTING_FIELDS), models=MODELS, seats=some(critic=some(**SETTING_FIELDS, models=MODELS)))
DOCUMENT = st.fixed_dictionaries(
    {"defaults": st.one_of(st.just({"mode": "automatic"}), some(**SETTING_FIELDS))},
    optional={"models": MODELS, "agents": some(mira=AGENT), "locked": st.lists(st.sampled_from(list(SETTING_FIELDS)))},
)
CONSENT = st.fixed_dictionaries(
    {
        "id": st.just("c"),
        "provider": st.sampled_from(["acme", "acme", "other"]),
        "workspace": st.sampled_from([None, "prod", "dev"]),
        "model": st.sampled_from([None, None, "paid", "free"]),
        "max_retention_seconds": st.sampled_from([None, 0, 300, 3600, 86400]),
        "expires_at": st.sampled_from([None, NOW.isoformat(), (NOW + timedelta(seconds=1)).isoformat()]),
    }
)


def is_covered(consents, model, ttl):
    """The rule of consent, restated with no help from the resolver."""
    kept = {"paid": ttl, "free": ttl, "daylong": 86400, "opaque": None}[model]
    return any(
        consent["provider"] == "acme"
        and consent["workspace"] != "dev"
        and consent["model"] in (None, model)
        and consent["expires_at"] != NOW.isoformat()
        and (
            consent["max_retention_seconds"] is None or (kept is not None and kept <= consent["max_retention_seconds"])
        )
        for consent in consents
    )


def test_no_stack_of_layers_emits_markers_without_consent():
    seen = set()

    @settings(max_examples=400)
    @given(DOCUMENT, DOCUMENT, st.lists(DOCUMENT, max_size=2), st.lists(CONSENT, max_size=3))
    def check(tenant, workspace, local, consents):
        bundle = bundle_with({"tenant_policy": tenant, "workspace_policy": workspace, "consents": consents})
        for model in ("paid", "free", "daylong", "opaque"):
            decision = resolve(bundle, "acme", model, now=NOW, agent="mira", seat="critic", local=local)
            seen.add(decision.bypass_reason)
            assert not decision.emit_markers or is_covered(consents, model, decision.ttl_seconds)

    check()
    assert {None, "retention", "off", "disabled", "ttl"} <= seen


def test_a_bundle_of_another_format_is_refused():
    with pytest.raises(ValueError, match="format 2"):
        bundle_with({"format": 2})
    with pytest.raises(ValueError, match="not a holacache bundle"):
        parse_bundle("<html>")


def test_a_bundle_may_gain_fields_and_never_shows_its_hashing_key():
    bundle = bundle_with({"added_later": 1, "hashing_key": "secret"})
    assert resolve(bundle, "acme", "paid", now=datetime.now(UTC)).emit_markers
    assert "secret" not in repr(bundle)
