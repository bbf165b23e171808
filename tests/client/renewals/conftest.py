import time

import pytest

from tests.client.fakes.control import bundle_with_renewals
from tests.client.renewals.agent import Agent
from tests.clock import stopped_at


@pytest.fixture
def clock():
    with stopped_at(int(time.time())) as stopped:
        yield stopped


@pytest.fixture
def start(clock, control, connect, provider):
    """Makes an agent that has opted in, under a horizon of an hour."""
    control.bundle = bundle_with_renewals()

    def make(**options):
        return Agent(connect(**{"keep_alive": True, "threads": True} | options), provider, clock, control)

    return make


@pytest.fixture
def agent(start):
    return start()
