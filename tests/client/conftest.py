from contextlib import ExitStack

import pytest

from holacache_client import Holacache
from holacache_client.sensitive.memory import MARKED_TEXTS
from tests.client.fakes.control import Control
from tests.client.fakes.provider import Provider


@pytest.fixture(autouse=True)
def _forget_marks():
    """Marks are remembered for the whole process, and tests use the same texts."""
    MARKED_TEXTS.forget_all()


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.fixture
def control():
    with Control() as server:
        yield server


@pytest.fixture
def connect(control, tmp_path):
    """Makes clients that share a state folder. Each has the policy as it stands when it is made."""
    with ExitStack() as clients:

        def make(**options):
            defaults = {"agent": "mira", "url": control.url, "key": "key-1", "state_dir": tmp_path / "state"}
            cache = clients.enter_context(Holacache(**defaults | {"threads": False} | options))
            cache.ready()
            return cache

        yield make


@pytest.fixture
def cache(connect):
    return connect()


@pytest.fixture
def sent(cache, control):
    """The events that have reached the server."""

    def events():
        assert cache.flush()
        return control.events

    return events
