"""A long run is read from sums of its own, which must give what its events would."""

import random
from datetime import timedelta
from unittest import mock

import pytest

from diagnostics.storage.models.events import EventRow, WorkspaceCursor
from diagnostics.storage.models.rollups import LongRun, RunRollup
from tests.clock import TODAY, stopped_at
from tests.organisation import M1_PRICE, at, event

FILTERS = [{}, {"agent": "a1"}, {"model": "m2"}, {"from": at(2000)}, {"from": at(1234), "to": at(8000)}, {"run": "r0"}]


def calls(seed=1):
    rng = random.Random(seed)
    return [
        event(
            rng.randrange(12_000),
            read=rng.choice([0, 500]),
            write=rng.randrange(300),
            run=(run := f"r{min(rng.randrange(12), rng.randrange(12))}"),
            session=run,
            agent=f"a{rng.randrange(2)}",
            model=rng.choice(["m1", "m1", "m2"]),
        )
        for _ in range(150)
    ]


def runs_of(tenant):
    """Under each filter, and once more in small pages."""
    return [tenant.owner.all_of("runs", **filters) for filters in [*FILTERS, FILTERS[4] | {"limit": 4}]]


@pytest.fixture
def both(acme, stranger):
    """Do the same to two tenants. A run of 12 calls is long for the first, and no run is for the second."""

    def do(action):
        for tenant, threshold in ((acme, 12), (stranger, 1000)):
            with mock.patch("diagnostics.pipeline.long_runs.LONG_RUN_CALLS", threshold):
                action(tenant)
        assert runs_of(acme) == runs_of(stranger)

    return do


def test_long_runs_have_the_figures_and_order_that_their_events_give(acme, both):
    events = calls()
    both(lambda tenant: (tenant.report(*events[:100]), tenant.run_job(batch_size=7)))
    with acme.scope():
        assert 0 < LongRun.objects.count() < 12
    both(lambda tenant: tenant.report(*events[100:], *(each | {"run": "r1"} for each in events[:20])))
    both(lambda tenant: tenant.owner.post("prices", M1_PRICE))
    both(lambda tenant: tenant.run_job(batch_size=30))
    both(lambda tenant: tenant.owner.ok("DELETE", "workspaces/prod/models", provider="acme", model="m2"))


@pytest.mark.slow
def test_the_sums_go_with_the_raw_events(acme, both):
    events = calls()
    both(lambda tenant: (tenant.report(*events[:100]), tenant.run_job()))
    with stopped_at(TODAY + timedelta(days=50)):
        both(lambda tenant: (tenant.report(*events[100:]), tenant.run_job()))
    with stopped_at(TODAY + timedelta(days=100)):
        both(lambda tenant: tenant.purge())
    assert sum(run["calls"] for run in acme.owner.all_of("runs")) == 50
    with stopped_at(TODAY + timedelta(days=200)):
        acme.purge()
    with acme.scope():
        assert (LongRun.objects.count(), RunRollup.objects.count()) == (0, 0)


@pytest.mark.any_database
def test_an_earlier_releases_runs_are_whole_during_and_after_the_upgrade(acme, both):
    events = calls()

    def store_as_before(tenant):
        tenant.report(*events)
        with mock.patch("diagnostics.pipeline.job.assign_runs"):
            tenant.run_job()
        with tenant.scope():
            WorkspaceCursor.objects.update(rules_version=0)

    both(store_as_before)
    before = runs_of(acme)
    assert sum(run["calls"] for run in before[0]) == 150
    both(lambda tenant: tenant.run_job(batch_size=20, batches=4))
    assert runs_of(acme) == before
    both(lambda tenant: tenant.run_job())
    assert runs_of(acme) == before
    with acme.scope():
        assert not EventRow.objects.filter(long_run_id=None).exists()


def test_reading_a_long_run_reads_none_of_its_calls(acme):
    acme.report(*(event(second, read=1, run="long") for second in range(300)))
    acme.run_job()
    with mock.patch("diagnostics.reports.run_figures.lines_of", side_effect=AssertionError):
        assert acme.agent.get("runs/long")["calls"] == acme.owner.get("runs")["results"][0]["calls"] == 300


def test_a_great_backlog_is_left_pending(acme):
    acme.report(*(event(second, read=1, run="r") for second in range(6)))
    with mock.patch("diagnostics.reports.run_figures._MOST_WORKED_OUT", 5):
        summary = acme.agent.get("runs/r")
    assert (summary["calls"], summary["pending"]) == (0, 6)
