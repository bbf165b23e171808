"""A deploy that makes calls dearer: what the alerts say of it, and what the overview shows."""

import json
import re

import pytest

from tests.diagnostics.alerts.test_alerts import calls, firing, later

HEALTHY = {"read": 10_000}
BROKEN = {"write": 10_000}


@pytest.mark.parametrize(
    ("history", "blamed"),
    [
        pytest.param([(30, "v1", HEALTHY), (0, "v2", BROKEN)], "v2", id="a deploy"),
        pytest.param([(30, None, HEALTHY), (0, "v2", BROKEN)], "v2", id="the first named release"),
        pytest.param([(30, "v1", HEALTHY), (3, "v2", BROKEN), (0, "v3", BROKEN)], "v2", id="the next one is no fix"),
        pytest.param([(30, "v1", HEALTHY), (0, "v1", HEALTHY), (0, "v2", BROKEN)], "v2", id="both run"),
        pytest.param([(30, "v1", HEALTHY), (26, "v2", HEALTHY), (0, "v2", BROKEN)], None, id="within a release"),
        pytest.param([(30, "v1", HEALTHY), (3, "v1", BROKEN), (0, "v2", BROKEN)], None, id="before the deploy"),
        pytest.param([(30, "v1", HEALTHY), (0, "v1", BROKEN), (0, "v2", BROKEN)], None, id="both are broken"),
        pytest.param([(30, "v1", HEALTHY), (0, None, BROKEN)], None, id="no name"),
    ],
)
def test_an_alert_names_the_release_only_if_it_began_with_it(acme, history, blamed):
    acme.consent()
    events = [event for hours_ago, release, usage in history for event in calls(hours_ago, release=release, **usage)]
    summary = firing(acme, *events)["share_drop"]["summary"]
    assert re.findall(r"It began with release (\S+)\.$", summary) == ([blamed] if blamed else [])


def test_a_release_is_named_after_its_first_few_calls(acme):
    acme.consent()
    healthy = [*calls(30, release="v1", **HEALTHY), *calls(1, 45, release="v1", **HEALTHY)]
    alerts = firing(acme, *healthy, *calls(0, 8, release="v2", **BROKEN))
    assert alerts["share_drop"]["summary"].endswith("It began with release v2.")


def test_a_loss_names_its_release(acme):
    acme.consent()
    alerts = firing(acme, *calls(30, release="v1", **HEALTHY), *calls(0, release="v2", **BROKEN))
    assert alerts["negative_savings"]["summary"].endswith("It began with release v2.")


def test_cost_that_multiplies_while_every_call_hits_fires_and_leads_the_overview(acme):
    acme.consent()
    before = calls(30, read=99_000, write=1000, ttl_seconds=3600)
    alerts = firing(acme, *before, *calls(0, read=75_000, write=25_000, ttl_seconds=3600))
    assert acme.summary()["rates"]["hit"] == 1
    assert alerts["share_drop"]["summary"].endswith("fell from 99% to 75%. Its input costs 4.8 times as much.")
    page = acme.member("viewer").read("", period="24h")
    assert "75.0% of input came from the cache, and calls cost an estimated $10.35." in page
    assert page.index("Cached share") < page.index("Total cost") < page.index("Hit rate")
    with later(hours=3):
        assert list(firing(acme, *calls(0, read=92_000, write=8000))) == ["share_drop"]
    with later(hours=6):
        assert firing(acme, *calls(0, read=98_000, write=2000)) == {}


def test_a_small_fall_fires_nothing(acme):
    acme.consent()
    assert firing(acme, *calls(30, read=99_000, write=1000), *calls(0, read=95_000, write=5000)) == {}


def test_the_chart_marks_the_releases_that_began_in_its_period(acme):
    history = [
        (40, "old"),
        (8, "recent"),
        (3, "old"),
        (3, "recent"),
        (3, "v1"),
        (2, "v1"),
        *((1, name) for name in "abc"),
    ]
    acme.report(*[event for days, release in history for event in calls(24 * days, 1, read=5, release=release)])
    acme.run_job()
    viewer = acme.member("viewer")

    def marks(**query):
        page = viewer.get("", query | {"period": "7d"}).content.decode()
        return json.loads(re.search(r'id="chart-data"[^>]*>(.*?)</script>', page)[1])["releases"]

    assert marks() == ["", "", "", "v1", "", "a, b and 1 more", ""]
    assert marks(release="c") == ["", "", "", "", "", "c", ""]
    assert "a, b, c" in viewer.read("", period="7d", all="periods")
