from datetime import timedelta

import pytest
from django.utils import timezone

from tests.clock import stopped_at
from tests.organisation import SONNET, Api, event, faults


def test_a_key_is_shown_once_and_is_out_as_soon_as_it_is_revoked(acme):
    minted = acme.owner.post("keys", {"name": "ci", "role": "agent", "workspace": "prod"})
    etag = {"If-None-Match": Api(minted["key"]).send("GET", "policy")["ETag"]}
    assert minted["key"] not in str([acme.owner.get("keys"), acme.owner.get("audit")])

    acme.owner.ok("DELETE", f"keys/{minted['id']}")
    refusal = Api(minted["key"]).send("GET", "policy", headers=etag)
    assert "revoked" in faults(refusal, 401)["Authorization"]
    assert refusal["WWW-Authenticate"] == "Bearer"
    assert minted["id"] not in str(acme.owner.get("keys"))


def test_no_key_mints_or_revokes_a_stronger_one(acme):
    admin, owners_id = acme.key("admin"), acme.owner.get("keys")["results"][0]["id"]
    assert "role" in faults(admin.send("POST", "keys", {"name": "x", "role": "owner"}), 403)
    assert "id" in faults(admin.send("DELETE", f"keys/{owners_id}"), 403)
    assert admin.post("keys", {"name": "x", "role": "admin"})["role"] == "admin"


@pytest.mark.parametrize(
    ("body", "field", "status"),
    [
        ({"role": "agent"}, "workspace", 400),
        ({"role": "viewer", "workspace": "prod"}, "workspace", 400),
        ({"role": "viewer", "agent": "mira"}, "agent", 400),
        ({"role": "agent", "workspace": "nowhere"}, "workspace", 404),
        ({"role": "root"}, "role", 400),
        ({"role": "viewer", "name": "a\x00b"}, "name", 400),
        ({"role": "viewer", "scope": "all"}, "scope", 400),
    ],
)
def test_a_bad_key_is_refused(acme, body, field, status):
    assert list(faults(acme.owner.send("POST", "keys", {"name": "x"} | body), status)) == [field]


def test_a_bound_key_speaks_for_its_agent_alone(acme):
    mira = acme.key("agent", agent="mira")
    acme.report(event(run="r", agent="vega"))
    assert mira.get("decision", **SONNET)["agent"] == "mira"
    assert "agent" in faults(mira.send("GET", "decision", agent="vega", **SONNET), 403)

    answer = mira.post("events", {"events": [event(run="r"), event(run="r", agent="vega")]})
    assert (answer["accepted"], answer["rejected"][0]["field"]) == (1, "agent")
    assert (mira.get("runs/r")["calls"], acme.agent.get("runs/r")["calls"]) == (1, 2)
    assert acme.summary(agent="mira")["calls"] == 1


def test_a_key_expires_and_is_rotated_with_an_overlap(acme):
    def work(seconds, *keys):
        with stopped_at(now + timedelta(seconds=seconds)):
            return [Api(key["key"]).send("GET", "policy").status_code == 200 for key in keys]

    now, fields = timezone.now(), {"name": "k", "role": "agent", "workspace": "prod", "agent": "mira"}
    assert faults(acme.owner.send("POST", "keys", fields | {"expires_at": "2020-01-01"})) == {
        "expires_at": "must be in the future"
    }
    with stopped_at(now):
        old = acme.owner.post("keys", fields | {"expires_at": (now + timedelta(seconds=100)).isoformat()})
        new = acme.owner.post(f"keys/{old['id']}/rotate", {"overlap_seconds": 500})
        newest = acme.owner.post(f"keys/{new['id']}/rotate", {"overlap_seconds": 200})
    assert {name: newest[name] for name in fields} == fields
    assert [work(seconds, old, new, newest) for seconds in (99, 100, 200)] == [[1, 1, 1], [0, 1, 1], [0, 0, 1]]
    owners = next(key["id"] for key in acme.owner.all_of("keys") if key["role"] == "owner")
    assert acme.key("admin").send("POST", f"keys/{owners}/rotate", {}).status_code == 403
