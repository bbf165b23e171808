"""pytest's hooks: how many workers run, in which order, and which tests are repeated on PostgreSQL."""

import gc
import os
from datetime import UTC, datetime

import pytest

from tests.clock import start_clock
from tests.paths import REPOSITORY

BROWSER = REPOSITORY / "tests/browser"
# The tests of raw SQL, locks and migrations. The other code reaches the database through those, or the ORM.
_DATABASE_PATHS = """
    diagnostics/ingest diagnostics/pipeline diagnostics/reports diagnostics/retention diagnostics/spend
    diagnostics/storage diagnostics/test_letter_case.py promises/test_stored.py tenants/test_keys.py
    tenants/test_ledger.py
"""
DATABASE_PATHS = [REPOSITORY / "tests" / path for path in _DATABASE_PATHS.split()]
DATABASE_FIXTURES = {"db", "transactional_db", "installation", "after_init"}
# Each worker imports every test module and starts a server, so more would save little.
MOST_WORKERS = 8
# Python's default is 700, which suits a small heap. A worker holds Django and every SDK.
ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


def pytest_xdist_auto_num_workers():
    """One more than the cores, since a worker often waits for a server."""
    return min(os.cpu_count() + 1, MOST_WORKERS)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    # Before any test module is imported, and after xdist has started its workers, which each set their own clock.
    if os.environ.get("HOLACACHE_CODING_AGENTS"):
        # Those programs do not follow the tests' clock, and the server rejects calls from its future.
        start_clock(datetime.now(UTC))
    else:
        start_clock()
    # What is imported stays for the whole run, and the garbage collector would walk through it again and again.
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
        gc.enable()


def pytest_ignore_collect(collection_path, config):
    """`-m database` need not import the other test modules, and the SDKs with them."""
    wants_only_database = config.option.markexpr in ("database", "database and not slow")
    if wants_only_database and collection_path.match("test_*.py") and not may_have_database_tests(collection_path):
        return True
    # False would overrule pytest's own reasons to ignore a path.
    return None


def may_have_database_tests(path):
    return any(map(path.is_relative_to, DATABASE_PATHS)) or "mark.database" in path.read_text()


@pytest.fixture(scope="module", autouse=True)
def _freeze_survivors():
    """The SDKs load much of themselves on first use, and each later collection would walk through all of it."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    # Before pytest selects by marker.
    for item in filter(depends_on_the_database, items):
        item.add_marker("database")
    yield
    # After pytest-django's own sort. The browser's tests are the longest, and must not be left for the end.
    items.sort(key=lambda item: not item.path.is_relative_to(BROWSER))


def depends_on_the_database(item):
    if item.get_closest_marker("any_database") or not any(map(item.path.is_relative_to, DATABASE_PATHS)):
        return False
    return bool(item.get_closest_marker("django_db") or DATABASE_FIXTURES.intersection(item.fixturenames))
