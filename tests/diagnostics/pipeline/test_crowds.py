"""Calls of one session with one timestamp."""

import random
from unittest import mock

import pytest

from diagnostics.storage.store import EventStore
from tests.organisation import event


def crowd(size):
    """Each reads what the one before it in the order of ids left, but every tenth. Capitals sort first."""
    ids = sorted(f"{'aB'[number % 2]}_{number:04}" for number in range(size))
    return [
        event(5, read=number * (number % 10 != 9), write=1, id=call_id, session="s")
        for number, call_id in enumerate(ids)
    ]


@pytest.mark.parametrize("batch_size", [7, 1000])
def test_they_are_compared_in_the_order_of_their_ids_however_they_arrive(acme, batch_size):
    events = [event(0, write=1, session="s"), *crowd(200), event(9, session="s")]
    expected = {each["id"] for each in events if not each["usage"]["cache_read"]} - {events[0]["id"]}
    random.Random(1).shuffle(events)
    for start in range(0, len(events), 40):
        acme.report(*events[start : start + 40])
        acme.run_job(batch_size)
    acme.report(*(each | {"latency_ms": 1} for each in events[::9]))
    acme.run_job(batch_size)
    assert {each["id"] for each in acme.owner.all_of("events") if each["lost_tokens"]} == expected


def test_the_job_reads_each_only_a_few_times(acme):
    acme.report(*crowd(1000))
    with mock.patch.object(EventStore, "calls", autospec=True, side_effect=EventStore.calls) as calls:
        acme.run_job(batch_size=20)
    assert sum(len(call.args[1]) for call in calls.call_args_list) < 1000
