from datetime import timedelta

import pytest

from holacache.cli.consent import consent_line
from tests.clock import TODAY, stopped_at
from tests.organisation import faults


def test_a_revocation_ends_caching_and_is_recorded_once(acme):
    acme.owner.put("policy", {"defaults": {"mode": "automatic"}})
    consent = acme.consent(notice_url="https://example.com/notice", notice_version="2026-11")
    assert acme.decide()["consent_ids"] == [consent["id"]]

    revoked = acme.owner.post(f"consents/{consent['id']}/revoke")
    assert acme.decide()["bypass_reason"] == "retention"
    assert revoked == consent | {
        "state": "revoked",
        "revoked_by": consent["recorded_by"],
        "revoked_at": revoked["revoked_at"],
    }
    assert revoked["revoked_at"] > consent["recorded_at"]
    assert acme.key("admin").post(f"consents/{consent['id']}/revoke") == revoked
    assert acme.owner.get("consents")["results"] == [revoked]


def test_a_consent_that_is_revoked_after_its_lapse_is_shown_to_end_at_the_lapse(acme):
    consent = acme.consent(expires_at="2026-12-27T00:00:00Z")
    with stopped_at(TODAY + timedelta(days=3)):
        revoked = acme.owner.post(f"consents/{consent['id']}/revoke")
        page = acme.member("viewer").read("settings/consents")
    assert "27 Dec, 00:00" in page
    assert consent_line(revoked).endswith("until 2026-12-27T00:00:00Z")


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE"])
def test_a_consent_is_never_edited_or_deleted(acme, method):
    assert acme.owner.send(method, f"consents/{acme.consent()['id']}", {}).status_code == 405


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("recorded_at", "2020-01-01T00:00:00Z"),
        ("expires_at", "2020-01-01T00:00:00Z"),
        ("expires_at", "2999-01-01T00:00:00"),
        ("max_retention_seconds", -1),
        ("max_retention_seconds", True),
        ("max_retention_seconds", ""),
        ("workspace", ""),
        ("model", ""),
        ("notice_url", "javascript:alert(1)"),
        ("notice_sha256", "abc"),
        ("provider", "open ai"),
    ],
)
def test_a_bad_consent_is_refused(acme, field, value):
    body = {"provider": "anthropic", "max_retention_seconds": 300, field: value}
    assert list(faults(acme.owner.send("POST", "consents", body))) == [field]


def test_retention_is_never_assumed(acme):
    assert (
        "null to accept any"
        in faults(acme.owner.send("POST", "consents", {"provider": "google"}))["max_retention_seconds"]
    )
