"""Events reach a server that is older than the client, or older than the client believes."""

import gzip
import json

import pytest

from holacache_client.rules.event_versions import EVENT_VERSION
from tests.client.conversations import CLAUDE
from tests.client.fakes.control import Control

DOWN = (503, {}, {})


class Downgradable(Control):
    """Once downgraded, it answers as 0.1.0 does."""

    def __init__(self):
        super().__init__()
        self.change(event_version=EVENT_VERSION)
        self.key_faults = []

    def downgrade(self):
        self.change(event_version=1)

    def answer(self, path, headers, content):
        is_downgraded = self.bundle.event_version == 1
        if path == "/api/v1/key":
            if self.key_faults:
                return self.key_faults.pop(0)
            return 200, {}, {} if is_downgraded else {"event_version": EVENT_VERSION}
        if path == "/api/v1/events" and is_downgraded:
            events = json.loads(gzip.decompress(content))["events"]
            if all("team" in event for event in events):
                rejected = [{"field": "team", "detail": "is not a known field"}] * len(events)
                return 200, {}, {"accepted": 0, "rejected": rejected}
        return super().answer(path, headers, content)


@pytest.fixture
def control():
    with Downgradable() as server:
        yield server


def call(cache, reply_id):
    cache.report(cache.plan("anthropic", {"model": CLAUDE, "messages": []}), {"id": reply_id})


def teams_by_id(control):
    return {event.id: event.team for event in control.events}


def test_an_older_server_is_not_sent_the_newer_fields(connect, control):
    control.downgrade()
    cache = connect(team="search")
    call(cache, "msg_1")
    assert cache.flush()
    assert (teams_by_id(control), len(control.posts)) == ({"msg_1": None}, 1)


def test_no_event_is_lost_to_a_downgrade_that_the_bundle_does_not_show_yet(connect, control):
    cache = connect(team="search")
    call(cache, "msg_1")
    control.downgrade()
    assert cache.flush()
    assert (teams_by_id(control), cache.outbox().dropped) == ({"msg_1": None}, 0)


def test_events_wait_while_the_downgraded_server_cannot_be_asked_for_its_version(connect, control):
    cache = connect(team="search")
    call(cache, "msg_1")
    control.downgrade()
    control.key_faults.append(DOWN)
    assert (cache.flush(), cache.flush()) == (False, True)
    assert teams_by_id(control) == {"msg_1": None}


def test_a_key_that_reads_no_bundle_keeps_its_labels_through_a_busy_moment(connect, control):
    control.policy_faults += [(403, {}, {})] * 10
    control.key_faults.append(DOWN)
    cache = connect(team="search")
    call(cache, "msg_1")
    cache.flush()
    assert cache.flush()
    assert teams_by_id(control) == {"msg_1": "search"}
