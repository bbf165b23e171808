import os
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import HealthCheck, settings

from tests.clock import start_clock
from tests.installation import Installation
from tests.organisation import Organisation

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection():
    """Before any test module is imported, and after xdist has started its workers, which each set their own clock."""
    start_clock()


@pytest.fixture
def acme(db):
    return Organisation("acme")


@pytest.fixture
def stranger(db):
    """Another tenant, whose workspace has the same slug as acme's."""
    return Organisation("stranger")


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("HOLACACHE_TEST_DATA")
    if not folder:
        pytest.skip("HOLACACHE_TEST_DATA does not name the folder of public test data")
    return Path(folder).absolute()


@pytest.fixture
def installation(tmp_path):
    with Installation(tmp_path) as installed:
        yield installed


@pytest.fixture(autouse=True)
def _no_name_resolves(monkeypatch):
    """So that no test's webhook asks a real resolver."""
    monkeypatch.setattr("diagnostics.alerts.webhooks.resolve", Mock(side_effect=OSError))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`-m database` selects the tests that are worth running on the second database."""
    for item in items:
        needs = set(item.fixturenames)
        is_live = item.path.name in ("test_faults.py", "test_deploy.py")
        if is_live or item.get_closest_marker("django_db") or needs & {"db", "transactional_db", "installation"}:
            item.add_marker("database")
