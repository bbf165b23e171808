import pytest

from tests.coding_agents.tools import PACKAGES, CodingProvider, DeadEnd


@pytest.fixture
def dead_end():
    if not PACKAGES:
        pytest.skip("run these with make test-coding-agents")
    with DeadEnd() as proxy:
        yield proxy


@pytest.fixture
def provider():
    with CodingProvider() as fake:
        yield fake
