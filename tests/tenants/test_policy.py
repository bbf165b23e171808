import pytest

from tests.organisation import faults

AUTOMATIC = {"defaults": {"mode": "automatic"}}


def test_every_version_is_kept_as_it_was_written(acme):
    assert acme.owner.get("policy") == {}
    second = {"models": {"anthropic/*": {"ttl_seconds": 3600}}, "defaults": {"mode": "off"}}
    revisions = [acme.owner.put("policy", document)["revision"] for document in (AUTOMATIC, second)]
    assert revisions[0] < revisions[1]
    assert list(acme.owner.get("policy").items()) == list(second.items())
    versions = acme.owner.all_of("policy/revisions", limit=1)
    assert [(v["revision"], v["document"]) for v in versions] == list(zip(revisions, (AUTOMATIC, second), strict=True))
    assert acme.owner.get("workspaces/prod/policy/revisions")["results"] == []


def test_a_stale_if_match_changes_nothing(acme):
    etag = {"If-Match": acme.owner.send("GET", "policy")["ETag"]}
    acme.consent()
    acme.owner.put("policy", AUTOMATIC, headers=etag)
    assert "If-Match" in faults(acme.owner.send("PUT", "policy", {}, headers=etag), 412)
    assert acme.owner.get("policy") == AUTOMATIC


def test_an_invalid_document_has_every_bad_path_named(acme):
    document = {
        "defaults": {"mode": False, "ttl_seconds": "5m", "ttl": 3},
        "locked": ["sharing"],
        "models": {"claude": {}, "anthropic/*": {"breakpoints": ["prompt"]}},
        "agents": {"mira": {"ambient": "yes", "seats": {"critic": {"sharing": "tenant"}}}},
    }
    assert set(faults(acme.owner.send("PUT", "workspaces/prod/policy", document))) == {
        *("defaults.mode", "defaults.ttl_seconds", "defaults.ttl", "locked", "models.(name 1)"),
        *("models.anthropic/*.breakpoints", "agents.mira.ambient", "agents.mira.seats.critic.sharing"),
    }
    assert acme.owner.get("workspaces/prod/policy/revisions")["results"] == []


@pytest.mark.parametrize("body", [b"", b"null", b"[]", b"defaults: {}", b'{"a": 1e999}', b"\xff", b"[" * 100_000])
def test_a_body_that_is_no_document_is_refused(acme, body):
    assert faults(acme.owner.send("PUT", "policy", body))


@pytest.mark.parametrize(
    ("document", "field", "cause"),
    [
        ({"agents": {"mira": {"defaults": {"sharing": "workspace"}}}}, "agents.mira.defaults.sharing", "locked"),
        ({"defaults": {"ttl_seconds": 300}}, "defaults.ttl_seconds", "not offered by openai/"),
        ({"models": {"anthropic/*": {"ttl_seconds": 3600}}}, "models.anthropic/*.ttl_seconds", "longer retention"),
        ({"models": {"openai/gpt-4o": {"ttl_seconds": 300}}}, "models.openai/gpt-4o.ttl_seconds", "ignored"),
        ({"models": {"anthropic/claud": {}}}, "models.anthropic/claud", "not in the catalog"),
        ({"models": {"google/*": {"mode": "automatic"}}}, "models.google/*.mode", "consent"),
        ({"defaults": {"mode": "expert"}}, "defaults.mode", "breakpoints"),
        ({"models": {"openai/*": {"min_prefix_tokens": 5}}}, "models.openai/*.min_prefix_tokens", "below the minimum"),
        (
            {"models": {"anthropic/*": {"breakpoints": [f"turn.{n}" for n in range(5)]}}},
            "models.anthropic/*.breakpoints",
            "too many",
        ),
    ],
)
def test_a_document_that_will_not_do_what_it_seems_to_gets_a_warning(acme, document, field, cause):
    acme.consent("anthropic", 300)
    acme.consent("openai", 86400)
    assert acme.owner.put("policy", AUTOMATIC | {"locked": ["sharing"]})["warnings"] == []
    (warning,) = acme.owner.put("workspaces/prod/policy", document)["warnings"]
    assert warning["field"] == field
    assert cause in warning["detail"]


