"""The overview's chart."""

import pytest

from tests.organisation import SONNET, event


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Europe/Berlin", "Asia/Kolkata"])
def test_a_months_chart_has_all_of_its_calls_in_any_time_zone(acme, zone):
    times = ("2026-11-01T00:00:00Z", "2026-11-15T12:00:00Z", "2026-11-30T23:59:59Z")
    acme.report(*(event(uncached=10**6, time=time, **SONNET) for time in times))
    acme.run_job()
    viewer = acme.member("viewer")
    viewer.cookies["holacache_zone"] = zone
    chart = viewer.get("", {"month": "2026-11", "plot": "cost"}).context["chart"]
    assert [value for value in chart["values"] if value] == [3, 3, 3]
