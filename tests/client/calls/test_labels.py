"""The team, the user and the release."""

import pytest

from holacache_client.rules.event_versions import EVENT_VERSION, as_version


@pytest.fixture
def labelled(connect, control, monkeypatch):
    monkeypatch.setenv("HOLACACHE_TEAM", "Data Platform")
    monkeypatch.setenv("HOLACACHE_USER", "nobody")
    control.change(event_version=EVENT_VERSION)
    cache = connect(user="ann+code@example.com", release="2.1+7")
    plan = cache.plan("anthropic", {"model": "claude-sonnet-4-6", "messages": []})
    cache.report(plan, {"type": "message", "usage": {"input_tokens": 1}})
    assert cache.flush()
    return control.events[0]


def test_they_come_from_the_arguments_and_then_the_environment(labelled):
    assert (labelled.team, labelled.user, labelled.release) == ("Data-Platform", "ann+code@example.com", "2.1+7")


def test_an_older_server_is_not_sent_them():
    assert as_version({"id": "e", "team": "t", "user": "u", "release": "r"}, 2) == {"id": "e"}
