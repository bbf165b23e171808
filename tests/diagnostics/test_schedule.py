"""Periodic work costs what changed."""

from datetime import timedelta
from unittest import mock

import pytest

from diagnostics import tasks
from holacache.cli.doctor import _job_problems
from tenants.models import Workspace
from tests.clock import TODAY, stopped_at
from tests.organisation import M1_PRICE, event


@pytest.fixture
def clock():
    with stopped_at(TODAY + timedelta(hours=1)) as stopped:
        yield stopped


def checked():
    """The tenants whose alerts are checked now, in order."""
    with (
        mock.patch.object(tasks, "_CHORE_TURN_SECONDS", 60),
        mock.patch.object(tasks, "check_alerts", side_effect=tasks.check_alerts) as check,
    ):
        tasks.check_tenants()
    return [call.args[0] for call in check.call_args_list]


def test_a_tenant_is_checked_when_it_changes_and_an_idle_one_once_a_day(acme, stranger, clock):
    assert (checked(), checked()) == ([acme.id, stranger.id], [])
    stranger.consent()
    assert checked() == [stranger.id]

    acme.report(event(read=1))
    with acme.scope():
        tasks.settle_workspace(acme.id, Workspace.objects.get().id)
    clock.shift(timedelta(seconds=61))
    assert checked() == [acme.id]
    assert [alert["kind"] for alert in acme.owner.all_of("alerts")] == ["unpriced"]

    clock.shift(timedelta(minutes=59))
    assert checked() == []
    clock.shift(timedelta(minutes=2))
    assert checked() == [acme.id]
    clock.shift(timedelta(days=1))
    assert checked() == [acme.id, stranger.id]


def test_the_longest_unchecked_goes_first_and_late_work_shows(acme, stranger, clock):
    checked()
    stranger.consent()
    clock.shift(timedelta(minutes=1))
    acme.consent()
    assert list(_job_problems()) == []
    clock.shift(timedelta(minutes=10))
    assert list(_job_problems()) == ["Alerts, advice and the purge are 660 s late for 2 tenants. Start more workers."]
    assert checked() == [stranger.id, acme.id]


def test_a_tenant_whose_check_fails_holds_up_no_other(acme, stranger, clock):
    with mock.patch.object(tasks, "check_alerts", side_effect=ValueError), pytest.raises(ValueError):  # noqa: PT011
        tasks.check_tenants()
    assert checked() == [stranger.id]
    clock.shift(timedelta(minutes=6))
    assert checked() == [acme.id]


def test_many_seats_that_lose_money_share_an_alert(acme, clock):
    acme.owner.post("prices", M1_PRICE)
    now = {"time": TODAY.isoformat()}
    acme.report(*(event(write=10_000 * n, agent=f"a{n}") | now for n in range(1, 31) for _ in range(10)))
    acme.run_job()
    checked()
    alerts = [each for each in acme.owner.all_of("alerts") if each["kind"] == "negative_savings"]
    assert {each["labels"].get("agent") for each in alerts} == {None, *(f"a{n}" for n in range(21, 31))}
    assert "20 more seats lost money by caching, $10.50 in all." in [each["summary"] for each in alerts]
