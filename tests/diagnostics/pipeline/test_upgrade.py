"""What reports say while the job has yet to go over the events that an earlier release stored."""

from unittest import mock

import pytest

from diagnostics.storage.models.events import WorkspaceCursor
from holacache.catalog.shipped_prices import ShippedPrices
from tests.organisation import M1_PRICE, SONNET, event


@pytest.fixture
def upgraded(acme):
    """Three calls that the earlier release had no price for. The job has not run since."""
    acme.report(event(0, uncached=1), *(event(seconds, uncached=10**6, run="r", **SONNET) for seconds in (1, 2)))
    with mock.patch("diagnostics.pricing.book.shipped_prices", return_value=ShippedPrices([], exact=False)):
        assert acme.summary()["unpriced_calls"] == 3
    with acme.scope():
        WorkspaceCursor.objects.update(rules_version=0)
    return acme


def pending(tenant, **filters):
    return [tenant.owner.get(route, **filters)["pending"] for route in ("summary", "compliance")]


def test_stored_events_are_pending_from_the_first_moment(upgraded):
    assert pending(upgraded) == [3, 3]
    assert pending(upgraded, provider="acme") == [1, 1]
    upgraded.run_job(batches=1)
    assert pending(upgraded) == [3, 3]
    upgraded.run_job()
    assert pending(upgraded) == [0, 0]


def test_an_event_is_pending_once_for_whichever_reasons(upgraded):
    upgraded.owner.post("prices", M1_PRICE)
    upgraded.report(event(3))
    upgraded.report(event(4), through=upgraded.new_workspace("dev"))
    assert pending(upgraded) == [5, 5]


def test_a_run_has_its_new_figures_from_the_first_moment(upgraded):
    at_once = upgraded.agent.get("runs/r")
    assert at_once["input_cost_usd"] == "6"
    upgraded.run_job()
    assert upgraded.agent.get("runs/r") == at_once