HOUR_ON_CLAUDE = {"anthropic/*": {"ttl_seconds": 3600}}
REPLACE, KEEP = {"caller_markers": "replace"}, {"caller_markers": "keep"}


@pytest.mark.any_database
@pytest.mark.parametrize(
    ("document", "fields"),
    [
        ({}, ["locked"]),
        ({"models": HOUR_ON_CLAUDE}, ["locked"]),
        ({"models": HOUR_ON_CLAUDE, "agents": {"mira": {"defaults": REPLACE}}}, ["locked"]),
        ({"models": HOUR_ON_CLAUDE, "defaults": REPLACE}, []),
        ({"models": {"anthropic/*": REPLACE, "anthropic/claude-sonnet-4-6": {"ttl_seconds": 3600}}}, []),
        ({"defaults": REPLACE, "agents": {"mira": {"defaults": KEEP}}}, ["agents.mira.defaults.caller_markers"]),
    ],
)
def test_a_locked_ttl_that_a_kept_marker_overrides_gets_a_warning(acme, document, fields):
    acme.consent()
    assert acme.owner.put("policy", document)["warnings"] == []
    warnings = acme.owner.put("policy", document | {"locked": ["ttl_seconds"]})["warnings"]
    assert [warning["field"] for warning in warnings] == fields
    assert all("overrides" in warning["detail"] and "markers" in warning["detail"] for warning in warnings)


@pytest.mark.any_database
def test_a_workspace_that_keeps_markers_under_a_locked_ttl_gets_a_warning(acme):
    tenant_document = {"defaults": REPLACE, "locked": ["ttl_seconds"]}
    acme.owner.put("policy", tenant_document)
    (warning,) = acme.owner.put("workspaces/prod/policy", {"defaults": KEEP})["warnings"]
    assert "overrides the locked ttl_seconds" in warning["detail"]
    (warning,) = acme.owner.put("policy", tenant_document)["warnings"]
    assert "in the workspace prod, defaults.caller_markers is keep" in warning["detail"]
    (warning,) = acme.owner.put("policy", tenant_document | {"locked": ["ttl_seconds", "caller_markers"]})["warnings"]
    assert warning["detail"] == "overrides defaults.caller_markers in the workspace prod"


def test_a_new_lock_warns_of_the_workspaces_that_it_overrides(acme):
    acme.owner.put("workspaces/prod/policy", {"defaults": {"sharing": "workspace"}})
    (warning,) = acme.owner.put("policy", {"locked": ["sharing"]})["warnings"]
    assert warning["detail"] == "overrides defaults.sharing in the workspace prod"


def test_a_decision_explains_itself_and_names_its_sources(acme):
    assert acme.decide()["bypass_reason"] == "off"
    acme.owner.put("policy", AUTOMATIC)
    acme.owner.put("workspaces/prod/policy", {"agents": {"mira": {"seats": {"converse": {"ttl_seconds": 3600}}}}})
    refused = acme.decide(agent="mira", seat="converse")
    assert (refused["bypass_reason"], refused["emit_markers"]) == ("retention", False)
    assert "at least 3600 seconds" in refused["explanation"]

    acme.consent()
    decision = acme.decide(agent="mira", seat="converse")
    assert (decision["emit_markers"], decision["ttl_seconds"], decision["min_prefix_tokens"]) == (True, 3600, 1024)
    assert decision["sources"]["ttl_seconds"] == "workspace:agents.mira.seats.converse"
    assert acme.decide(prefix_tokens=1023)["bypass_reason"] == "size"
    assert set(faults(acme.agent.send("GET", "decision", prefix_tokens="many"))) == {
        "provider",
        "model",
        "prefix_tokens",
    }


def test_a_locked_mode_warns_about_unlisted_seats(acme):
    acme.owner.put("policy", {"locked": ["mode"]})
    answer = acme.owner.put("workspaces/prod/policy", {"agents": {"mira": {"unlisted_seats": "off"}}})
    assert [warning["field"] for warning in answer["warnings"]] == ["agents.mira.unlisted_seats"]
