from datetime import datetime, timedelta

import pytest

from tests.clock import stopped_at
from tests.diagnostics.fleets import PREFIX, call, kept_alive, replayed, segments

# Either side of each renewal and expiry.
PAUSES = [60, 270, 280, 301, 570, 571, 1200, 1381, 3590, 3700, 7000, 9000, 20_000, 30]
FIGURES = ("tokens", "input_cost_usd", "savings_usd", "keep_alive")


@pytest.fixture
def acme(acme):
    acme.consent(max_retention_seconds=10_800)
    return acme


def figures(side):
    return {name: side[name] for name in FIGURES}


def horizon_of(seconds):
    return {"keep_alive_seconds": seconds}


def opted_in(organisation, horizon):
    """The fields of an agent's calls under a policy with this horizon."""
    revision = organisation.owner.put("policy", {"defaults": {"mode": "automatic", **horizon_of(horizon)}})["revision"]
    return {"policy_revision": revision, "can_keep_alive": True}


def test_any_history_replays_to_the_bill_that_other_settings_really_run_up(acme):
    bills = {}
    for ttl, horizon in [(300, 0), (300, 1200), (300, 7200), (3600, 7200)]:
        seat = f"{ttl}-{horizon}"
        acme.report(*kept_alive(PAUSES, ttl, horizon, seat=seat, **opted_in(acme, horizon)))
        bills[ttl, horizon] = figures(acme.summary(seat=seat))
    assert bills[300, 1200]["keep_alive"]["calls"] == 38

    for (real_ttl, real_horizon), real_bill in bills.items():
        seat = f"{real_ttl}-{real_horizon}"
        unchanged = replayed(acme, {}, seat=seat)
        assert figures(unchanged["actual"]) == figures(unchanged["replayed"]) == real_bill
        assert unchanged["calls"] == len(PAUSES) + 1
        for (ttl, horizon), bill in bills.items():
            settings = {"ttl_seconds": ttl}
            if horizon != real_horizon:
                settings |= horizon_of(horizon)
            assert figures(replayed(acme, settings, seat=seat)["replayed"]) == bill, (seat, settings)
    assert replayed(acme, {"mode": "disabled"})["replayed"]["keep_alive"]["calls"] == 0


def test_a_session_that_was_ended_is_not_charged_for_after_its_end(acme):
    acme.report(*kept_alive([600, 600], horizon=1200, is_ended=True, **opted_in(acme, 1200)))
    assert [replayed(acme, horizon_of(seconds))["saving_usd"] for seconds in (1200, 7200)] == ["0", "0"]


def test_renewals_count_where_they_fall_in_the_range_and_never_after_now(acme):
    first, second = kept_alive([1000])
    acme.report(first, second)
    start = datetime.fromisoformat(first["time"])

    def renewals(**seconds):
        times = {name: (start + timedelta(seconds=after)).isoformat() for name, after in seconds.items()}
        return replayed(acme, horizon_of(1200), **times)["replayed"]["keep_alive"]["calls"]

    # They fall at 270, 540 and 810, and then at 1,270, 1,540, 1,810 and 2,080.
    assert (renewals(), renewals(to=540), renewals(**{"from": 540}), renewals(**{"from": 1600})) == (7, 1, 6, 2)
    with stopped_at(start + timedelta(seconds=1600)):
        assert renewals() == 5


def test_one_consent_must_cover_the_ttl_and_the_horizon(acme):
    acme.owner.post(f"consents/{acme.owner.all_of('consents')[0]['id']}/revoke")
    acme.consent(max_retention_seconds=1500)
    acme.report(*kept_alive([1000]))
    results = [replayed(acme, horizon_of(1200)), replayed(acme, horizon_of(1201))]
    results.append(replayed(acme, horizon_of(1201), assume_consent=True))
    assert [result["replayed"]["tokens"]["cache_read"] for result in results] == [PREFIX, 0, PREFIX]
    assert results[1]["saving_usd"] == "0"


def test_what_the_client_cannot_renew_stays_as_it_was(acme):
    kinds = [{"can_keep_alive": False}, {"source": "import"}, {"source": "otlp"}, {"agent": "claude-code"}]
    kinds += [
        {"bypass_reason": "off", "requested": True},
        {"requested": False},
        {"session": None, "segments": segments()},
    ]
    for number, fields in enumerate(kinds):
        acme.report(*kept_alive([1000], seat=f"seat-{number}", **fields))
    result = replayed(acme, horizon_of(1200))
    assert (result["calls"], result["replayed"]) == (14, result["actual"])


def test_calls_that_start_to_cache_are_renewed_too(acme):
    off = {"uncached": PREFIX, "bypass_reason": "off", "can_keep_alive": False}
    acme.report(call(0, 0, 0, **off), call(1000, 0, 0, **off))
    side = replayed(acme, {"mode": "automatic", **horizon_of(1200)})["replayed"]
    assert (side["tokens"]["cache_read"], side["keep_alive"]["calls"]) == (PREFIX, 3 + 4)


def test_a_prefix_that_sessions_share_is_renewed_once(acme):
    shared = {"segments": segments(), "reuse_key": "ab" * 8}
    acme.report(call(0, 0, PREFIX, "a", **shared), call(100, PREFIX, 0, "b", **shared))
    acme.report(call(1100, 0, PREFIX, "c", **shared))
    side = replayed(acme, horizon_of(1200))["replayed"]
    assert (side["tokens"]["cache_read"], side["keep_alive"]["calls"]) == (2 * PREFIX, 3 + 4)


def test_the_pages_show_the_renewals_and_what_an_edit_costs_without_the_opt_in(acme):
    acme.owner.put("policy", {"defaults": {"mode": "automatic", "ttl_seconds": 3600}})
    acme.report(*kept_alive([400] * 9, ttl=3600))
    acme.run_job()
    admin = acme.member("admin")
    page = admin.read("advice/what-if", ttl_seconds=300, keep_alive_seconds=300)
    assert "for 10 keep-alives" in page
    assert "keep_alive=True" in page
    text = "defaults: {ttl_seconds: 300, keep_alive_seconds: 300}"
    page = admin.submit("policy/yaml?workspace=prod", text=text, based_on="0")
    assert "for 10 keep-alives" in page
    assert "as they are it would have cost $0.30 more" in page
